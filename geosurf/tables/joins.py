"""Tables joined by id, never by position, and refused where they disagree."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.errors import InputError, some
from geosurf.io.columns import find_column, simplified
from geosurf.io.ids import match_key
from geosurf.tables.conventions import head_size, sex_codes
from geosurf.tables.faults import naming_rows
from geosurf.tables.people import People, as_text

_FILE_NAME = re.compile(r".+\.(nii|nii\.gz|mg[hz]|gii|nrrd|mnc|mh[ad]|img|hdr|stats|csv|txt|xml|mat)", re.IGNORECASE)
_TOLERANCE = 1e-3  # numbers that were rounded differently still agree


def matching_rows(scans: People, other: People) -> list[int]:
    """The row of ``other`` for each scan, or −1."""
    if other.id != scans.id and (shared := find_column(scans.table, other.id)):  # as ADNI's RID beside its PTID
        scans = replace(scans, table=scans.table.assign(**{shared: as_text(scans.table[shared]).fillna("")}), id=shared)
    by_visit = bool(scans.visit and other.visit)
    keyed = [other.keys] if by_visit else [other.person_keys, *other.spellings(only_ids=True)[1:-1]]
    candidates = [
        pair
        for theirs in keyed
        for ours in ([scans.keys] if by_visit else scans.spellings())
        for pair in ((ours, _named_after(theirs, ours)), (_named_after(ours, theirs), theirs))
    ]
    # Of those that match as many rows, a scan's id is longer than its person's, and safer.
    ours, theirs = max(candidates, key=lambda pair: (len(shared := set(pair[0]) & set(pair[1])), len("".join(shared))))
    distinct = (
        np.flatnonzero(~other.table.duplicated()).tolist() if len(set(theirs)) < len(theirs) else range(len(theirs))
    )
    rows, counts = {theirs[row]: row for row in distinct}, Counter(theirs[row] for row in distinct)
    if not any(key in rows for key in ours):
        raise InputError(
            f"No row of {other.name} matches one of {scans.name}: the first are {other.labels[0]} and "
            f"{scans.labels[0]}. Ids are text, so 007 is not 7."
        )
    if repeated := [label for label, key in zip(scans.labels, ours, strict=True) if counts[key] > 1]:
        raise InputError(
            f"{other.name} has several different rows for {some(repeated, 5)}. Keep one each or, if they are visits, "
            "give both tables a visit column, or that table with --visits (--follow-up)."
        )
    return [rows.get(key, -1) for key in ours]


def is_file_name(text: str) -> bool:
    return _FILE_NAME.fullmatch(text) is not None


def _named_after(names: list[str], ids: list[str]) -> list[str]:
    """``names``, with those that are a file's or a folder's as the longest of ``ids`` that they begin with, if any.

    aparcstats2table copies the subject as it was typed, which may be a path, and ANTs' tables name the image.
    """
    known = set(ids)

    def owner(name: str) -> str:
        if name in known or not ("/" in name or is_file_name(name)):
            return name
        *folders, last = map(match_key, name.split("/"))
        if not is_file_name(last):
            return last if last in known else name
        beginnings = [last[: mark.start()] for mark in re.finditer(r"[_.]", last)]
        return next((each for each in [*beginnings[::-1], *folders[::-1]] if each in known), name)

    return list(map(owner, names))


def merged(
    ours: pd.DataFrame, theirs: pd.DataFrame, labels: Sequence[str], sources: str, problems: list[str]
) -> pd.DataFrame:
    """Two tables of the same rows as one. Where they share a column, either fills the other's gaps."""
    if ours.columns.empty or theirs.columns.empty:
        return (theirs if ours.columns.empty else ours).set_axis(ours.index)
    columns = dict(ours.items())
    simple = {simplified(name): name for name in ours}
    sexes = find_column(ours, "sex"), find_column(theirs, "sex")
    for name, values in theirs.items():
        shared = sexes[0] if name == sexes[1] else simple.get(simplified(name))
        if shared is None:
            columns[name] = values
            continue
        with naming_rows(sources, labels):
            if name == sexes[1]:
                columns[shared], values = _in_one_coding(ours[shared], values)
            agree = _agree(columns[shared], values, is_sex=name == sexes[1])
        if rows := np.flatnonzero(~agree).tolist():
            pairs = zip(rows, as_text(ours[shared].iloc[rows]), as_text(theirs[name].iloc[rows]), strict=True)
            people = [f"{labels[row]} ({first} and {second})" for row, first, second in pairs]
            problems.append(
                f"{sources} disagree about {shared} for {some(people, 5)}. Correct it, or rename one column."
            )
        if (own := columns[shared]).isna().any():
            columns[shared] = own.where(own.notna(), _spelled_like(values, own))
    return pd.DataFrame(columns, index=ours.index)


def take_rows(table: pd.DataFrame, rows: Sequence[int]) -> pd.DataFrame:
    """Those ``rows`` of a table, with an empty one for −1."""
    return table.reindex(rows).reset_index(drop=True)


def column_in_order(name: str, values: Any, ids: NDArray[np.str_]) -> Any:
    """The new column ``name`` in the order of ``ids``. Values that can't be matched for certain are refused."""
    if isinstance(values, Mapping):
        values = pd.Series(values).rename(index=str)
    if isinstance(values, pd.Series) and (values.index.name or not values.index.equals(pd.RangeIndex(len(ids)))):
        labelled = values.index.name or not pd.api.types.is_integer_dtype(values.index)
        values = values.rename(index=str)
        if not labelled or values.index.has_duplicates or not values.index.isin(ids).any():
            raise InputError(
                f"The index of {name} is neither the cohort's rows in order nor its ids, such as {ids[0]}, each once. "
                "Pass a dict by id, or a plain array with a value for each scan."
            )
        return values.reindex(ids).to_numpy()
    if np.ndim(values) and np.shape(values) != (len(ids),):
        raise InputError(
            f"{name} needs a value for each of the {len(ids):,} scans; got shape {list(np.shape(values))}."
        )
    return values


def _in_one_coding(ours: pd.Series, theirs: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Where only one of two columns of sex is words, the other's numbers mean what they mostly stand beside."""
    codes = [sex_codes(ours), sex_codes(theirs)]
    worded = [bool(each.dropna().isin(["M", "F"]).all()) for each in codes]
    if worded[0] == worded[1] or not (codes[0].notna() & codes[1].notna()).any():
        return ours, theirs
    words, numbers = codes if worded[0] else codes[::-1]
    meaning: dict[str, str] = {}
    for number, word in pd.DataFrame({"number": numbers, "word": words}).value_counts().index:
        meaning.setdefault(number, word if word not in meaning.values() else "F" if word == "M" else "M")
    decoded = numbers.map(meaning).astype(object)
    return (ours, decoded.rename(theirs.name)) if worded[0] else (decoded.rename(ours.name), theirs)


def _agree(ours: pd.Series, theirs: pd.Series, *, is_sex: bool) -> pd.Series:
    if is_sex:
        ours, theirs = sex_codes(ours), sex_codes(theirs)
    elif find_column([ours.name], "etiv"):
        ours, theirs = head_size(ours), head_size(theirs)
    if pd.api.types.is_numeric_dtype(ours) and pd.api.types.is_numeric_dtype(theirs):
        same = np.isclose(ours.astype(float), theirs.astype(float), rtol=_TOLERANCE, atol=0)
    else:
        same = _folded(ours) == _folded(theirs)
    return same | ours.isna() | theirs.isna()


def _folded(values: pd.Series) -> pd.Series:
    return as_text(values).map(match_key, na_action="ignore")


def _spelled_like(values: pd.Series, model: pd.Series) -> pd.Series:
    """Labels in the spelling that ``model`` has for them, so that filling its gaps makes no new class."""
    if pd.api.types.is_numeric_dtype(values):
        return values
    spellings = dict(zip(_folded(model.dropna()), model.dropna(), strict=True))
    return _folded(values).map(lambda key: spellings.get(key)).where(lambda known: known.notna(), values)
