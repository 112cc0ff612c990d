"""Several covariates as a design matrix. Columns are addressed by position, so no name ever reaches a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError, some
from geosurf.stats.covariates import Covariate, People, row_names, table_of
from geosurf.stats.curves import Array, learn_curves


@dataclass(frozen=True)
class Design:
    """The covariates of a model, whose terms stand side by side. There is no term for the intercept."""

    covariates: tuple[Covariate, ...]

    @classmethod
    def learn(
        cls, people: People, names: Sequence[str] | None = None, *, curves: bool = False, rounded: bool = False
    ) -> "Design":
        """The columns ``names`` (all of a table's, by default) as they occur among ``people``.

        With ``curves``, age has further terms. With ``rounded``, the limits of a number are nobody's own value.
        """
        learnt = [Covariate.learn(people, name) for name in (table_of(people) if names is None else names)]
        covariates = [_rounded(each) if rounded else each for each in dict.fromkeys(learnt)]
        for number, each in enumerate(covariates):
            if curves and each.role == "age" and each.limits and each.varies:
                knots, terms = learn_curves(each.values(people).dropna().to_numpy(), each.limits)
                covariates[number] = replace(each, knots=knots, curves=terms)
        return cls(tuple(covariates))

    @property
    def size(self) -> int:
        return sum(len(each.terms) for each in self.covariates)

    @property
    def varying(self) -> list[str]:
        """The names of the covariates that have an effect to estimate."""
        return [each.name for each in self.covariates if each.varies]

    @property
    def required(self) -> list[str]:
        """The names of those that everyone must have."""
        return [each.name for each in self.covariates if each.varies and each.default is None]

    @property
    def categories(self) -> list[str]:
        return [each.name for each in self.covariates if each.levels]

    @property
    def site(self) -> Covariate | None:
        return next((each for each in self.covariates if each.role == "site" and each.levels), None)

    def parts(self) -> Iterator[tuple[Covariate, NDArray[np.int64]]]:
        """Each covariate with the positions of its terms."""
        ends = np.cumsum([len(each.terms) for each in self.covariates], dtype=int)
        return ((each, np.arange(end - len(each.terms), end)) for each, end in zip(self.covariates, ends, strict=True))

    def positions(self, role: str) -> NDArray[np.int64]:
        """Where the terms of the first covariate with this role stand."""
        return next((where for each, where in self.parts() if each.role == role), np.zeros(0, int))

    @property
    def is_level(self) -> NDArray[np.bool_]:
        """[terms] True for a category's level, False for a number."""
        return np.array([bool(each.levels) for each in self.covariates for _ in each.terms], bool)

    @property
    def is_curve(self) -> NDArray[np.bool_]:
        """[terms] True for those by which age bends."""
        return np.array([bool(each.curves and n) for each in self.covariates for n in range(len(each.terms))], bool)

    def terms(self, people: People) -> Array:
        """[rows, terms]. Raises if a row lacks a covariate, or has a level or a unit that is not known here."""
        parts, problems = [np.zeros((len(people), 0))], []
        for each in self.covariates:
            parts.append(part := _matrix(each, people))
            if np.isnan(part).any():
                problems += _problems(each, people, np.isnan(part[:, 0]))
            elif each.limits and each.varies:
                problems += _other_units(each, part[:, 0] * each.scale + each.mean)
        if problems:
            raise InputError.listing(problems)
        return np.hstack(parts)

    def regressors(self, people: People) -> Array:
        """[rows, P] for a regression of one's own: the intercept, then the terms without a category's first level."""
        kept = [where[bool(each.levels) :] for each, where in self.parts() if each.varies]
        return np.column_stack([np.ones(len(people)), self.terms(people)[:, np.concatenate([np.zeros(0, int), *kept])]])

    def complete(self, people: People) -> NDArray[np.bool_]:
        """[rows] who has a value, known here or not, of every covariate that varies."""
        given = [each.column(people).notna().to_numpy() for each in self.covariates if each.varies]
        return np.all([np.ones(len(people), bool), *given], axis=0)

    def scorable(self, people: People) -> NDArray[np.bool_]:
        """[rows] who has every covariate, at a level that is known here."""
        known = [~np.isnan(_matrix(each, people)[:, 0]) for each in self.covariates]
        return np.all([np.ones(len(people), bool), *known], axis=0)

    def beyond(self, person: pd.Series | dict[str, Any]) -> list[str]:
        """A sentence for each of a person's numbers for which the norms are extrapolated."""
        ranges = {each.name: each.limits for each in self.covariates if each.limits}
        return [
            f"{name.replace('_', ' ').capitalize().replace('Etiv', 'Head size')} ({person[name]:,.7g}) is outside the "
            f"reference controls' range ({low:,.7g} to {high:,.7g}), so the w-scores are less certain."
            for name, (low, high) in ranges.items()
            if pd.notna(person.get(name)) and not low <= person[name] <= high
        ]

    def contrasts(self, centre: Array) -> Array:
        """[terms, terms] turns slopes into effects: a level's is its difference from the average, ``centre``."""
        matrix = np.eye(self.size)
        for each, where in self.parts():
            matrix[np.ix_(where, where)] -= centre[where] * bool(each.levels)
        return matrix


def _matrix(covariate: Covariate, people: People) -> Array:
    """What does not vary need not be given."""
    if covariate.varies:
        return covariate.matrix(people)
    if not covariate.levels:
        return np.zeros((len(people), 1))
    return np.where(covariate.column(people).isna().to_numpy()[:, None], 1.0, covariate.matrix(people))


def _problems(covariate: Covariate, people: People, unusable: NDArray[np.bool_]) -> list[str]:
    values, name, rows, problems = covariate.values(people), covariate.name, row_names(people), []
    if (empty := values.isna().to_numpy()).any():
        where = "the table from which the cohort is prepared" if isinstance(people, Cohort) else "the table"
        way = f"Add it to {where}." if empty.all() else "Fill it in, or leave those scans out."
        problems.append(f"{name} is missing for {some(dict.fromkeys(rows[empty]), 5)}, and is adjusted for. {way}")
    if (unknown := unusable & ~empty).any():
        way = (
            "For a new site, give a few of its controls to adapt (geosurf adapt)."
            if covariate.role == "site"
            else f"Use their codes, add such controls, or don't adjust for {name}."
        )
        problems.append(
            f"{name} is {some(map(repr, values[unknown].unique()))}, but the controls have only "
            f"{some(map(repr, covariate.levels), 12)}, so there is no norm for {some(dict.fromkeys(rows[unknown]))}. "
            + way
        )
    return problems


def _other_units(covariate: Covariate, numbers: Array) -> list[str]:
    """Where controls stay within a small factor, as with age or head size, a far larger one is a change of units."""
    low, high = covariate.limits
    if not (wrong := (low > high / 20) & ((numbers < low / 8) | (numbers > high * 8))).any():
        return []
    return [
        f"{covariate.name} is {numbers[wrong][0]:,.7g}, but the controls' lies between {low:,.7g} and {high:,.7g}. "
        "Give it as a number in the same units."
    ]


def _rounded(covariate: Covariate) -> Covariate:
    if not (covariate.limits and covariate.varies):
        return covariate
    (low, high), step = covariate.limits, 10.0 ** np.floor(np.log10(covariate.scale / 2))
    return replace(covariate, limits=(float(np.floor(low / step) * step), float(np.ceil(high / step) * step)))
