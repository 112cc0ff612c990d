"""Scoring a fitted model on the people of a cohort whom it has not seen."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError, listed
from geosurf.evaluation import methods, tables
from geosurf.evaluation.result import Evaluation
from geosurf.evaluation.trial import Trial
from geosurf.models.hardware import choose_device
from geosurf.models.run import FAMILIARITY, Run, as_run
from geosurf.progress import track
from geosurf.stats.bootstrap import DRAWS
from geosurf.stats.scores import at_prevalence

_COMPARISON = ["rival", "trained_on", "score", "scans", "model", "other", "difference", "lower", "upper", "p"]
_FEW_PEOPLE = 20


def evaluate(
    model: Any,
    cohort: Any,
    y: Any = None,
    *,
    against: Any = (),
    baselines: bool = True,
    training: Any = None,
    prevalence: float | Mapping[Any, float] | None = None,
    by: str | Sequence[str] = (),
    draws: int = DRAWS,
    random_state: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Evaluation:
    """Score a model on a labelled cohort, leaving out everyone whom it has seen, and their relatives.

    Parameters
    ----------
    model
        A fitted estimator, or a run's folder. With ``model/`` alone nobody can be left out, and the result says so. A
        run from ``geosurf train --folds`` is scored on its own cohort by its cross-validated predictions.
    cohort
        A cohort or its folder, or an array [subjects, vertices, channels].
    y
        The targets, or their columns' names, if these are not the columns that the model was trained on.
    against
        Other estimators or runs to compare with: a list, or a dict by name.
    baselines
        Whether to compare with the task's simple rivals too.
    training
        The cohort that the model was trained on, or its folder, for the baselines to learn from. It is needed only if
        ``cohort`` lacks those people and their folder has moved. Failing that, baselines are cross-validated here.
    prevalence
        The disease's share of the population that probabilities are wanted for, or a dict of shares by class.
    by
        Columns to give scores by, besides site, sex and age.
    draws, random_state
        The number of bootstrap resamples of the people, and their seed.
    device, progress
        Where to predict, and whether to show a bar.

    Returns
    -------
    Evaluation
        The tables ``scores``, ``groups``, ``comparison``, ``calibration``, ``age_gap`` and ``predictions``, and the
        ``methods`` paragraph.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 30}, order=2).cohort
    >>> model = gs.SurfaceClassifier(progress=False).fit(cohort[::2], "diagnosis")
    >>> result = gs.evaluate(model, cohort, prevalence=0.1)
    >>> len(result.predictions), list(result.scores)
    (30, ['value', 'lower', 'upper'])
    """
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise InputError(f"draws is the number of resamples, such as {DRAWS}; got {draws!r}.")
    run, rivals, by = as_run(model), _named(against), [by] if isinstance(by, str) else list(by)
    task = run.model.task
    shares = tables.class_shares(task, prevalence)
    run.model.net.to(choose_device(device))
    cohort, training = (
        Cohort.open(each) if isinstance(each, str | os.PathLike) else each for each in (cohort, training)
    )
    trial = replace(Trial.of(run, cohort, y, progress=progress), training=training)
    if training is not None and not (isinstance(training, Cohort) and trial.learned):
        raise InputError(
            "The training cohort lacks some of the scans or labels that the model learned, or model/ was given alone. "
            "Name the cohort that the run was trained on, or leave out --training (training=)."
        )
    sampling, notes = (draws, random_state), _cautions(trial)

    scores, groups = tables.overall(trial, shares, *sampling), tables.by_group(trial, by, *sampling)
    compared = _comparisons(trial, task.baselines if baselines else (), rivals, notes, sampling, progress)
    comparison = pd.DataFrame([row for table in compared for row in table.to_dict("records")], columns=_COMPARISON)
    calibration = tables.reliability(trial, shares, *sampling) if tables.has_every_class(trial) else pd.DataFrame()
    predictions, left_out = _predictions(trial, shares), _left_out(trial)
    sentences = [
        *methods.model_sentences(trial),
        *methods.sample_sentences(trial, left_out),
        *methods.statistics_sentences(trial, scores, groups, comparison, shares, draws),
    ]
    age_gap = pd.DataFrame(columns=["score"])
    if found := tables.age_gaps(trial):
        predictions, age_gap = predictions.join(found[0]), tables.mean_gaps(trial, found[0], by, *sampling)
        sentences.append(methods.gap_sentence(*found))
    return Evaluation(
        scores,
        groups,
        comparison,
        calibration,
        age_gap,
        predictions,
        left_out,
        notes,
        " ".join(sentences),
        {**tables.WORDS, **task.score_names},
        task.main_score,
    )


def _named(against: Any) -> dict[str, Run]:
    if isinstance(against, Mapping):
        return {str(name): as_run(each) for name, each in against.items()}
    listed = against if isinstance(against, list | tuple) else [against]
    names = [str(each) if isinstance(each, str | os.PathLike) else f"model {n}" for n, each in enumerate(listed, 2)]
    return dict(zip(names, map(as_run, listed), strict=True))


def _comparisons(
    trial: Trial,
    baselines: Sequence[str],
    rivals: Mapping[str, Run],
    notes: list[str],
    sampling: tuple[int, int],
    progress: bool,
) -> Iterator[pd.DataFrame]:
    """A table for each rival. One that can't be compared adds to ``notes``."""
    for name, rival in rivals.items():
        fair, predicted = trial.of_rival(rival)
        if not fair.any():
            notes.append(f"{name} is not compared: it has seen all of these people. Train both with the same --seed.")
            continue
        source = "its own training people" if rival.knows_everyone else "people of whom there is no record"
        yield tables.versus(trial, fair, predicted, *sampling).assign(rival=name, trained_on=source)
    for name in track(baselines, "Baselines", show=progress):
        try:
            predicted, source = trial.baseline(name)
        except InputError as error:
            notes.append(f"{name} is not compared. {error}")
            continue
        everyone = np.ones(len(trial.rows), dtype=bool)
        yield tables.versus(trial, everyone, predicted, *sampling).assign(rival=name, trained_on=source)


def _predictions(trial: Trial, shares: Any) -> pd.DataFrame:
    task = trial.targets.task
    table = trial.run.model.prediction_table(trial.cohort[trial.rows], trial.predicted)
    table = table.assign(**task.observed(trial.values))
    if shares is not None:
        shifted = zip(task.classes, at_prevalence(trial.predicted, shares).T, strict=True)
        table = table.assign(**{f"p_{label}_at_prevalence": column for label, column in shifted})
    if trial.folds is not None:
        return table.assign(fold=trial.folds)
    return table.assign(**{FAMILIARITY: trial.familiarity[trial.rows]})


def _left_out(trial: Trial) -> dict[str, int]:
    rest = ~np.isin(np.arange(len(trial.cohort)), trial.rows)
    usable = rest & trial.targets.usable
    reasons = {
        "of people whom the model had seen": usable & (trial.familiarity == "yes"),
        "of their relatives, or with maps too like theirs": usable & (trial.familiarity == "related"),
        f"without a value of {trial.targets.name} that the model predicts": rest & ~usable,
    }
    return {why: int(rows.sum()) for why, rows in reasons.items() if rows.any()}


def _cautions(trial: Trial) -> list[str]:
    notes, task = [], trial.targets.task
    if not trial.run.knows_everyone:
        notes.append(
            "Caution: it is unknown whether the model has seen these people, which would flatter every score. Only a "
            "whole run folder records them."
        )
    if task.classes and trial.values.ndim == 1 and not tables.has_every_class(trial):
        absent = [label for number, label in enumerate(task.classes) if number not in trial.values]
        notes.append(f"Caution: no scored scan is {listed(absent)}, so some scores are not defined.")
    if (count := len(set(trial.people))) < _FEW_PEOPLE:
        notes.append(f"Caution: bootstrap intervals from {count} people are too narrow.")
    return notes
