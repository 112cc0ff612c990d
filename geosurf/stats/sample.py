"""The people to whom a model of covariates is fitted: their values, a batch at a time, and who each one is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.data.cohort import Cohort
from geosurf.mesh.mesh import Mesh
from geosurf.stats.curves import Array

Rows = NDArray[np.int64]
_BATCH_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Maps [scans, V, C], or a table [scans, features, 1]. Each person counts once, however many scans they have."""

    read: Callable[[Rows], NDArray[Any]]
    shape: tuple[int, int]
    persons: Rows
    """[scans] numbered from 0."""
    surface: Mesh | None = None
    missing: NDArray[np.bool_] | None = None
    """[scans, V, C], unless all values are there."""

    @classmethod
    def of(
        cls, values: Cohort | NDArray[Any], persons: ArrayLike | None = None, surface: Mesh | None = None
    ) -> "Sample":
        """From a cohort, or from an array [scans, features] or [scans, V, C] with NaN where a value is missing."""
        if isinstance(values, Cohort):
            named = values.identity(maps=False).persons if persons is None else persons
            return cls(values.read, values.shape[1:], _numbered(named), values.surface)
        array = values.reshape(len(values), values.shape[1], values.shape[2] if values.ndim == 3 else 1)
        numbers, missing = _numbered(np.arange(len(array)) if persons is None else persons), np.isnan(array)
        return cls(array.__getitem__, array.shape[1:], numbers, surface, missing if missing.any() else None)

    def __len__(self) -> int:
        return len(self.persons)

    def __getitem__(self, rows: Any) -> "Sample":
        picked = np.arange(len(self))[rows]
        missing = None if self.missing is None else self.missing[picked]
        return replace(
            self, read=lambda some: self.read(picked[some]), persons=_numbered(self.persons[picked]), missing=missing
        )

    @property
    def n_people(self) -> int:
        return int(self.persons.max(initial=-1)) + 1

    @cached_property
    def weights(self) -> Array:
        """[scans] which sum to 1 for each person."""
        return 1 / np.bincount(self.persons)[self.persons]

    def count(self, rows: Any) -> int:
        """How many people these rows are."""
        return len(np.unique(self.persons[rows]))

    def by_person(self, values: Array) -> Array:
        """[people, …] the sums of ``values`` [scans, …]."""
        sums = np.zeros((self.n_people, *values.shape[1:]))
        np.add.at(sums, self.persons, values)
        return sums

    def batches(self) -> Iterator[Rows]:
        size = max(1, _BATCH_VALUES // (self.shape[0] * self.shape[1]))
        return (np.arange(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def weighted_sums(self, weights: Array) -> Array:
        """[K, V, C] for ``weights`` [K, scans]. A missing value counts as 0."""
        sums = np.zeros((len(weights), *self.shape))
        for rows in self.batches():
            values = self.read(rows)
            sums += np.tensordot(weights[:, rows], values if self.missing is None else np.nan_to_num(values), 1)
        return sums

    def some_features(self) -> Array:
        """[scans, ≤ 1,000] evenly spaced features, with the feature's mean for a missing value."""
        size = self.shape[0] * self.shape[1]
        picked = np.linspace(0, size - 1, min(size, 1000, max(50, 5_000_000 // len(self)))).astype(int)
        table = pd.DataFrame(np.vstack([self.read(rows).reshape(len(rows), -1)[:, picked] for rows in self.batches()]))
        return (table if self.missing is None else table.fillna(table.mean()).fillna(0)).to_numpy(float)


def _numbered(persons: ArrayLike) -> Rows:
    return pd.factorize(np.asarray(persons))[0].astype(np.int64)
