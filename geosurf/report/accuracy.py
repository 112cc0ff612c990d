"""The part of the cohort's report that sets held-out accuracy beside the linear baselines'."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.evaluation.trial import Trial
from geosurf.models.run import Run
from geosurf.report import held_out
from geosurf.report.departure import fit_cue
from geosurf.report.held_out import HeldOut
from geosurf.report.page import Block, Table, Text, interval, omitted
from geosurf.report.style import capitalised
from geosurf.report.tasks.base import Sections, TaskPages
from geosurf.stats.bootstrap import intervals, paired_test
from geosurf.stats.covariates import usual_covariates
from geosurf.tasks.base import Task
from geosurf.tasks.targets import Targets

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

MODEL = "This model"


def accuracy_sections(
    pages: TaskPages, run: Run, cohort: Cohort, folds: "CrossFit | None"
) -> tuple[list[Block], Sections]:
    """The result in a few sentences, and the sections behind it."""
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
        needs = "a whole run folder from `geosurf train`"
        line = omitted(f"Performance needs labelled people who are known not to have been in training: {needs}.")
        return [], {"Held-out performance": [line]}

    blocks: list[Block] = []
    for name, trial in trials.items():
        outputs, lacking = _with_baselines(run, cohort, trial)
        count = len(np.unique(trial.fold))
        caption = (
            f"{name}, on {len(trial):,} held-out scans of {trial.firsts.sum():,} "
            f"people{f' in {count} folds' * (count > 1)}.{where} "
            "The baselines learned from the same people. 95% intervals resample people."
        )
        drawn = {each: trial.resampled(model.task, values) for each, values in outputs.items()}
        blocks += [Table(_scores(model.task, drawn), caption), *(each for each in lacking if each not in blocks)]
    sections = pages.results(name, trial, outputs)
    blocks += sections.pop("Held-out performance", [])
    if folds is not None and model.classes:
        cue = "An explanation unlike the usual one of its class is a proposed cue for a wrong prediction."
        blocks.append(Text(f"{cue} {fit_cue(model, folds).verdict()}"))
    return _summary(model.task, trial, drawn, where), {"Held-out performance": blocks, **sections}


def _summary(task: Task, trial: HeldOut, drawn: dict[str, pd.DataFrame], where: str) -> list[Block]:
    """The main score, and whether it is better than each baseline's beyond chance."""
    main = task.main_score
    name, (value, lower, upper) = task.score_names.get(main, main), intervals(drawn[MODEL]).loc[main]
    verdicts = []
    for rival in [each for each in drawn if each != MODEL]:
        gap = paired_test(drawn[MODEL], drawn[rival]).loc[main]
        better = (gap.difference < 0) == task.lower_is_better
        words = (
            "Not clearly different from" if not gap.lower * gap.upper > 0 else f"{'Better' if better else 'Worse'} than"
        )
        verdicts.append(
            f"{words} a {rival.replace('Linear', 'linear').replace(',', ' model', 1)} ({drawn[rival][main][0]:.2f})."
        )
    people = f"{trial.firsts.sum():,} people whom the model had not seen"
    sure = f"95% interval {lower:.2f} to {upper:.2f}, on {people}."
    if lower == upper:
        # The rule of three.
        unseen = min(1, 3 / trial.firsts.sum())
        sure = f"That is on {people}: too few for an interval, as up to {unseen:.0%} of others could fare otherwise."
    return [
        Text(f"{capitalised(name)}: {value:.2f}", "headline"),
        Text(f"{sure}{where} {' '.join(verdicts)}"),
    ]


def _with_baselines(run: Run, cohort: Cohort, held: HeldOut) -> tuple[dict[str, NDArray[np.float64]], list[Block]]:
    """The model's outputs, and those of each baseline that was, or can be, trained on the same people."""
    outputs, task, folds = {MODEL: held.outputs}, run.model.task, held.fold if held.fold.any() else None
    trial, lacking = None, list[Block]()
    if held.rows.min() >= 0:
        values = task.read(cohort)
        trial = Trial(run, cohort, Targets(task, values, task.known(values)), held.rows, held.outputs, folds)
    if trial is None or (folds is None and not trial.learned):
        return outputs, [omitted("The linear baselines need the cohort that the model was trained on.")]
    place = "region, with a fixed penalty" if isinstance(cohort.surface, RegionSurface) else "vertex"
    baselines = {f"Linear, on every {place}": "linear-vertices"}
    if task.baselines[0] == "cox-components":
        baselines = {"Cox, on principal components": task.baselines[0]} | baselines
    if covariates := usual_covariates(cohort, *task.columns):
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


def _scores(task: Task, drawn: dict[str, pd.DataFrame]) -> pd.DataFrame:
    main, rows = task.main_score, []
    words = {score: task.score_names.get(score, score) for score in drawn[MODEL]}
    for name, found in drawn.items():
        cells = {words[score]: interval(*row) for score, row in intervals(found).iterrows()}
        gap = paired_test(found, drawn[MODEL]).loc[main]
        versus = "" if name == MODEL else interval(gap.difference, gap.lower, gap.upper, "+.2f")
        title = capitalised(words[main])
        rows.append({"": name, title: cells.pop(words[main]), "Minus this model's": versus, **cells})
    return pd.DataFrame(rows)
