"""Splits by person, stratified by the target, site, sex and age."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.orders import order_of
from geosurf.data import likeness
from geosurf.data.cohort import Cohort
from geosurf.data.folds import assign_folds
from geosurf.data.targets import looks_continuous
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.tables.identity import connect

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class PersonSplit:
    """Cross-validation folds for scikit-learn's ``cv=``, in which a person's scans, and a family's, stay together.

    A cohort knows its people (see :meth:`Cohort.identity`), and its folds are also balanced for site, sex and age.
    In an array, rows stay together if they share one of ``groups`` or are too alike for unrelated people.

    Parameters
    ----------
    n_splits
        The number of folds.
    random_state
        The same seed gives the same folds.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 6, "AD": 6}, order=2, scans=2).cohort
    >>> [len(test) for train, test in gs.PersonSplit(3).split(cohort, "diagnosis")]
    [8, 8, 8]
    """

    n_splits: int = 5
    random_state: int | None = 0

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training rows and the test rows of each fold. ``y`` is the targets or a column's name."""
        if self.n_splits < 2:
            raise InputError(f"Cross-validation needs at least 2 folds; got {self.n_splits}.")
        fold = assign_folds(strata_of(X, y), people_of(X, groups), self.n_splits, self.random_state)
        for number in range(self.n_splits):
            yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def holdout(X: Any, y: Any, fractions: Sequence[float], seed: int | None = 0, groups: Any = None) -> list[Rows]:
    """Rows for training, followed by the rows of one held-out part for each of ``fractions`` of the people."""
    if min(fractions) < 0 or sum(fractions) >= 1:
        raise InputError(f"Held-out fractions must be at least 0 and leave people to train on; got {list(fractions)}.")
    part = assign_folds(strata_of(X, y), people_of(X, groups), [1 - sum(fractions), *fractions], seed)
    return [np.flatnonzero(part == number) for number in range(len(fractions) + 1)]


def people_of(X: Any, groups: Any = None) -> NDArray[np.int64]:
    """[scans] a number for each set of scans that must stay together: a person's, a family's, or one of ``groups``.

    These are the units of every split, permutation and bootstrap. See :meth:`Cohort.identity`.
    """
    found = X.identity().groups if isinstance(X, Cohort) else _alike_rows(X)
    if groups is None:
        return found
    groups = per_scan(X, groups, "groups")
    if groups.isna().any():
        raise InputError(f"groups is empty in row {groups.isna().argmax()}. Every scan needs a group.")
    if isinstance(X, Cohort) and (spread := groups.groupby(X.ids).nunique()).max() > 1:
        raise InputError(f"{spread.idxmax()} is in more than one of groups, which would put one person in two splits.")
    return connect(pd.factorize(groups, sort=True)[0], found)


def per_scan(X: Any, values: Any, name: str) -> pd.Series:
    """``values`` with one entry for each scan of ``X``, given as such or as the name of a cohort's column."""
    if isinstance(values, str):
        if not isinstance(X, Cohort):
            raise InputError(f"{name} is the column name {values!r}, but an array has no columns. Pass the values.")
        return X.column(values)
    if np.shape(values) != (len(X),):
        raise InputError(f"{name} needs a value for each of the {len(X):,} scans; got shape {list(np.shape(values))}.")
    return pd.Series(values).reset_index(drop=True)


def _alike_rows(X: Any) -> NDArray[np.int64]:
    """[scans] one number for the rows of an array that are one brain's. A few columns can't show that."""
    values = np.asarray(X)
    if values.ndim not in (2, 3) or values.dtype.kind != "f" or values[:1].size < likeness.FEWEST_VALUES:
        return np.arange(len(values))
    maps = values.reshape(len(values), values.shape[1], -1)
    if (order := order_of(maps.shape[1] / 2)) is not None and order >= 5:
        return likeness.alike(likeness.sketch([maps], cortex(order)))
    return likeness.alike(maps[:, likeness.places(maps.shape[1])].astype(np.float32))


def strata_of(X: Any, y: Any) -> pd.DataFrame:
    """What :func:`assign_folds` is to balance: the target, and a cohort's site, sex and age."""
    traits = pd.DataFrame(np.nan, index=range(len(X)), columns=["target", "site", "sex", "age"])
    if isinstance(X, Cohort):
        for role in ("site", "sex", "age"):
            if name := find_column(X.table, role):
                traits[role] = X.table[name]
        traits["age"] = pd.to_numeric(traits["age"], errors="coerce").astype(float)
        if y is None:
            y = find_column(X.table, "diagnosis")
    if y is not None:
        target = per_scan(X, y, "y").infer_objects()
        traits["target"] = pd.qcut(target, 5, labels=False, duplicates="drop") if looks_continuous(target) else target
    return traits
