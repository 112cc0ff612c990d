"""Telling the user when age, sex and site alone predict the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from geosurf.data.cohort import Cohort
from geosurf.data.covariates import columns_for, usual_covariates
from geosurf.data.splits import PersonSplit
from geosurf.data.targets import Targets
from geosurf.errors import InputError
from geosurf.estimators.baselines import LinearClassifier, LinearRegressor
from geosurf.estimators.metrics import scores
from geosurf.io import find_column

# The warning needs a score that matters and that chance does not explain.
_MIN_AUC, _MIN_R2, _SIGNIFICANCE = 0.6, 0.1, 0.01
_FOLDS = 5


def confound_warning(cohort: Cohort, targets: Targets, rows: Any, adjust: Sequence[str] | None = None) -> str | None:
    """A sentence if age, sex and site predict the target in cross-validation on the training ``rows``; else None.

    ``adjust`` names the columns for which the model's maps are adjusted.
    """
    try:
        return _warning(cohort, targets, rows, adjust)
    except InputError as error:
        return f"Whether age, sex and site alone predict {targets.name} could not be checked. {error}"


def _warning(cohort: Cohort, targets: Targets, rows: Any, adjust: Sequence[str] | None) -> str | None:
    rows = np.intersect1d(np.arange(len(cohort))[rows], targets.known)
    rows = rows[np.unique(cohort.ids[rows], return_index=True)[1]]
    people, truth = cohort[rows], targets.values[rows]
    names = usual_covariates(people, targets.name)
    smallest = np.bincount(truth.astype(int), minlength=len(targets.classes)).min() if targets.classes else len(rows)
    if not names or smallest < _FOLDS or len(rows) < 4 * _FOLDS:
        return None
    if (together := _score(people, names, truth, bool(targets.classes))) is None:
        return None
    alone = [name for name in names if _score(people, [name], truth, bool(targets.classes))] or names
    adjusted = {find_column(cohort.table, name) for name in adjust or ()}
    left = [name for name in alone if find_column(cohort.table, name) not in adjusted]
    advice = (
        f"The model may learn {_listed(left)} in place of {targets.name}: compare it with one trained with "
        f"--adjust {','.join(dict.fromkeys([*(adjust or ()), *left]))}."
        if left
        else "The maps are adjusted for that; `geosurf benchmark` shows by site whether a shortcut remains."
    )
    through = f", mainly through {_listed(alone)}" if alone != names else ""
    return (
        f"{_listed(names).capitalize()} alone predict{'s' * (len(names) == 1)} {targets.name} among the training "
        f"people (cross-validated {together}){through}. {advice}"
    )


def _score(people: Cohort, names: Sequence[str], truth: Any, classify: bool) -> str | None:
    """The cross-validated score of these covariates in words, or None if it is no better than chance."""
    only = people[:]
    only.table = people.table[[people.id_column, *(columns_for(people, name)[0] for name in names)]]
    predicted = np.empty((len(truth), int(truth.max()) + 1 if classify else 1))
    for train, test in PersonSplit(_FOLDS).split(only, truth):
        model = (LinearClassifier if classify else LinearRegressor)("covariates").fit(only[train], truth[train])
        predicted[test] = model.outputs(only[test])
    found = scores(truth, predicted)
    if not classify:
        real = found["r2"] >= _MIN_R2 and stats.pearsonr(truth, predicted[:, 0]).pvalue < _SIGNIFICANCE
        return f"R² {found['r2']:.2f}" if real else None
    chance = min(
        stats.mannwhitneyu(column[truth == k], column[truth != k], alternative="greater").pvalue
        for k, column in enumerate(predicted.T)
    )
    real = found["auc"] >= _MIN_AUC and chance * (predicted.shape[1] - 1) < _SIGNIFICANCE
    return f"AUC {found['auc']:.2f}" if real else None


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
