"""When each scan and each visit was, in months since the person's baseline, and how old they were then."""

import re

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import find_column, is_adni, require_column, simplified
from geosurf.tables.conventions import numeric
from geosurf.tables.faults import naming_rows, refuse_cells
from geosurf.tables.people import People

_DAYS_PER_MONTH = 365.25 / 12
_BASELINE_CODES = ("bl", "sc", "scmri", "baseline", "screening")
_MONTHS_PER_UNIT = {"m": 1.0, "y": 12.0, "w": 7 / _DAYS_PER_MONTH, "d": 1 / _DAYS_PER_MONTH}
_ADD_TIMES = "Add a column named months, days or date."
_UNITS = {"d": "day|delay", "y": "year|yrs", "w": "week"}


def scan_months(scans: People, visits: People | None) -> pd.Series | None:
    """Each scan's time: by its own table, or else that of its visit in ``visits``. None if no column says."""
    if visits and (both := _from_shared_dates(scans, visits)):
        return both[0]
    if visits and scans.visit and visits.visit and not scans.column("time"):
        times = dict(zip(visits.keys, visit_months(scans, visits), strict=True))
        matched = pd.Series([times.get(key) for key in scans.keys], dtype=float)
        if matched.notna().all() or scans.table[scans.visit].str.isdigit().all():
            return matched.mask(matched.isna() & ~scans.table[scans.id].duplicated(keep=False), 0.0)
    return _own_months(scans) if scans.visit or scans.column("time") else None


def visit_months(scans: People, visits: People) -> pd.Series:
    """Each visit's time, from the same baseline as :func:`scan_months`."""
    return both[1] if (both := _from_shared_dates(scans, visits)) else _own_months(visits)


def are_dated(people: People | None) -> bool:
    """Whether a table's times are dates."""
    time = people and people.column("time")
    return bool(time and ("date" in simplified(time) or find_column([time], "date")))


def _from_shared_dates(scans: People, visits: People) -> tuple[pd.Series, pd.Series] | None:
    """Dates count from a person's first one, which may be in either table."""
    ours = scans.column("time") if are_dated(scans) else scans.column("date")
    if not (ours and are_dated(visits)):
        return None
    dates = pd.concat([scans.table[ours], visits.table[visits.column("time")]], ignore_index=True)
    with naming_rows(f"{scans.name} and {visits.name}", [*scans.labels, *visits.labels]):
        both = months_since_baseline(pd.DataFrame({"id": [*scans.person_keys, *visits.person_keys], "date": dates}))
    return both[: len(scans.table)], both[len(scans.table) :].reset_index(drop=True)


def _own_months(people: People) -> pd.Series:
    time = people.column("time")
    with naming_rows(people.name, people.labels):
        if not time and people.visit and people.table[people.visit].dropna().str.isdigit().all():
            raise InputError(f"{people.visit!r} numbers the visits but gives no times. {_ADD_TIMES}")
        return months_since_baseline(people.table, people.id, time or people.visit)


def months_since_baseline(table: pd.DataFrame, id: str | None = None, time: str | None = None) -> pd.Series:
    """Each row's months since its person's baseline.

    ``time`` is a column of months, of days, weeks or years (if its name says so), of dates, or of visit codes such as
    bl, m06 and ses-M12. By default it is found by its name. Dates count from the person's first one in ``table``.
    """
    name = require_column(table, time) if time else find_column(table, "time") or find_column(table, "visit")
    if name is None:
        raise InputError(f"The table has no column of times. {_ADD_TIMES}")
    values, simple = table[name], simplified(name)
    is_date = "date" in simple or pd.api.types.is_datetime64_any_dtype(values)
    if pd.api.types.is_numeric_dtype(values) and not is_date:
        if name == find_column(table, "visit") and time is None:
            raise InputError(f"{name!r} numbers the visits but gives no times. {_ADD_TIMES}")
        unit = next((unit for unit, words in _UNITS.items() if re.search(words, simple)), "m")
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
    cause = f"which is no date, visit code (bl, m06) or number of months. {_ADD_TIMES}"
    refuse_cells(text, dates.isna() & text.notna(), cause)
    return dates
