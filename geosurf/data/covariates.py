"""Columns of a cohort's table, such as age, sex and site, as the terms of a linear model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import find_column, require_column
from geosurf.io.columns import find_role
from geosurf.tables.conventions import sex_codes

USUAL = ("age", "sex", "site")
_AGE_RANGE = r"\d\s*(?:[-–]\s*\d|\+)"
"""Such as 22-25 and 36+, in which studies publish ages."""


@dataclass(frozen=True)
class Covariate:
    """A number, which is one standardised term, or a category, which is one term of 0 or 1 for each of ``levels``."""

    name: str
    """A column's name, or a role such as ``age``, by which the column is found in any cohort."""
    levels: Sequence[str] = ()
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def learn(cls, cohort: Cohort, name: str) -> "Covariate":
        """The covariate as it occurs in ``cohort``. Sex and site are categories, even if written as numbers."""
        column = require_column(cohort.table, name, "The cohort")
        name = next((role for role in USUAL if column in columns_for(cohort, role)), column)
        values = _column(cohort, name).dropna()
        if name == "age":
            is_category = len(values) and values.map(str).str.contains(_AGE_RANGE).all()
        else:
            is_category = name in ("sex", "site") or pd.to_numeric(values, errors="coerce").isna().all()
        if is_category:
            return cls(name, tuple(sorted(set(values.map(_level)))))
        numbers = cls(name).values(cohort).dropna()
        return cls(name, (), float(numbers.mean()), float(numbers.std(ddof=0)) or 1.0) if len(numbers) else cls(name)

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels] or [self.name]

    def values(self, cohort: Cohort) -> pd.Series:
        """[scans] numbers or level names; NaN where the table is empty."""
        given = _column(cohort, self.name)
        if self.levels:
            return given.map(_level, na_action="ignore")
        numbers = pd.to_numeric(given, errors="coerce").astype(float)
        if len(bad := np.flatnonzero(given.notna() & ~np.isfinite(numbers))):
            raise InputError(
                f"{cohort.ids[bad[0]]}: {given.name} is {given.iloc[bad[0]]!r}, which is not a number "
                f"({len(bad):,} such values). Correct them."
            )
        return numbers

    def matrix(self, cohort: Cohort) -> NDArray[np.float64]:
        """[scans, terms], all NaN for a scan whose value is empty or is none of the levels."""
        values = self.values(cohort)
        if not self.levels:
            return (values.to_numpy()[:, None] - self.mean) / self.scale
        found = pd.Index(self.levels).get_indexer(values)[:, None]
        return np.where(found < 0, np.nan, found == np.arange(len(self.levels)))


def usual_covariates(cohort: Cohort, *targets: str) -> list[str]:
    """Those of age, sex and site that the cohort has, but not the target itself."""
    columns = {role: columns_for(cohort, role) for role in USUAL}
    others = [role for role, names in columns.items() if names and not set(targets) & set(names)]
    return [role for role in others if cohort.table[columns[role][0]].notna().any()]


def columns_for(cohort: Cohort, name: str) -> list[str]:
    """The columns that stand for a covariate, best first: the age at the scan comes before an age at baseline."""
    found = [find_role(cohort.table, name) if name in USUAL else None, find_column(cohort.table, name)]
    return [each for each in found if each is not None]


def _column(cohort: Cohort, name: str) -> pd.Series:
    require_column(cohort.table, name, "The cohort")
    values = cohort.table[columns_for(cohort, name)[0]]
    return sex_codes(values) if name == "sex" else values


def _level(value: Any) -> str:
    """One spelling for a level, since another cohort's table may have 3.0 for 3 or Oslo for OSLO."""
    return str(value).strip().casefold().removesuffix(".0")
