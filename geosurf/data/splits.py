"""Splits by person, stratified by the target, site, sex and age."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.targets import looks_continuous
from geosurf.errors import InputError
from geosurf.io import find_column

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class PersonSplit:
    """Cross-validation folds for scikit-learn's ``cv=``, in which all of a person's scans stay together.

    With a cohort, people are its ids, and folds are also balanced for its site, sex and age columns. With an array,
    people are ``groups``.
    """

    n_splits: int = 5
    random_state: int | None = 0

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training rows and the test rows of each fold. ``y`` is the targets or a column's name."""
        if self.n_splits < 2:
            raise InputError(f"Cross-validation needs at least 2 folds; got {self.n_splits}.")
        fold = _deal(X, y, groups, np.full(self.n_splits, 1 / self.n_splits), self.random_state)
        for number in range(self.n_splits):
            yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def holdout(X: Any, y: Any, fractions: Sequence[float], seed: int | None = 0, groups: Any = None) -> list[Rows]:
    """Rows for training, followed by the rows of one held-out part for each of ``fractions`` of the people."""
    if min(fractions) < 0 or sum(fractions) >= 1:
        raise InputError(f"Held-out fractions must be at least 0 and leave people to train on; got {list(fractions)}.")
    part = _deal(X, y, groups, np.array([1 - sum(fractions), *fractions]), seed)
    return [np.flatnonzero(part == number) for number in range(len(fractions) + 1)]


def people_of(X: Any, groups: Any = None) -> NDArray[np.int64]:
    """[scans] a number for each person, or for each of ``groups`` (such as families) that must stay together."""
    if groups is None:
        return np.unique(X.ids, return_inverse=True)[1] if isinstance(X, Cohort) else np.arange(len(X))
    groups = per_scan(X, groups, "groups")
    if groups.isna().any():
        raise InputError(f"groups is empty in row {groups.isna().argmax()}. Every scan needs a group.")
    if isinstance(X, Cohort) and (spread := groups.groupby(X.ids).nunique()).max() > 1:
        raise InputError(f"{spread.idxmax()} is in more than one of groups, which would put one person in two splits.")
    return pd.factorize(groups, sort=True)[0]


def per_scan(X: Any, values: Any, name: str) -> pd.Series:
    """``values`` with one entry for each scan of ``X``, given as such or as the name of a cohort's column."""
    if isinstance(values, str):
        if not isinstance(X, Cohort):
            raise InputError(f"{name} is the column name {values!r}, but an array has no columns. Pass the values.")
        return X.column(values)
    if np.shape(values) != (len(X),):
        raise InputError(f"{name} needs a value for each of the {len(X):,} scans; got shape {list(np.shape(values))}.")
    return pd.Series(values).reset_index(drop=True)


def _deal(X: Any, y: Any, groups: Any, shares: NDArray[np.float64], seed: int | None) -> NDArray[np.int64]:
    """[scans] each scan's part. People are lined up by stratum and dealt out, which splits each in proportion."""
    random = np.random.default_rng(seed)
    person = people_of(X, groups)
    traits = _traits(X, y).groupby(person).last()
    if len(traits) < np.count_nonzero(shares):
        raise InputError(f"{len(traits)} people can't be split into {np.count_nonzero(shares)} parts.")
    # Blurring the rank by age lets seeds differ while neighbours in the line still have similar ages.
    blur = random.normal(scale=0.05, size=len(traits))
    keys = [traits["age"].rank(pct=True).fillna(0.5).to_numpy() + blur]
    for name in ("sex", "site", "target"):
        codes = pd.factorize(traits[name], use_na_sentinel=False)[0]
        keys.append(random.permutation(codes.max() + 1)[codes])
    part = np.empty(len(traits), dtype=np.int64)
    owed = np.where(shares > 0, random.uniform(0, shares.min(where=shares > 0, initial=1), len(shares)), -np.inf)
    for each in np.lexsort(keys):
        owed += shares
        part[each] = owed.argmax()
        owed[part[each]] -= 1
    # A small class can miss a small part, which could then not be scored.
    for members in pd.Series(part).groupby(keys[-1]).indices.values():
        for empty in np.setdiff1d(np.flatnonzero(shares), part[members]):
            counts = np.bincount(part[members])
            if counts.max() > 2 or (not np.any(part == empty) and counts.max() > 1):
                part[random.choice(members[part[members] == counts.argmax()])] = empty
    return part[person]


def _traits(X: Any, y: Any) -> pd.DataFrame:
    traits = pd.DataFrame(np.nan, index=range(len(X)), columns=["target", "site", "sex", "age"])
    if isinstance(X, Cohort):
        for role in ("site", "sex", "age"):
            if name := find_column(X.table, role):
                traits[role] = X.table[name]
        traits["age"] = pd.to_numeric(traits["age"], errors="coerce")
        if y is None:
            y = find_column(X.table, "diagnosis")
    if y is not None:
        target = per_scan(X, y, "y").infer_objects()
        traits["target"] = pd.qcut(target, 5, labels=False, duplicates="drop") if looks_continuous(target) else target
    return traits
