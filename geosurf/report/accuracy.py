"""The part of the cohort's report that sets held-out accuracy beside the linear baselines'."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.estimators.baselines import Inputs, LinearClassifier, LinearRegressor
from geosurf.models.run import Run
from geosurf.report import held_out
from geosurf.report.held_out import HeldOut, truth_numbers
from geosurf.report.page import Block, Image, Table, Text, interval, omitted
from geosurf.report.performance import plot_calibration, plot_predictions
from geosurf.report.prediction import fit_cue
from geosurf.report.sources import observed
from geosurf.stats.covariates import usual_covariates
from geosurf.tasks.base import Task

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

RESAMPLES = 1000
MODEL = "This model"


def accuracy_sections(run: Run, cohort: Cohort, folds: "CrossFit | None") -> dict[str, list[Block]]:
    model = run.model
    own, crossed = held_out.from_training(run), held_out.from_folds(model, folds)
    if own is None or own.rows_in(cohort) is None:
        own = held_out.from_cohort(run, cohort) or own
    if own and own.fold.any():
        # `train --folds` scored models of the same kind, not the saved one.
        own, crossed = None, crossed or own
    named = (("The saved model", own), ("Cross-validated models of its kind", crossed))
    trials = {name: trial for name, trial in named if trial}
    if not trials:
        return {
            "Held-out performance": [
                omitted(
                    "Performance needs labelled people who are known not to have been in training: a whole run "
                    "folder from `geosurf train`."
                )
            ]
        }

    blocks: list[Block] = []
    for name, trial in trials.items():
        outputs, lacking = _with_baselines(run, cohort, trial)
        count = len(np.unique(trial.fold))
        caption = (
            f"{name}, on {len(trial):,} held-out scans of {trial.firsts.sum():,} "
            f"people{f' in {count} folds' * (count > 1)}. "
            "The baselines have the same split. 95% intervals resample people."
        )
        blocks += [Table(_scores(model.task, trial, outputs), caption), *lacking]
    if not model.classes:
        figure = plot_predictions({name: values[:, 0] for name, values in outputs.items()}, trial.truth, model.target)
        return {"Held-out performance": [*blocks, Image(figure, "Held-out predictions; the dotted line is no error.")]}

    names = np.array(model.classes, dtype=object)
    cells = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(cells, (trial.truth.astype(int), trial.outputs.argmax(axis=1)), 1)
    confusion = pd.DataFrame(cells, pd.Index(names, name="Observed"), [f"Predicted {label}" for label in names])
    blocks.append(Table(confusion.reset_index(), f"{name}: held-out scans by observed and predicted class."))
    if folds is not None:
        verdict = fit_cue(model, folds).verdict()
        blocks.append(
            Text(
                f"An explanation unlike the usual one of its class is a proposed cue for a wrong prediction. {verdict}"
            )
        )
    once = trial[trial.firsts]
    figure = plot_calibration(pd.DataFrame(once.outputs, columns=names), names[once.truth.astype(int)])
    caption = (
        f"{name}: probabilities against what was so in {len(once):,} held-out people, with 95% intervals. Training "
        "weights the classes equally, so a rare class's probability tends to be too high."
    )
    return {"Held-out performance": blocks, "Calibration": [Image(figure, caption)]}


def _with_baselines(run: Run, cohort: Cohort, trial: HeldOut) -> tuple[dict[str, NDArray[np.float64]], list[Block]]:
    """The model's outputs, and those of each baseline that can be trained on the same people."""
    outputs, rows = {MODEL: trial.outputs}, trial.rows_in(cohort)
    truth = truth_numbers(run.model, observed(run.model, cohort))
    available = ~np.isnan(truth) & (run.saw(cohort) | np.isin(cohort.ids, trial.ids))
    if rows is None or not run.saw(cohort).any():
        return outputs, [omitted("The linear baselines need the cohort that the model was trained on.")]
    lacking: list[Block] = []
    baselines: dict[str, Inputs] = {"Linear, on every vertex": "vertices"}
    if covariates := usual_covariates(cohort, run.model.target):
        baselines[f"Linear, on {', '.join(covariates)}"] = "covariates"
    else:
        lacking.append(omitted("A baseline that shows confounding needs age, sex or site."))
    for name, inputs in baselines.items():
        baseline = (LinearClassifier if run.model.classes else LinearRegressor)(
            inputs, adjust=run.model.settings.get("adjust"), progress=False
        )
        predicted = np.empty_like(trial.outputs)
        try:
            for test in (trial.fold == fold for fold in np.unique(trial.fold)):
                train = available & ~np.isin(cohort.ids, trial.ids[test])
                # Under the target's own name, so that a baseline of age is not given the age.
                baseline.fit(cohort[train], pd.Series(truth[train], name=run.model.target))
                if len(baseline.trained_.classes) != len(run.model.classes):
                    raise InputError("A class has nobody to train on.")
                predicted[test] = baseline.outputs(cohort[rows[test]])
            outputs[name] = predicted
        except InputError:
            # Its message may name a person.
            lacking.append(omitted(f"{name}: it could not be trained. `geosurf benchmark` gives the cause."))
    return outputs, lacking


def _scores(task: Task, trial: HeldOut, outputs: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    person = pd.factorize(trial.ids)[0]
    people = person.max() + 1
    weights = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), RESAMPLES)[:, person]
    resampled = {
        name: task.resampled(trial.truth, values, weights)[task.main_score] for name, values in outputs.items()
    }
    measured = {name: task.scores(trial.truth, values) for name, values in outputs.items()}
    main, *others = measured[MODEL]
    words = {name: task.score_names.get(name, name) for name in measured[MODEL]}
    rows = []
    for name, score in measured.items():
        gap = score[main] - measured[MODEL][main]
        lower, upper = np.quantile(resampled[name] - resampled[MODEL], [0.025, 0.975])
        rows.append(
            {
                "": name,
                words[main][0].upper() + words[main][1:]: interval(
                    score[main], *np.quantile(resampled[name], [0.025, 0.975])
                ),
                "Minus this model's": "" if name == MODEL else interval(gap, lower, upper, "+.2f"),
                **{words[other]: interval(score[other], np.nan, np.nan) for other in others},
            }
        )
    return pd.DataFrame(rows)
