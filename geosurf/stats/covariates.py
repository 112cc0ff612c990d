"""A column such as age, sex or site as the terms of a linear model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import find_column, require_column
from geosurf.io.columns import find_role
from geosurf.io.labels import case_matters
from geosurf.stats.curves import curve_terms
from geosurf.tables.conventions import sex_codes, sex_like

People: TypeAlias = Cohort | pd.DataFrame
USUAL = ("age", "sex", "site")
_AGE_RANGE = r"\d\s*(?:[-–]\s*\d|\+)"
"""Such as 22-25 and 36+, in which studies publish ages."""
_MOST_CODES = 10
"""A column of text with more different numbers than this among its words is a number with faulty cells."""


@dataclass(frozen=True)
class Covariate:
    """A number, which is one standardised term, or a category, which is one term of 0 or 1 for each of ``levels``."""

    name: str
    """A column's name, or a role such as ``age``, by which the column is found in any cohort."""
    levels: tuple[str, ...] = ()
    mean: float = 0.0
    scale: float = 1.0
    limits: tuple[float, ...] = ()
    """A number's lowest and highest value among the people from whom it was learnt."""
    knots: tuple[float, ...] = ()
    curves: tuple[tuple[float, ...], ...] = ()
    """With ``knots``, the further terms by which age bends: see :func:`~geosurf.stats.curves.curve_terms`."""
    default: str | None = None
    """The level of people whose table has no such column."""
    guesses_sex: bool = True
    """Whether 1 stands for M and 2 or 0 for F, as in all that format 1 stored. What is learnt now does not guess."""

    @classmethod
    def learn(cls, people: People, name: str) -> "Covariate":
        """The covariate as it occurs in a cohort or a table. Sex and site are categories, even as numbers."""
        table = table_of(people)
        column = require_column(table, name, "The cohort" if isinstance(people, Cohort) else "The table")
        if isinstance(people, Cohort):
            column = next((role for role in USUAL if column in columns_for(people, role)), column)
        number = cls(column)
        given = number.column(people).dropna()
        if number.role == "sex":
            with suppress(InputError):  # other codes are levels like any others
                given = codes if (codes := sex_codes(given)).notna().all() else given
        if _is_category(given, number.role):
            found = sorted(set(given.map(label)), reverse=True)
            key = str if case_matters(found) and not number.role else _folded
            spellings = {key(level): level for level in found}
            return cls(column, tuple(spellings[level] for level in sorted(spellings)), guesses_sex=False)
        numbers = number.values(people).dropna()
        if numbers.empty:
            return number
        limits = float(numbers.min()), float(numbers.max())
        return cls(column, (), float(numbers.mean()), float(numbers.std(ddof=0)) or 1.0, limits)

    @classmethod
    def restore(cls, fields: Mapping[str, Any]) -> "Covariate":
        """From the fields as JSON holds them."""
        lists = {name: tuple(fields.get(name, ())) for name in ("levels", "limits", "knots")}
        return cls(**{**fields, **lists, "curves": tuple(map(tuple, fields.get("curves", ())))})

    @property
    def role(self) -> str | None:
        """``age``, ``sex`` or ``site``, if the name says so."""
        return next((role for role in USUAL if find_role([self.name], role)), None)

    @property
    def terms(self) -> list[str]:
        bends = [f"{self.name} (curve {number + 1})" for number in range(len(self.curves))]
        return [f"{self.name}={level}" for level in self.levels] or [self.name, *bends]

    @property
    def varies(self) -> bool:
        """False for what is the same in all, as with one scanner, and so has no known effect."""
        return len(set(self.levels or self.limits)) != 1

    def column(self, people: People) -> pd.Series:
        """[rows] the cells as given. Without such a column they are all ``default``."""
        table = table_of(people)
        if isinstance(people, Cohort):
            found = next(iter(columns_for(people, self.name)), None)
        else:
            found = find_column(table, self.name) or (self.role and find_role(table, self.role))
        return table[found] if found else pd.Series(self.default, table.index, object, self.name)

    def values(self, people: People) -> pd.Series:
        """[rows] numbers, or levels as they were spelt when learnt; NaN where the table is empty."""
        given = self.column(people)
        if self.levels:
            if self.role == "sex" and set(map(_folded, self.levels)) <= {"m", "f"}:
                given = sex_like(given, self.levels, guess=self.guesses_sex).where(lambda codes: codes.notna(), given)
            elif self.role == "sex" and set(self.levels) <= {"0", "1", "2"}:
                sex_like(given, self.levels)
            known = {_folded(level): level for level in self.levels} | {level: level for level in self.levels}
            spelt = {each: known.get(label(each)) or known.get(_folded(each)) for each in given.dropna().unique()}
            return given.astype(object).map(lambda each: spelt[each] or label(each), na_action="ignore")
        numbers = pd.to_numeric(given, errors="coerce").astype(float)
        if len(bad := np.flatnonzero(given.notna() & ~np.isfinite(numbers))):
            raise InputError(
                f"{row_names(people)[bad[0]]}: {given.name} is {given.iloc[bad[0]]!r}, which is not a number "
                f"({len(bad):,} such values). Correct them."
            )
        return numbers

    def matrix(self, people: People) -> NDArray[np.float64]:
        """[rows, terms], all NaN for a row whose value is empty or is none of the levels."""
        values = self.values(people)
        if self.levels:
            found = pd.Index(self.levels).get_indexer(values)[:, None]
            return np.where(found < 0, np.nan, found == np.arange(len(self.levels)))
        numbers = values.to_numpy()
        line = (numbers[:, None] - self.mean) / self.scale
        return np.hstack([line, curve_terms(numbers, self.limits, self.knots, self.curves)]) if self.curves else line


def usual_covariates(cohort: Cohort, *targets: str) -> list[str]:
    """Those of age, sex and site that the cohort has, but not the target itself."""
    columns = {role: columns_for(cohort, role) for role in USUAL}
    others = [role for role, names in columns.items() if names and not set(targets) & set(names)]
    return [role for role in others if cohort.table[columns[role][0]].notna().any()]


def columns_for(cohort: Cohort, name: str) -> list[str]:
    """The columns that stand for a covariate, best first: the age at the scan comes before an age at baseline."""
    found = [find_role(cohort.table, name) if name in USUAL else None, find_column(cohort.table, name)]
    return [each for each in found if each is not None]


def table_of(people: People) -> pd.DataFrame:
    return people.table if isinstance(people, Cohort) else people


def row_names(people: People) -> NDArray[np.str_]:
    """[rows] what a message calls each row: its id, or else its place in the index."""
    if isinstance(people, Cohort):
        return people.ids
    if (column := find_column(people, "id")) is not None:
        return people[column].to_numpy(dtype=str)
    return np.array([f"row {each}" if isinstance(each, int) else str(each) for each in people.index.tolist()], str)


def label(value: object) -> str:
    """A category as text, the same whether a table held it as 1 or as 1.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _folded(value: object) -> str:
    """One spelling for a level, since another cohort's table may have 3.0 for 3 or Oslo for OSLO."""
    return str(value).strip().casefold().removesuffix(".0")


def _is_category(given: pd.Series, role: str | None) -> bool:
    if role == "age":
        return bool(len(given) and given.map(str).str.contains(_AGE_RANGE).all())
    if role or isinstance(given.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(given.infer_objects()):
        return False
    numbers = pd.to_numeric(given, errors="coerce")
    return bool(numbers.nunique() <= _MOST_CODES or numbers.isna().mean() > 0.5)
