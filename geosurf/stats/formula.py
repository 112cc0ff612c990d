"""A model formula, such as ``diagnosis * age + C(scanner)``, as a design matrix. It is read, and never run."""

import itertools
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.targets import find_control, match_label
from geosurf.errors import InputError, some
from geosurf.io import find_column
from geosurf.stats.covariates import Covariate, People, label, table_of
from geosurf.stats.curves import Array
from geosurf.tables.expressions import evaluate

Term = tuple[str, ...]
"""The factors whose product it is, as they are written."""

_GRAMMAR = (
    "A formula joins columns with +, * and :, and may use C(x) for a category, `a name` for a name with spaces, log, "
    "sqrt, center and scale, arithmetic as in I(age**2), and comparisons as in (CDR > 0)."
)
_LONGEST, _MOST_TERMS, _MOST_COLUMNS = 2000, 200, 2000


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """A formula's columns for the people who have all of its variables."""

    rows: NDArray[np.int64]
    tested: Array
    """[rows, K]"""
    nuisance: Array
    """[rows, P] with the intercept."""
    contrast: tuple[str, ...]
    """What each tested column's coefficient is, such as ``diagnosis: AD − CN``."""
    variable: str
    """The first column that the tested term names."""
    unit: float
    """One SD of a tested number, and 1 for a difference between groups."""
    sites: NDArray[np.int64]
    """[rows] each one's site where that is a nuisance term, and otherwise 0."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, people: People, formula: str, test: str | None, control: Any = None) -> "ModelMatrix":
        """``test`` is a term, by default the first, or one level of it: ``diagnosis[AD]``."""
        columns = set(map(str, table_of(people)))
        terms = parse(formula, columns)
        term, level = _tested_term(terms, test, columns)
        factors = pd.DataFrame({text: _factor(people, text).to_numpy() for text in dict.fromkeys(sum(terms, ()))})
        factors = factors.astype({text: object for text in factors if factors[text].dtype != float})
        rows = np.flatnonzero(factors.notna().all(axis=1))
        lacking = some(factors.columns[factors.isna().any()], 5)
        if not len(rows):
            raise InputError(f"Nobody has all that the formula needs: look at {lacking or 'the table'}.")
        left_out = len(factors) - len(rows)
        notes = [f"{left_out:,} of {len(factors):,} scans are left out, for lack of {lacking}."] * bool(left_out)
        factors = factors.iloc[rows]
        levels = {text: _levels(factors[text], control if text in term else None) for text in factors}
        blocks = {each: _columns(each, terms, factors, levels) for each in terms}
        tested = blocks.pop(term)
        if level is not None:
            chosen = match_label(level, [name for _, name, _ in tested] or [""])
            blocks[term], tested = ([each for each in tested if (each[1] == chosen) == keep] for keep in (False, True))
        if not tested:
            raise InputError(f"{':'.join(term)} is the same for all {len(rows):,} scans, so there is nothing to test.")
        if wider := next((each for each in terms if set(each) > set(term)), None):
            notes.append(
                f"Beside {':'.join(wider)}, the test of {':'.join(term)} holds where the other factor is 0 or at its "
                "first level. Use center(…) to test it at a number's mean."
            )
        nuisance = [np.ones(len(rows)), *(values for block in blocks.values() for _, _, values in block)]
        site = next((t[0] for t in terms if len(t) == 1 and t[0] not in term and _is_site(t[0], levels)), None)
        is_number = any(not levels[text] for text in term) and len(np.unique(tested[0][2])) > 2
        return cls(
            rows,
            np.column_stack([values for _, _, values in tested]),
            np.column_stack(nuisance),
            tuple(name for name, _, _ in tested),
            next((word for word in (term[0], *re.findall(r"\w+", term[0])) if find_column(columns, word)), term[0]),
            float(tested[0][2].std(ddof=1)) if is_number else 1.0,
            pd.factorize(factors[site])[0] if site else np.zeros(len(rows), int),
            tuple(notes),
        )


def parse(formula: str, columns: set[str]) -> list[Term]:
    """The terms of a formula's right side, each once. The intercept is implied."""
    if not isinstance(formula, str) or len(formula) > _LONGEST:
        raise InputError(f"A formula is text of up to {_LONGEST:,} characters, such as 'diagnosis + age'.")
    right = _split(formula, "~")[-1]
    terms = {frozenset(term): term for term in reversed(_expand(right, columns)) if term}
    if not terms:
        raise InputError(f"The formula {formula!r} has nothing to test. {_GRAMMAR}")
    return list(terms.values())[::-1]


def _expand(text: str, columns: set[str], depth: int = 0) -> list[Term]:
    text = text.strip()
    if text in columns:
        return [(text,)]
    if depth > 20 or "**" in _outside(text) or text == "0" or not text:
        raise InputError(f"Can't read {text!r} in the formula. {_GRAMMAR} It always has an intercept.")
    for symbol in "+*:":
        if len(parts := _split(text, symbol)) > 1:
            expanded = [_expand(part, columns, depth + 1) for part in parts]
            return reduce({"+": operator.add, "*": _crossed, ":": _products}[symbol], expanded)
    if text[0] == "(" and text[-1] == ")" and _outside(text).strip() == "":
        return _expand(text[1:-1], columns, depth + 1)
    return [()] if text == "1" else [(text,)]


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > _MOST_TERMS:
        raise InputError(f"The formula has more than {_MOST_TERMS} terms. Use fewer interactions.")
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return [*left, *right, *_products(left, right)]


def _outside(text: str) -> str:
    """``text`` with a space for each character in quotes or brackets."""
    text = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", lambda found: "_" * len(found[0]), text)
    depth = np.cumsum([(each in "([") - (each in ")]") for each in text])
    return "".join(" " if inside or each in ")]" else each for each, inside in zip(text, depth, strict=True))


def _split(text: str, symbol: str) -> list[str]:
    cuts = [-1, *(place for place, each in enumerate(_outside(text)) if each == symbol), len(text)]
    return [text[start + 1 : end] for start, end in itertools.pairwise(cuts)]


def _tested_term(terms: list[Term], test: str | None, columns: set[str]) -> tuple[Term, str | None]:
    if test is None:
        return terms[0], None
    single = None if test in columns else re.fullmatch(r"(.+)\[(?:T\.)?(.+)\]", test.strip())
    wanted = [set(map(_bare, each)) for each in parse(single[1] if single else test, columns)]
    for term in terms:
        if [set(map(_bare, term))] == wanted:
            return term, single[2] if single else None
    raise InputError(f"test must be one of the formula's terms, {some(map(':'.join, terms), 12)}; got {test!r}.")


def _bare(factor: str) -> str:
    """One spelling for a factor: age, `Age` and C(age) are the same."""
    text = re.sub(r"[\s`'\"]", "", factor).casefold()
    return found[1] if (found := re.fullmatch(r"[ciq]\((.*)\)", text)) else text


def _factor(people: People, text: str) -> pd.Series:
    """[rows] floats for a number, and text for a category."""
    table = table_of(people)
    if text in table or text.isidentifier():
        return _column(people, text)
    if quoted := re.fullmatch(r"`([^`]*)`|Q\(\s*(['\"])([^'\"]*)\2\s*\)", text):
        return _column(people, quoted[1] or quoted[3] or "")
    call = re.fullmatch(r"([CI])\((.*)\)", text) if _outside(text).strip() in ("C", "I") else None
    if call and call[1] == "C":
        return _factor(people, call[2].strip()).map(label, na_action="ignore").astype(object)
    if not call and "-" in _outside(text) and not re.search("[<>=]", text):
        raise InputError(f"Can't read {text!r} in the formula. {_GRAMMAR} It always has an intercept.")
    values = evaluate(call[2] if call else text, table).reset_index(drop=True)
    return values.astype(float if pd.api.types.is_numeric_dtype(values) else object)


def _column(people: People, name: str) -> pd.Series:
    covariate = Covariate.learn(people, name)
    given = covariate.column(people).reset_index(drop=True)
    if covariate.role == "sex" and pd.api.types.is_numeric_dtype(given):
        return given.map(label, na_action="ignore").astype(object)
    return covariate.values(people).reset_index(drop=True).astype(object if covariate.levels else float)


def _is_site(text: str, levels: dict[str, list[str]]) -> bool:
    return bool(levels[text]) and Covariate(_bare(text)).role == "site"


def _levels(values: pd.Series, control: Any) -> list[str]:
    """A category's levels, with the one that the others are compared with first: the controls, if they are known."""
    if values.dtype == float:
        return []
    found = pd.Series(values.unique())
    numbers = pd.to_numeric(found, errors="coerce")
    ordered = list(found[(numbers if numbers.notna().all() else found).argsort()])
    first = find_control(ordered, None if control is None else label(control))
    return sorted(ordered, key=lambda level: level != first)


def _columns(
    term: Term, terms: list[Term], factors: pd.DataFrame, levels: dict[str, list[str]]
) -> list[tuple[str, str, Array]]:
    """Each column's description, level and values. A category has no column for its first level if that is implied."""

    def coded(text: str) -> Iterator[tuple[str, str, Array]]:
        rest, values = set(term) - {text}, factors[text].to_numpy()
        if not levels[text]:
            yield text.strip("`"), "", values.astype(float)
            return
        implied = not rest or rest in map(set, terms)
        for level in levels[text][implied:]:
            yield (
                f"{text.strip('`')}: {level}" + f" − {levels[text][0]}" * implied,
                level,
                (values == level).astype(float),
            )

    if np.prod([len(levels[text]) or 1 for text in term], dtype=float) > _MOST_COLUMNS:
        raise InputError(f"{':'.join(term)} has more than {_MOST_COLUMNS:,} levels. Leave it out of the formula.")
    products = (zip(*parts, strict=True) for parts in itertools.product(*map(coded, term)))
    return [(" × ".join(names), ":".join(filter(None, own)), np.prod(values, 0)) for names, own, values in products]
