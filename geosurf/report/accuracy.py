"""The part of the cohort's report that sets held-out accuracy beside the linear baselines'."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.evaluation.trial import Trial
from geosurf.models.run import Run
from geosurf.report import held_out
from geosurf.report.held_out import HeldOut
from geosurf.report.page import Block, Image, Table, Text, interval, omitted
from geosurf.report.performance import plot_calibration, plot_predictions
from geosurf.report.prediction import fit_cue
from geosurf.stats.bootstrap import bootstrap, intervals, paired_test
from geosurf.stats.covariates import usual_covariates
from geosurf.tasks.base import Task
from geosurf.tasks.targets import Targets

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

MODEL = "This model"


def accuracy_sections(run: Run, cohort: Cohort, folds: "CrossFit | None") -> dict[str, list[Block]]:
    model = run.model
    own, crossed = held_out.from_cohort(run, cohort), held_out.from_folds(model, folds, cohort)
    where = ""
    if own is None and crossed is None:
        own, crossed = held_out.from_training(run), held_out.from_folds(model, folds)
        where = " They are of the study that it was trained on, and not this cohort's."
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
            f"people{f' in {count} folds' * (count > 1)}.{where} "
            "The baselines learned from the same people. 95% intervals resample people."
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


def _with_baselines(run: Run, cohort: Cohort, held: HeldOut) -> tuple[dict[str, NDArray[np.float64]], list[Block]]:
    """The model's outputs, and those of each baseline that was, or can be, trained on the same people."""
    outputs, task, folds = {MODEL: held.outputs}, run.model.task, held.fold if held.fold.any() else None
    if held.rows.min() < 0 or not (folds is not None or run.baselines or run.training_rows(cohort) is not None):
        return outputs, [omitted("The linear baselines need the cohort that the model was trained on.")]
    values, lacking = task.read(cohort), list[Block]()
    trial = Trial(run, cohort, Targets(task, values, task.known(values)), held.rows, held.outputs, folds)
    baselines = {"Linear, on every vertex": "linear-vertices"}
    if covariates := usual_covariates(cohort, run.model.target):
        baselines[f"Linear, on {', '.join(covariates)}"] = "linear-covariates"
    else:
        lacking.append(omitted("A baseline that shows confounding needs age, sex or site."))
    for name, preset in baselines.items():
        try:
            outputs[name] = trial.baseline(preset, cross_validate=False)[0]
        except InputError:
            # Its message may name a person.
            lacking.append(omitted(f"{name}: it could not be trained or applied. `geosurf evaluate` gives the cause."))
    return outputs, lacking


def _scores(task: Task, trial: HeldOut, outputs: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    drawn = {name: bootstrap(partial(task.resampled, trial.truth, each), trial.group) for name, each in outputs.items()}
    main, rows = task.main_score, []
    words = {score: task.score_names.get(score, score) for score in drawn[MODEL]}
    for name, found in drawn.items():
        cells = {words[score]: interval(*row) for score, row in intervals(found).iterrows()}
        gap = paired_test(found, drawn[MODEL]).loc[main]
        versus = "" if name == MODEL else interval(gap.difference, gap.lower, gap.upper, "+.2f")
        title = words[main][0].upper() + words[main][1:]
        rows.append({"": name, title: cells.pop(words[main]), "Minus this model's": versus, **cells})
    return pd.DataFrame(rows)
