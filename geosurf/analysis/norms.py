"""What controls lead us to expect of each feature, given a person's covariates."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.analysis.features import Array, some
from geosurf.errors import InputError
from geosurf.tables.conventions import sex_like

SPARE_CONTROLS = 10
"""The fewest residual degrees of freedom from which a standard deviation is taken."""


@dataclass(frozen=True, eq=False)
class Design:
    """Covariates as a design matrix. Columns are addressed by position, so no name ever reaches a formula."""

    ranges: dict[str, list[float]]
    """The lowest and highest value of each numeric covariate."""
    levels: dict[str, list[str]]
    guesses_sex: bool = True
    """Whether 1 stands for M and 2 or 0 for F, as in all that format 1 stored. What is fitted now does not guess."""

    @classmethod
    def fit(cls, covariates: pd.DataFrame, categorical: Collection[str] = ()) -> "Design":
        ranges, levels = {}, {}
        for name, column in covariates.items():
            _require(column, name)
            if name in categorical or not pd.api.types.is_any_real_numeric_dtype(column):
                levels[name] = sorted(set(map(label, column)))
            else:
                ranges[name] = [float(column.min()), float(column.max())]
        return cls(ranges, levels, guesses_sex=False)

    @property
    def varying(self) -> list[str]:
        """The covariates that are adjusted for. One that is the same for all, as with one scanner, can't be."""
        return [name for name, values in (self.ranges | self.levels).items() if len(set(values)) > 1]

    def matrix(self, covariates: pd.DataFrame) -> Array:
        """[rows, 1 + terms]: the intercept, each number scaled to ±1, and a column for each level but the first."""
        for name in self.varying:
            _require(covariates.get(name), name)
        columns = [np.ones(len(covariates))]
        for name, (low, high) in self.ranges.items():
            if low < high:
                columns.append((2 * _numbers(covariates[name], low, high) - low - high) / (high - low))
        for name, levels in self.levels.items():
            codes = [label(value) for value in covariates.get(name, []) if pd.notna(value)]
            if name == "sex" and set(codes) - set(levels) and set(levels) <= set("FM012"):
                codes = sex_like(pd.Series(codes), levels, guess=self.guesses_sex).fillna(pd.Series(codes)).tolist()
            if unseen := sorted(set(codes) - set(levels)):
                raise InputError(
                    f"{name} is {unseen[0]!r}, but the controls have only {some(map(repr, levels), 12)}, so there is "
                    f"no norm for it. Use their codes, add such controls, or don't adjust for {name}."
                )
            columns += [np.array(codes) == level for level in levels[1:]]
        return np.column_stack(columns)

    def scorable(self, covariates: pd.DataFrame) -> pd.DataFrame:
        """The rows that have every covariate, at a level that the controls have."""
        known = covariates[self.varying].notna().all(axis=1)
        for name, levels in self.levels.items():
            known &= covariates[name].map(label).isin(levels)
        return covariates[known]

    def beyond(self, person: pd.Series) -> list[str]:
        """A sentence for each covariate for which the norms are extrapolated."""
        return [
            f"{name.replace('_', ' ').capitalize().replace('Etiv', 'Head size')} ({person[name]:,.7g}) is outside the "
            f"reference controls' range ({low:,.7g} to {high:,.7g}), so the w-scores are less certain."
            for name, (low, high) in self.ranges.items()
            if pd.notna(person.get(name)) and not low <= person[name] <= high
        ]


@dataclass(frozen=True, eq=False)
class Norms:
    """A least-squares regression for each feature, fitted to controls."""

    coefficients: Array
    """[terms, features]"""
    sd: Array
    """[features] of the residuals, on n − p degrees of freedom. NaN with too few values, 0 with no variance."""

    @classmethod
    def fit(cls, design: Array, values: Array, spare: int = SPARE_CONTROLS) -> "Norms":
        """Each feature uses the controls who have it."""
        coefficients, sd = np.zeros((design.shape[1], values.shape[1])), np.full(values.shape[1], np.nan)
        alike: dict[bytes, list[int]] = {}
        for feature, observed in enumerate(~np.isnan(values.T)):
            alike.setdefault(observed.tobytes(), []).append(feature)
        for pattern, features in alike.items():
            rows = np.frombuffer(pattern, dtype=bool)
            x, y = design[rows], values[rows][:, features]
            solution, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
            if len(x) - rank >= spare:
                spread = np.sqrt(np.square(y - x @ solution).sum(axis=0) / (len(x) - rank))
                # What is left of a constant in single precision is rounding, not variance.
                coefficients[:, features], sd[features] = solution, spread * (spread > 1e-7 * np.abs(y).max(axis=0))
        return cls(coefficients, sd)

    def w_scores(self, design: Array, values: Array) -> Array:
        """(observed − expected) / SD of the controls' residuals: the paper's eq. 1. [rows, features]"""
        return (values - design @ self.coefficients) / np.where(self.sd > 0, self.sd, np.nan)

    def gaps(self, names: list[str]) -> list[str]:
        """A sentence for each reason for which some features have no w-scores."""
        causes = {"too few controls have them": np.isnan(self.sd), "they don't vary among controls": self.sd == 0}
        return [
            f"{lost.sum():,} of the features have no w-scores, as {cause}: {some(np.array(names)[lost])}."
            for cause, lost in causes.items()
            if lost.any()
        ]


def require_controls(design: Array) -> None:
    """Raise unless the controls, whose design matrix this is, are enough for norms."""
    if len(design) < (needed := SPARE_CONTROLS + (np.linalg.matrix_rank(design) if len(design) else 1)):
        raise InputError(
            f"There are {len(design)} controls, and norms with these covariates need at least {needed}. Add controls, "
            "or adjust for fewer covariates."
        )


def label(value: object) -> str:
    """A category as text, the same whether a table held it as 1 or as 1.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _require(column: pd.Series | None, name: str) -> None:
    if column is None or column.isna().any():
        rows = "" if column is None or len(column) == 1 else f" in {column.isna().sum():,} of {len(column):,} rows"
        raise InputError(f"{name} is missing{rows}, and the w-scores are adjusted for it. Fill it in.")


def _numbers(column: pd.Series, low: float, high: float) -> Array:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    # Where controls stay within a small factor, as with age or head size, a far larger factor is a change of units.
    rescaled = (low > high / 20) & ((numbers < low / 8) | (numbers > high * 8))
    if (wrong := rescaled | ~np.isfinite(numbers)).any():
        raise InputError(
            f"{column.name} is {column.to_numpy()[wrong][0]}, but the controls' lies between {low:,.7g} and "
            f"{high:,.7g}. Give it as a number in the same units."
        )
    return numbers
