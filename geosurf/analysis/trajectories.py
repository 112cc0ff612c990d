"""Cognition over time in each cluster and baseline diagnosis (the paper's figure 4), and one person's projection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.features import Array
from geosurf.analysis.mixed import fit_at_variances, fit_mixed
from geosurf.errors import InputError
from geosurf.stats.design import Design

SCORES = {"mmse": (0.0, 30.0), "cdr": (0.0, 3.0)}
"""The cognitive scores, with their ranges."""
ALL = "all"
HORIZON = 72.0
_STEP = 6
_FEWEST, _FEWEST_FOR_SPREAD = 5, 20


@dataclass(frozen=True, eq=False)
class Trajectories:
    """score ~ age + sex + (baseline diagnosis + cluster) × time, with a random intercept for each person.

    Rows whose cluster or diagnosis is ``all`` average over the followed people of the other. Intervals are 95%, and
    allow for people, and for each cluster within a diagnosis, having slopes of their own.

    Attributes
    ----------
    score
        Its name, such as mmse.
    slopes
        cluster, diagnosis, people, slope, lower, upper: points a year.
    curves
        cluster, diagnosis, months, expected, lower, upper: the mean of the group's people, at their ages and sexes.
    spread
        Row for row with ``slopes``: the starting level, and how far single people stray.
    person_sd, residual_sd
        Of people's own levels, and of a visit around them, in points.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> course = gs.analysis.fit_trajectories(people, visits, "mmse").project("converter", "AD", current=24)
    >>> bool(course["expected"][-1] < 24)
    True
    """

    score: str
    slopes: pd.DataFrame
    curves: pd.DataFrame
    spread: pd.DataFrame
    person_sd: float
    residual_sd: float

    @property
    def groups(self) -> list[tuple[str, str]]:
        """The cluster and diagnosis of each row of ``slopes``."""
        return list(zip(self.slopes.cluster, self.slopes.diagnosis, strict=True))

    def project(self, cluster: str, diagnosis: str | None, current: float | None) -> dict[str, Array]:
        """months, expected, lower, upper: where 95% of such people were, from their ``current`` score if known."""
        groups = self.groups
        rows = [groups.index(key) for key in ((cluster, diagnosis), (cluster, ALL), (ALL, ALL)) if key in groups]
        people, slope, lower, upper = self.slopes[["people", "slope", "lower", "upper"]].to_numpy().T
        spread = self.spread.iloc[next((row for row in rows if people[row] >= _FEWEST_FOR_SPREAD), rows[-1])]
        row, start = rows[0], "level" if current is None else "change"
        months = np.unique(self.curves.months)
        years = months / 12
        expected = (self.spread.level.iloc[row] if current is None else current) + slope[row] * years
        growth = spread[f"{start}_growth"] + ((upper[row] - lower[row]) / 2) ** 2
        reach = np.sqrt(spread[f"{start}_floor"] + growth * years**2)
        bands = np.clip([expected, expected - reach, expected + reach], *SCORES.get(self.score, (-np.inf, np.inf)))
        return dict(zip(("months", "expected", "lower", "upper"), (months, *bands), strict=True))


def fit_trajectories(people: pd.DataFrame, visits: pd.DataFrame, score: str, horizon: float = HORIZON) -> Trajectories:
    """Fit the course of a score in groups of people, by a mixed model with a random intercept for each person.

    Parameters
    ----------
    people
        A row per person, with ``cluster``, ``diagnosis`` and, if known, ``age`` at baseline and ``sex``.
    visits
        A row per visit, with ``person`` (a label of the index of ``people``), ``months`` and the score.
    score
        The score's column, such as mmse.
    horizon
        Visits count from month 0 to this one.

    Returns
    -------
    Trajectories
        Slopes in points a year, and curves, with 95% intervals.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> list(gs.analysis.fit_trajectories(people, visits, "mmse").slopes)
    ['cluster', 'diagnosis', 'people', 'slope', 'lower', 'upper']
    """
    visits = visits[visits.months.between(0, horizon) & visits[score].notna()].sort_values("months", kind="stable")
    person, years = rows_of(people, visits), visits.months.to_numpy(dtype=float) / 12
    values = visits[score].to_numpy(dtype=float)
    followed = visits.groupby(person).months.nunique().reindex(range(len(people))).to_numpy() > 1
    if followed.sum() < _FEWEST:
        raise InputError(f"{score.upper()} trajectories need at least {_FEWEST} people with a score at two visits.")

    grouping = people[["diagnosis", "cluster"]].astype(str)
    adjusted = people.filter(["age", "sex"]).dropna(axis=1)
    covariates = Design.learn(adjusted).regressors(adjusted)[:, 1:]
    additive = _terms(covariates, Design.learn(categories := grouping.astype("category")).regressors(categories))
    cell = grouping.groupby(["diagnosis", "cluster"]).ngroup().to_numpy()
    separate = _terms(covariates, np.eye(cell.max() + 1)[cell])
    designs = [at_start[person] + years[:, None] * a_year[person] for at_start, a_year in (additive, separate)]
    try:
        fit = fit_mixed(designs[0], values, person)
    except InputError as error:
        raise InputError(f"The mixed model of {score.upper()} failed: {error}.") from error
    each_alone = fit_at_variances(designs[1], values, person, fit.person_sd, fit.residual_sd)

    def estimate(members: NDArray[np.bool_], start: Array, elapsed: Array) -> Array:
        """[rows, 3] the members' mean of start · level + elapsed · slope, with its lower and upper bound."""
        paper, own = (
            model.estimate(np.outer(start, at_start[members].mean(0)) + np.outer(elapsed, a_year[members].mean(0)))
            for model, (at_start, a_year) in ((fit, additive), (each_alone, separate))
        )
        # The paper's model has a cluster add the same to every diagnosis; the bounds do not rely on that.
        return np.column_stack([paper[:, 0], np.minimum(paper[:, 0], own[:, 1]), np.maximum(paper[:, 0], own[:, 2])])

    _, firsts, own = np.unique(person, return_index=True, return_inverse=True)
    change, elapsed = values - values[firsts][own], years - years[firsts][own]
    months = np.minimum(np.arange(0, visits.months.max() + _STEP, _STEP), horizon).astype(float)
    slopes, curves, spread = [], [], []
    for cluster in (*grouping.cluster.unique(), ALL):
        for diagnosis in (*grouping.diagnosis.unique(), ALL):
            members = followed & (
                (grouping == [diagnosis, cluster]).to_numpy() | [diagnosis == ALL, cluster == ALL]
            ).all(axis=1)
            if not members.any():
                continue
            line = estimate(members, np.ones(len(months)), months / 12)
            slope = estimate(members, np.zeros(1), np.ones(1))[0]
            slopes.append((cluster, diagnosis, members.sum(), *slope))
            curves += [(cluster, diagnosis, *point) for point in np.column_stack([months, line])]
            seen, again = members[person], members[person] & (elapsed > 0)
            from_level = _error_bound(values[seen] - line[0, 0] - slope[0] * years[seen], years[seen])
            spread.append(
                (line[0, 0], *from_level, *_error_bound(change[again] - slope[0] * elapsed[again], elapsed[again]))
            )
    return Trajectories(
        score,
        pd.DataFrame(slopes, columns=["cluster", "diagnosis", "people", "slope", "lower", "upper"]),
        pd.DataFrame(curves, columns=["cluster", "diagnosis", "months", "expected", "lower", "upper"]),
        pd.DataFrame(spread, columns=["level", "level_floor", "level_growth", "change_floor", "change_growth"]),
        fit.person_sd,
        fit.residual_sd,
    )


def _terms(covariates: Array, groups: Array) -> tuple[Array, Array]:
    """[people, terms] twice: the design at month 0, and what a year adds to it."""
    return np.hstack([covariates, groups, 0 * groups]), np.hstack([0 * covariates, 0 * groups, groups])


def rows_of(people: pd.DataFrame, visits: pd.DataFrame) -> np.ndarray:
    """[visits] each visit's row of ``people``."""
    rows = people.index.get_indexer(visits.person)
    if (rows < 0).any():
        raise InputError(f"The visits have a person {visits.person[rows < 0].iloc[0]!r}, who is not in people's index.")
    return rows


def _error_bound(errors: Array, years: Array) -> Array:
    """The floor and growth with which √(floor + growth · years²) bounds 95% of ``errors``.

    The model gives all of a group one slope, so its own variances would promise too much years ahead. The width is
    the widest of Student's and the errors' own quantile, at all visits and at the later ones: decline is skewed, and
    CDR moves in steps, of which early visits show few.
    """
    from scipy.optimize import nnls
    from scipy.stats import t

    terms = np.column_stack([np.ones(len(years)), years**2])
    variance = nnls(terms, errors**2)[0].clip(min=[0.1 * np.mean(errors**2) + 1e-12, 0])
    scaled = np.abs(errors) / np.sqrt(terms @ variance)
    seen = [np.quantile(each, 0.95, method="higher") for each in (scaled, scaled[years >= np.median(years)])]
    return variance * max(*seen, t.ppf(0.975, len(errors))) ** 2
