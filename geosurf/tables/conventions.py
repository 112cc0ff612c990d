"""Sex, time, age and head size in one coding, whichever study's conventions a table follows."""

import re

import numpy as np
import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import find_column, is_adni, require_column, simplified
from geosurf.tables.faults import refuse_cells

_DAYS_PER_MONTH = 365.25 / 12
_SEXES = {
    **dict.fromkeys(["m", "male", "man", "1"], "M"),
    **dict.fromkeys(["f", "female", "woman", "w", "2"], "F"),
    **dict.fromkeys(["o", "other", "u", "unknown", "x", "d"]),
}
_BASELINE_CODES = ("bl", "sc", "scmri", "baseline", "screening")
_MONTHS_PER_UNIT = {"m": 1.0, "y": 12.0, "d": 1 / _DAYS_PER_MONTH}


def sex_codes(values: pd.Series) -> pd.Series:
    """``M``, ``F`` or NaN, from words, letters or numbers.

    1 is male and 2 female, as in ADNI and ISO 5218. Beside 0, 1 is male too, as in the UK Biobank.
    """
    words = values.dropna().map(lambda value: simplified(value).removesuffix("_0"))
    codes = _SEXES | {"0": None if (words == "2").any() else "F"}
    unknown = values.dropna()[~words.isin(codes).to_numpy()]
    refuse_cells(values, values.isin(unknown), "which is no code for sex. Use M and F.")
    known = {value: codes[word] for value, word in zip(values.dropna(), words, strict=True) if codes[word]}
    return values.astype(object).map(known).astype(object)


def head_size(values: pd.Series) -> pd.Series:
    """Intracranial volume in mm³, from mm³, cm³ (OASIS) or litres. 0 is missing."""
    sizes = numeric(values).where(lambda size: size > 0)
    # Heads lie between 0.1 and 10 litres, so the three units can't be confused.
    return sizes * np.select([sizes < 10, sizes < 10_000], [1e6, 1e3], 1.0)


def months_since_baseline(table: pd.DataFrame, id: str | None = None, time: str | None = None) -> pd.Series:
    """Each row's months since its person's baseline.

    ``time`` is a column of months, of days or years (if its name says so), of dates, or of visit codes such as bl, m06
    and ses-M12. By default it is found by its name. With dates, the baseline is the person's first one in ``table``.
    """
    name = require_column(table, time) if time else find_column(table, "time") or find_column(table, "visit")
    if name is None:
        raise InputError("The table has no column of times. Add one named months, days or date.")
    values, simple = table[name], simplified(name)
    is_date = "date" in simple or pd.api.types.is_datetime64_any_dtype(values)
    if pd.api.types.is_numeric_dtype(values) and not is_date:
        if name == find_column(table, "visit") and time is None:
            raise InputError(f"{name!r} numbers the visits but gives no times. Add a column months, days or date.")
        unit = "d" if re.search("day|delay", simple) else "y" if "year" in simple else "m"
        return (values * _MONTHS_PER_UNIT[unit]).astype(float).rename("months")
    codes = {value: _code_months(str(value)) for value in values.dropna().unique()}
    if not is_date and any(months is not None for months in codes.values()):
        return values.map(codes).astype(float).rename("months")  # unscheduled visits (uns1) have no time
    dates = _dates(values)
    first = dates.groupby(table[require_column(table, id or "id")]).transform("min")
    return ((dates - first) / pd.Timedelta(days=_DAYS_PER_MONTH)).rename("months")


def age_at_visits(table: pd.DataFrame, id: str, age: str, months: pd.Series) -> pd.Series | None:
    """Each row's age, if the column ``age`` holds the age at baseline; or else None.

    It does if nobody's changes, although over a year passes for someone or its name says so, as ADNI's ``AGE`` does.
    """
    ages = numeric(table[age])
    people = pd.DataFrame({"age": ages, "months": months}).dropna().groupby(table[id])
    spans = people.max() - people.min()
    is_named = simplified(age) == "age_bl" or (age == "AGE" and is_adni(table))
    if (spans.age > 0).any() or not (is_named or (spans.months > 12).any()):
        return None
    return ages + months.fillna(0) / 12


def numeric(values: pd.Series) -> pd.Series:
    """The column as floats, or an error that shows what is no number."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    refuse_cells(values, numbers.isna() & values.notna(), "which is not a number. Correct or empty it.")
    return numbers


def _code_months(code: str) -> float | None:
    code = code.lower().removeprefix("ses-")
    if code in _BASELINE_CODES:
        return 0.0
    coded = re.fullmatch(r"(m|month|y|year|d|day)[ _]?(\d+)", code)
    return int(coded[2]) * _MONTHS_PER_UNIT[coded[1][0]] if coded else None


def _dates(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        if values.dropna().between(1, 100_000).all():
            return pd.to_datetime(values, unit="D", origin="1899-12-30", utc=True)  # a spreadsheet's day numbers
        values = values.astype("Int64")
    text = values.astype("string")
    parts = text.str.extract(r"^(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
    first, second = pd.to_numeric(parts[0]), pd.to_numeric(parts[2])
    day_first, month_first = bool((first > 12).any() or (parts[1] == ".").any()), bool((second > 12).any())
    if day_first == month_first:
        unclear = (first != second).fillna(False) & parts[0].notna()
        refuse_cells(text, unclear, "which may have the day or the month first. Write dates as 2024-01-31.")
    dates = pd.to_datetime(text.where(parts[0].isna()), format="mixed", errors="coerce", utc=True).fillna(
        pd.to_datetime(text.where(parts[0].notna()), format="mixed", errors="coerce", utc=True, dayfirst=day_first)
    )
    cause = "which is no date, visit code (bl, m06) or number of months. Add a column named months, days or date."
    refuse_cells(text, dates.isna() & text.notna(), cause)
    return dates
