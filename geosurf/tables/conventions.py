"""Sex and head size in one coding, whichever study's conventions a table follows."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import simplified
from geosurf.tables.faults import refuse_cells

_SEXES = {
    "F": r"f|w|(.*_)?(females?|wom[ae]n|girls?|feminine)(_.*)?",
    "M": r"m|(.*_)?(males?|m[ae]n|boys?|masculine)(_.*)?",
    "": r"o|u|x|d|(.*_)?(other|unknown|intersex|diverse|non_?binary|not)(_.*)?",
}
_SEX_NUMBERS = ("0", "1", "2")
_NO_SEX_NUMBERS = ("3", "4", "9", "99", "999")


class SexCodingError(InputError):
    """A fault of a whole table, in which even a code that both sides have may mean the other sex."""


def sex_codes(values: pd.Series) -> pd.Series:
    """``M``, ``F`` or NaN, from words or letters, and from the 1 and 2 of ADNI's ``PTGENDER``.

    Other numbers stay ``"0"``, ``"1"`` and ``"2"``: studies differ in which is male, and the table does not say.
    """
    codes: dict[object, str] = {}
    for value in values.dropna().unique():
        word = simplified(value).removesuffix("_0")
        if word in _SEX_NUMBERS + _NO_SEX_NUMBERS:
            codes[value] = word if word in _SEX_NUMBERS and not str(value).startswith("-") else ""
        elif (code := next((code for code, words in _SEXES.items() if re.fullmatch(words, word)), None)) is not None:
            codes[value] = code
    refuse_cells(values, values.notna() & ~values.isin(codes), "which is no code for sex. Use M and F.")
    coded = values.astype(object).map({value: code for value, code in codes.items() if code}).astype(object)
    return _usual_reading(coded) if simplified(values.name) == "ptgender" else coded


def sex_like(values: pd.Series, levels: Collection[str], *, guess: bool = False) -> pd.Series:
    """:func:`sex_codes` for use with something that was fitted on ``levels``, or an error if they are coded otherwise.

    With ``guess``, 1 is male, and 2 or else 0 is female, which is how everything of format 1 was fitted.
    """
    codes = _usual_reading(sex_codes(values)) if guess else sex_codes(values)
    given, fitted = set(codes.dropna()), {str(level).upper() for level in levels}
    if (new := given - fitted) and (new | fitted) & set(_SEX_NUMBERS):
        raise SexCodingError(
            f"sex is coded as {' and '.join(sorted(given))} here, but as {' and '.join(sorted(fitted))} in the data "
            "that was fitted, and nothing says which number is male. Code both alike: give the numbers' Levels in a "
            "BIDS sidecar (participants.json beside participants.tsv), or say it with "
            "--column \"sex='M' if sex == 1 else 'F'\" (columns=)."
        )
    return codes


def head_size(values: pd.Series) -> pd.Series:
    """Intracranial volume in mm³, from mm³, cm³ (OASIS) or litres. 0 is missing."""
    sizes = numeric(values).where(lambda size: size > 0)
    # Heads lie between 0.1 and 10 litres, so the three units can't be confused.
    return sizes * np.select([sizes < 10, sizes < 10_000], [1e6, 1e3], 1.0)


def numeric(values: pd.Series) -> pd.Series:
    """The column as floats, or an error that shows what is no number."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    refuse_cells(values, numbers.isna() & values.notna(), "which is not a number. Correct or empty it.")
    return numbers


def _usual_reading(codes: pd.Series) -> pd.Series:
    reading = {"M": "M", "F": "F", "1": "M", "2" if (codes == "2").any() else "0": "F"}
    return codes.map(reading).astype(object)
