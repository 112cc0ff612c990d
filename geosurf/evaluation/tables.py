"""A trial's scores with their intervals: overall, by group, against rivals, and for probabilities and age."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.targets import find_control, looks_continuous, match_label, thirds
from geosurf.errors import InputError
from geosurf.evaluation.trial import Trial
from geosurf.io.columns import find_column, find_role
from geosurf.stats import scores
from geosurf.stats.age_gap import corrected_gap
from geosurf.stats.bootstrap import Weights, bootstrap, intervals, paired_test
from geosurf.stats.scores import Array
from geosurf.tables.conventions import sex_codes
from geosurf.tasks.base import Predicted, Task, Values

FEWEST_FOR_A_LINE = 10
WORDS = {
    "within_site_auc": "AUC within sites",
    "brier": "Brier score",
    "ece": "calibration error",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}


def overall(trial: Trial, shares: Array | None, draws: int, seed: int) -> pd.DataFrame:
    """A row per score. Calibration is for a population with these ``shares`` of the classes, by default equal ones."""
    task, truth, predicted = trial.targets.task, trial.values, trial.predicted
    sites = groupings(trial.cohort[trial.rows]).get("site")

    def score(weights: Weights) -> dict[str, Array]:
        found = _scores(task, truth, predicted, weights)
        if not has_every_class(trial):
            return found
        if sites is not None and sites.nunique() > 1:
            found["within_site_auc"] = scores.within_site_auc(truth, predicted, weights, sites)
        shifted, population = _in_population(trial, shares, weights)
        found |= scores.calibration(truth, shifted, population)
        if shares is not None and task.control is not None:
            found |= scores.predictive_values(truth, predicted, population)
        return found

    return intervals(bootstrap(score, trial.people, draws, seed)).rename_axis("score")


def by_group(trial: Trial, by: Sequence[str], draws: int, seed: int) -> pd.DataFrame:
    """A row per column, group and score, each resampled within its group."""
    task, values, people, parts = trial.targets.task, trial.values, trial.people, []
    persons = trial.cohort.identity().persons[trial.rows]
    for name, column in groupings(trial.cohort[trial.rows], by).items():
        for group, rows in column.groupby(column, observed=True).indices.items():
            found = intervals(_resampled(task, values[rows], trial.predicted[rows], people[rows], draws, seed))
            about = {"by": name, "group": str(group), "people": len(set(persons[rows])), "scans": len(rows)}
            parts += [{**about, "score": score, **row} for score, row in found.iterrows()]
    return pd.DataFrame(parts, columns=["by", "group", "people", "scans", "score", "value", "lower", "upper"])


def versus(trial: Trial, fair: NDArray[np.bool_], predicted: Predicted, draws: int, seed: int) -> pd.DataFrame:
    """A row per score on the ``fair`` scans: the ``model``'s, the rival's, and the paired test of their difference."""
    task, values, people = trial.targets.task, trial.values[fair], trial.people[fair]
    ours, theirs = (_resampled(task, values, each, people, draws, seed) for each in (trial.predicted[fair], predicted))
    about = pd.DataFrame({"scans": fair.sum(), "model": ours.iloc[0], "other": theirs.iloc[0]})
    return about.join(paired_test(ours, theirs)).rename_axis("score").reset_index()


def reliability(trial: Trial, shares: Array | None, draws: int, seed: int) -> pd.DataFrame:
    """A row per class and tenth of the probability scale that holds anyone: what was predicted, and what was so."""
    parts, truth = [], trial.values
    shifted = _in_population(trial, shares, np.ones((1, len(truth))))[0]
    for label in scores.positives(shifted):

        def score(weights: Weights, label: int = label) -> dict[Any, Array]:
            both = scores.reliability(truth == label, shifted[:, label], _in_population(trial, shares, weights)[1])
            return dict(enumerate(np.hstack(both).T))

        found = intervals(bootstrap(score, trial.people, draws, seed))
        counts = np.histogram(shifted[:, label], scores.BINS, (0, 1))[0]
        observed = found[scores.BINS :].rename(columns={"value": "observed"}).reset_index(drop=True)
        about = {"class": trial.targets.task.classes[label], "scans": counts, "predicted": found.value[: scores.BINS]}
        parts.append(pd.DataFrame(about).join(observed).dropna(subset="predicted"))
    return pd.concat(parts, ignore_index=True)


def age_gaps(trial: Trial) -> tuple[pd.DataFrame, Any] | None:
    """If age is predicted: each scan's ``age_gap`` and ``corrected_age_gap``, and the class that the line is from."""
    task, cohort = trial.targets.task, trial.cohort[trial.rows]
    name = find_role(task.columns, "age")
    if name is None or task.classes or trial.predicted.shape[1:] != (len(task.columns),):
        return None
    age, predicted = (
        each.reshape(len(cohort), -1)[:, task.columns.index(name)] for each in (trial.values, trial.predicted)
    )
    known, people = ~np.isnan(age), trial.people
    diagnosis = find_column(cohort.table, "diagnosis")
    control = find_control(cohort.table[diagnosis]) if diagnosis else None
    reference = known & (cohort.table[diagnosis] == control).to_numpy(bool, na_value=False) if diagnosis else known
    if len(set(people[reference])) < FEWEST_FOR_A_LINE:
        control, reference = None, known
    corrected = np.full(len(age), np.nan)
    if len(set(people[reference])) >= FEWEST_FOR_A_LINE:
        corrected[known] = corrected_gap(age[known], predicted[known], people[known], reference[known])
    return pd.DataFrame({"age_gap": predicted - age, "corrected_age_gap": corrected}), control


def mean_gaps(trial: Trial, gaps: pd.DataFrame, by: Sequence[str], draws: int, seed: int) -> pd.DataFrame:
    """A row per column and group, and for the plain and the corrected gap: its mean in years."""
    cohort, people, parts = trial.cohort[trial.rows], trial.people, []
    named = [*filter(None, [find_column(cohort.table, "diagnosis")]), *by]
    for name, column in groupings(cohort, named).items():
        for group, rows in column.groupby(column, observed=True).indices.items():
            own = gaps.iloc[rows]

            def score(weights: Weights, own: pd.DataFrame = own) -> dict[str, Array]:
                return {gap: weights @ own[gap].fillna(0) / (weights @ own[gap].notna().astype(float)) for gap in own}

            found = intervals(bootstrap(score, people[rows], draws, seed))
            about = {"by": name, "group": str(group), "scans": len(rows)}
            parts += [{**about, "score": gap, **row} for gap, row in found.iterrows()]
    return pd.DataFrame(parts, columns=["by", "group", "scans", "score", "value", "lower", "upper"])


def groupings(cohort: Cohort, by: Sequence[str] = ()) -> dict[str, pd.Series]:
    """Site, sex and thirds of age, as far as the cohort has them, and the columns ``by``."""
    found = {role: cohort.table[name] for role in ("site", "sex", "age") if (name := find_role(cohort.table, role))}
    found |= {name: cohort.column(name) for name in by}
    if "sex" in found:
        found["sex"] = sex_codes(found["sex"])
    return {
        name: thirds(column, name) if name != "site" and _is_a_scale(name, column) else column.map(str, "ignore")
        for name, column in found.items()
        if column.notna().any()
    }


def class_shares(task: Task, prevalence: float | Mapping[Any, float] | None) -> Array | None:
    """[classes] each one's share of the population. The control class has what the others leave."""
    if prevalence is None:
        return None
    if not task.classes:
        raise InputError(f"A prevalence is of classes, but this model predicts {task.summary()}. Leave it out.")
    if not isinstance(prevalence, Mapping):
        if len(task.classes) > 2 or task.control is None:
            raise InputError(f"Name the class of each prevalence, as in --prevalence {task.classes[-1]}=0.05.")
        prevalence = {task.classes[1]: prevalence}
    given = {match_label(name, task.classes): share for name, share in prevalence.items()}
    shares = pd.to_numeric(pd.Series([given.get(name) for name in task.classes], dtype=object), errors="coerce")
    if len(given) == len(shares) - 1 == shares.count():
        shares = shares.fillna(1 - shares.sum())
    if not (shares.gt(0).all() and np.isclose(shares.sum(), 1)):
        raise InputError(
            f"A prevalence is a share between 0 and 1, such as 0.05, for all but one of "
            f"{', '.join(map(str, task.classes))}, and together they stay below 1; got {given}."
        )
    return shares.to_numpy(float)


def has_every_class(trial: Trial) -> bool:
    classes = trial.targets.task.classes
    return bool(classes) and trial.values.ndim == 1 and len(np.unique(trial.values)) == len(classes)


def _is_a_scale(name: str, column: pd.Series) -> bool:
    return looks_continuous(column) or (name == "age" and pd.api.types.is_numeric_dtype(column))


def _scores(task: Task, values: Values, predicted: Predicted, weights: Weights) -> dict[str, Array]:
    found = task.resampled(values, predicted, weights)
    has_patients = task.classes and task.control is not None and values.ndim == 1
    return found | scores.detection(values, predicted, weights) if has_patients else found


def _resampled(task: Task, values: Values, predicted: Predicted, people: Any, draws: int, seed: int) -> pd.DataFrame:
    return bootstrap(lambda weights: _scores(task, values, predicted, weights), people, draws, seed)


def _in_population(trial: Trial, shares: Array | None, weights: Weights) -> tuple[Array, Weights]:
    """The probabilities and the weights for a population with these shares of the classes."""
    count = trial.predicted.shape[1]
    shares = np.full(count, 1 / count) if shares is None else shares
    return scores.at_prevalence(trial.predicted, shares), scores.as_population(trial.values, weights, shares)
