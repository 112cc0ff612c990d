"""The reference cohort as plain arrays, so that placing one more person costs no table operations."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.columns import Columns, columns_of
from geosurf.analysis.features import Array
from geosurf.analysis.folds import as_sketches
from geosurf.analysis.reference import Reference, Scorer
from geosurf.analysis.survival import AT_RISK, SAME_VISIT
from geosurf.data.recognition import KnownScans
from geosurf.tables.regions import kind_of, region_of

_PROJECTION = ("score", "months", "expected", "lower", "upper")
_YEARS_EARLIER = 3


class Lookup:
    """What every person's result asks of a ``reference`` and its ``scorer``, worked out once."""

    def __init__(self, reference: Reference, scorer: Scorer) -> None:
        self.reference, self.scorer = reference, scorer
        self.people, self._visits = columns_of(reference.people), columns_of(reference.visits)
        self._visits_of = reference.visits.groupby("person").indices
        self._squares = np.square(scorer.points).sum(axis=1)
        self.names = np.array(scorer.features.names)
        self.scored = self.names[scorer.scored].tolist()
        self._rows, self._regions = pd.factorize(np.array(list(map(region_of, self.scored)), dtype=object))
        self._columns, self._kinds = pd.factorize(np.array(list(map(kind_of, self.scored)), dtype=object))
        self._listed = list(reference.w_scores)
        self._order = pd.Index(self.names).get_indexer(self._listed)
        self.followed = {group for fitted in reference.trajectories.values() for group in fitted.groups}
        """The clusters and diagnoses that have a trajectory of their own."""
        is_control = reference.people.diagnosis == reference.control
        self.control_share = is_control.groupby(reference.people.cluster).mean().to_dict()
        """By cluster."""
        self._courses: dict[Hashable, Columns] = {}

    def row_of(self, scan: dict[str, Any], w: Array, named: int) -> int | None:
        """The row of the person with the w-scores ``w`` [scans, features], whose id is that of row ``named`` or −1.

        An id alone does not decide, since another study may use it too.
        """
        if named >= 0 and _someone_else(scan, {name: column[named] for name, column in self.people.items()}):
            named = -1
        rows = self._known.match(as_sketches(w[:, self._order], self._listed), np.full(len(w), named)).same
        return None if rows.max() < 0 else int(named if named in rows[rows >= 0] else rows.max())

    @cached_property
    def _known(self) -> KnownScans:
        table = self.reference.w_scores.to_numpy()
        return KnownScans(as_sketches(table, self._listed), np.arange(len(table)))

    def chance(self, w: Array) -> float:
        """The share of controls whose findings weigh as much as those of ``w`` [features]."""
        return float(self.reference.chance.share(w[None, self._of_findings])[0])

    @cached_property
    def _of_findings(self) -> NDArray[np.intp]:
        """The features that can be findings, which a subtype's score is not."""
        return pd.Index(self.names).get_indexer(self.reference.chance.features)

    def by_region(self, w: Array) -> Columns:
        """The w-scores [features] with a row for each ``region`` and a column for each kind."""
        table = np.full((len(self._kinds), len(self._regions)), np.nan)
        table[self._columns, self._rows] = w[self.scorer.scored]
        return {None: self._regions, **dict(zip(self._kinds, table, strict=True))}

    def nearest(self, point: Array, count: int, without: int | None) -> tuple[NDArray[np.int64], Array]:
        """The rows of the ``count`` people nearest to ``point`` [1, selected], and their distances."""
        rough = self._squares - 2 * (self.scorer.points @ point[0])
        # One product finds the candidates. Its rounding must not decide, so they are then measured one by one.
        last = min(count, len(rough) - 1)
        slack = 1e-9 * (self._squares.max() + np.square(point).sum())
        rows = np.flatnonzero(~(rough > np.partition(rough, last)[last] + slack))
        rows = rows[rows != without]
        distances = np.linalg.norm(self.scorer.points[rows] - point, axis=1)
        order = np.argsort(distances, kind="stable")[:count]
        return rows[order], distances[order]

    def similar(self, rows: NDArray[np.int64], distances: Array) -> tuple[Columns, Columns]:
        """The paper's figure 6: the nearest people, and their visits."""
        people = {name: self.people[name][rows] for name in ("pseudonym", "diagnosis", "cluster")}
        found = np.concatenate([rows[:0], *(self._visits_of.get(row, rows[:0]) for row in rows)])
        visits = {
            name: self.people[name][self._visits["person"][found].astype(int)] for name in ("pseudonym", "diagnosis")
        }
        visits |= {name: column[found] for name, column in self._visits.items() if name != "person"}
        return {"rank": np.arange(len(rows)) + 1, **people, "distance": distances}, visits

    def projection(self, cluster: str, diagnosis: str | None, current: dict[str, float | None]) -> Columns:
        """The course of each score from its ``current`` value. Many people share one."""
        key = cluster, diagnosis, *current.values()
        if key not in self._courses:
            parts = [
                pd.DataFrame({"score": score, **fitted.project(cluster, diagnosis, current[score])})
                for score, fitted in self.reference.trajectories.items()
            ]
            self._courses[key] = columns_of(pd.concat(parts) if parts else pd.DataFrame(columns=_PROJECTION))
        return self._courses[key]

    @cached_property
    def conversion(self) -> dict[str, Array]:
        """By cluster, the share who convert in a year, and its interval."""
        if not (survival := self.reference.survival):
            return {}
        shares = 1 - np.exp(-survival.rates[["rate", "lower", "upper"]].to_numpy())
        return dict(zip(survival.rates.cluster, shares, strict=True))

    @cached_property
    def past_conversion(self) -> set[str]:
        """The diagnoses of which most people were, at their scan."""
        near = self.reference.visits[self.reference.visits.months.abs() <= SAME_VISIT].dropna(subset="cdr")
        shares = (near.cdr > AT_RISK).groupby(self.people["diagnosis"][near.person]).mean()
        return set(shares.index[shares > 0.5])


def _someone_else(scan: dict[str, Any], known: dict[str, Any]) -> bool:
    """Whether a scan's sex or age rules out that it is of the ``known`` person, at their first scan or a later one."""
    sexes = {scan.get("sex"), known.get("sex")}
    return sexes == {"F", "M"} or bool(scan.get("age", np.nan) < known.get("age", np.nan) - _YEARS_EARLIER)
