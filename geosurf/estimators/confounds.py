"""Telling the user when age, sex and site alone predict the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from geosurf.data.cohort import Cohort
from geosurf.data.splits import PersonSplit
from geosurf.errors import InputError, listed
from geosurf.heads.base import PER_VERTEX
from geosurf.io import find_column
from geosurf.models.covariates import CovariateTerm
from geosurf.stats.covariates import usual_covariates
from geosurf.tasks.targets import Targets

# The warning needs a score that matters and that chance does not explain.
_WORTH_A_WARNING = {"auc": 0.6, "r2": 0.1, "concordance": 0.6}
_SHUFFLES, _SIGNIFICANT_SDS = 30, 2.5
_FOLDS = 5
_UNCHECKED = "could not be checked."


def confound_warning(cohort: Cohort, targets: Targets, rows: Any, adjust: Sequence[str] | None = None) -> str | None:
    """A sentence if age, sex and site predict the target in cross-validation on the training ``rows``; else None.

    ``adjust`` names the columns for which the model's maps are adjusted.
    """
    try:
        return _warning(cohort, targets, rows, adjust)
    except InputError as error:
        return f"Whether age, sex and site alone predict {targets.name} {_UNCHECKED} {error}"


def shareable(warning: str | None) -> str:
    """A :func:`confound_warning` for a model or report, without the cause of a failed check, which may name people."""
    return "".join((warning or "").partition(_UNCHECKED)[:2])


def _warning(cohort: Cohort, targets: Targets, rows: Any, adjust: Sequence[str] | None) -> str | None:
    rows = np.intersect1d(np.arange(len(cohort))[rows], targets.known)
    rows = rows[np.unique(cohort.identity().persons[rows], return_index=True)[1]]
    people, targets = cohort[rows], targets[rows]
    names = usual_covariates(people, *targets.task.columns)
    smallest = np.bincount(targets.values.astype(int)).min() if targets.task.classes else len(rows)
    if not names or targets.task.head_task in PER_VERTEX or smallest < _FOLDS or len(rows) < 4 * _FOLDS:
        return None
    if (together := _score(people, names, targets)) is None:
        return None
    alone = [name for name in names if len(names) == 1 or _score(people, [name], targets)] or names
    adjusted = {find_column(cohort.table, name) for name in adjust or ()}
    left = [name for name in alone if find_column(cohort.table, name) not in adjusted]
    advice = (
        f"The model may learn {listed(left)} in place of {targets.name}: compare it with one trained with "
        f"--adjust {','.join(dict.fromkeys([*(adjust or ()), *left]))}."
        if left
        else "The maps are adjusted for that; `geosurf benchmark` shows by site whether a shortcut remains."
    )
    through = f", mainly through {listed(alone)}" if alone != names else ""
    return (
        f"{listed(names).capitalize()} alone predict{'s' * (len(names) == 1)} {targets.name} among the training "
        f"people (cross-validated {together}){through}. {advice}"
    )


def _score(people: Cohort, names: Sequence[str], targets: Targets) -> str | None:
    """The cross-validated score of these covariates in words, or None if it is no better than chance."""
    task, values = targets.task.fit(targets.values), targets.values
    outputs = torch.empty(len(people), task.num_outputs)
    term = CovariateTerm.of(people, names, task, strict=False)
    terms = term.terms(people)
    for train, test in PersonSplit(_FOLDS).split(people, targets.strata):
        term.fit(task, values[train], terms[train], torch.ones(len(train)))
        outputs[test] = term(torch.zeros(len(test), task.num_outputs), terms[test]).detach()
    predicted, random = task.decode(outputs.double()).numpy(), np.random.default_rng(0)
    found = task.scores(values, predicted)
    for name, least in _WORTH_A_WARNING.items():
        if found.get(name, -np.inf) >= least:
            chance = [task.scores(random.permutation(values), predicted)[name] for _ in range(_SHUFFLES)]
            if found[name] > np.mean(chance) + _SIGNIFICANT_SDS * np.std(chance):
                return f"{task.score_names.get(name, name)} {found[name]:.2f}"
    return None
