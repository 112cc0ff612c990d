"""The analysis's folds: who must share one, and features that owe nothing to the people whom a fold holds out."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.features import Array
from geosurf.data.likeness import alike
from geosurf.tables.identity import Identity, connect, from_table
from geosurf.tables.regions import kind_of

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort

COHORT_ROW = "cohort_row"
"""The column of the scans that gives their rows in the cohort of :class:`Origin`."""


@dataclass(frozen=True, eq=False)
class Origin:
    """The cohort that records were made from, and the ``CrossFit`` that gave their relevance, if one did."""

    cohort: "Cohort"
    crossfit: Any = None

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """[rows of the cohort] a number for those that no fold may part."""
        return self.cohort.identity().groups if self.crossfit is None else self.crossfit.groups(self.cohort)


def identity_of(scans: pd.DataFrame, origin: Origin | None) -> Identity:
    """The people and families of some scans, by their table and by their maps, if they have any."""
    named = from_table(scans, "id")
    if origin is None:
        return named
    known, rows = origin.cohort.identity(), scans[COHORT_ROW].to_numpy(int)
    reasons = known.reasons or named.reasons
    return Identity(connect(named.persons, known.persons[rows]), connect(named.groups, origin.groups[rows]), reasons)


def with_alike(identity: Identity, w: Array, names: list[str]) -> Identity:
    """``identity``, in which people whose w-scores [people, features] are far too alike share a group too."""
    reason = "Some rows of regional measures are as alike as only a person's own scans, or twins', are"
    return identity.joined(alike(as_sketches(w, names)), reason, same_person=False)


def as_sketches(w: Array, names: list[str]) -> NDArray[np.float32]:
    """[people, features, 1] the w-scores by which a person is recognised: those that no model gave, if any."""
    measured = np.array([kind_of(name) != "relevance" for name in names])
    return w[:, measured if measured.any() else ~measured, None].round(5).astype(np.float32)


def features_by_fold(
    features: pd.DataFrame, scans: pd.DataFrame, folds: NDArray[np.int64], origin: Origin | None
) -> list[pd.DataFrame] | None:
    """For each fold, ``features`` in which the other people's relevance is from models that never saw that fold.

    A cross-fit keeps a person's label out of their own relevance, but not out of everyone else's. Whatever learns
    from that relevance would learn the held-out labels. None where there are no models to fit again.
    """
    if origin is None or origin.crossfit is None:
        return None
    rows, groups = scans[COHORT_ROW].to_numpy(int), origin.groups
    fold_of_group = np.full(groups.max() + 1, -1)
    fold_of_group[groups[rows]] = folds
    tables = origin.crossfit.nested_relevance(origin.cohort, fold_of_group[groups])
    if tables is None:
        return None
    shared = features.columns.intersection(tables[0].columns)
    kept = features.drop(columns=shared)
    return [kept.join(table[shared].iloc[rows].set_axis(features.index))[features.columns] for table in tables]
