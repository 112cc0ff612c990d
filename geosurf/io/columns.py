"""Finding a column by its name, or by the part that it plays in BIDS, ADNI and OASIS tables."""

import re
from collections.abc import Iterable
from typing import Any

from geosurf.errors import InputError

_DATES = r"exam_?date scan_?date visit_?date visdate acq_time acq_date date"
# aparcstats2table heads its first column with the side, the atlas and the measure.
_PARCELLATION = re.compile(r"[lr]h\.\S+\.(area|volume|thickness|thicknessstd|meancurv|gauscurv|foldind|curvind)", re.I)
# Best first: a visit's own age or diagnosis comes before the baseline's, and a person's id before a scan's.
ROLES = {
    "id": r"participant_?id subject_?id ptid patient_?id person_?id subj_?id sub_?id fsid_base subject participant id "
    r"rid eid subj id_?\d fsid [lr]h_aparc\w* measure_volume",
    "visit": r"visit session_?id session viscode2 viscode visit_?id visit_?code timepoint",
    "time": r"months months_since_baseline months_from_baseline month_bl month time_months years_bl "
    r"years_since_baseline years_from_baseline days_since_baseline days_from_baseline mr_?delay days "
    r"(time_(in_)?)?(years|yrs) (time_(in_)?)?weeks time_(in_)?days " + _DATES,
    "date": _DATES,
    "age": r"age_at_scan age_at_visit age_in_yrs age age_years age_in_years age_y age_yrs age_bl",
    "sex": r"sex gender ptgender m_f sex_m_f",
    "site": r"site site_?id site_?name centre center",
    "diagnosis": r"diagnosis dx dx_bl dx_group research_group group",
    "etiv": r"e_?tiv etiv_[cm]m3 estimated_?total_?intra_?cranial_?vol(ume)? "
    r"(fs_)?int(ra|er)_?cranial_?vol(ume)? icv tiv icv_bl",
    "field_strength": r"field_?strength fldstreng magnetic_?field_?strength tesla",
    "mmse": r"mmse mmscore mmse_total mmse_score",
    "cdr": r"cdr cdglobal cdr_?global global_cdr",
}


def simplified(name: object) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def find_column(table: Iterable[Any], role_or_name: str) -> str | None:
    """Find a column by its name in any letter case, or by its role under the usual names of BIDS, ADNI, OASIS and HCP.

    Parameters
    ----------
    table
        A DataFrame, or its columns' names.
    role_or_name
        The roles include id, visit, time, date, age, sex, site, diagnosis, etiv, field_strength, mmse and cdr.

    Returns
    -------
    str or None
        The column's own name, if there is one.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.find_column(["PTID", "AGE", "PTGENDER"], "sex")
    'PTGENDER'
    """
    names = list(table)
    return role_or_name if role_or_name in names else find_role(names, role_or_name)


def find_role(table: Iterable[Any], role_or_name: str) -> str | None:
    """:func:`find_column` where nobody chose the name: ``Subject`` comes before ``id``, as it does before ``ID``."""
    names: list[str] = list(table)
    wanted = simplified(role_or_name)
    simple = [simplified(name) for name in names]
    for pattern in ROLES[role_or_name].split() if role_or_name in ROLES else [re.escape(wanted)]:
        for name, candidate in zip(names, simple, strict=True):
            if re.fullmatch(pattern, candidate):
                return name
    if role_or_name == "id" and len(names) > 1 and _PARCELLATION.fullmatch(str(names[0])):
        return names[0]
    return next((name for name, candidate in zip(names, simple, strict=True) if candidate == wanted), None)


def first_column(table: Iterable[Any], roles_or_names: Iterable[str]) -> str | None:
    """:func:`find_column` for the first of several that the table has."""
    return next(filter(None, (find_column(table, wanted) for wanted in roles_or_names)), None)


def require_column(table: Iterable[Any], role_or_name: str, where: object = "The table") -> str:
    """:func:`find_column`, with an error that lists the columns where there is none.

    Parameters
    ----------
    table, role_or_name
        As for :func:`find_column`.
    where
        What the error calls the table, such as its file.

    Returns
    -------
    str
        The column's own name.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.require_column(["ID", "M/F"], "sex", where="oasis.csv")
    'M/F'
    """
    names = list(table)
    if (found := find_column(names, role_or_name)) is None:
        shown = ", ".join(map(str, names[:40])) + (", …" if len(names) > 40 else "")
        hint = " Name the one that identifies people with --id (id=)." if role_or_name == "id" else ""
        raise InputError(f"{where} has no column {role_or_name!r}. It has: {shown}.{hint}")
    return found


def is_adni(table: Iterable[Any]) -> bool:
    """Whether a table has ADNI's id columns, and so its codes."""
    return first_column(table, ["RID", "PTID"]) is not None


def is_identifier(name: str) -> bool:
    """Whether a column's name says that it identifies something, so that 007 is not 7."""
    return find_column([name], "id") is not None or simplified(name).endswith("_id")
