"""Who is who by a table alone: ids that hold the visit, further columns of ids, and families."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.io.columns import find_role, require_column, simplified
from geosurf.io.ids import match_key, persons_behind

Codes = NDArray[np.int64]

MOST_SCANS_OF_A_PERSON = 50
_VISIT = re.compile(
    r"[-_. ](bl|base(line)?|sc(reening)?|init|fu\d*|follow[-_]?up\d*|pre|post|re(test|scan)\d*|test|\d+(y|yrs?|m|mos?)"
    r"|(ses(sion)?|run|scan|visit|vis|wave|tp|time(point)?|months?|years?|weeks?|day|mri?)[-_]?\d+"
    r"|(19|20)\d\d-?[01]\d-?[0-3]\d)$"
)
_PERHAPS_VISIT = re.compile(r"[-_. ]([dmtvwy]\d+|i\d{5,})$")
"""Such as m12, which may as well be the twelfth man of a site."""
_COUNTER = re.compile(r"[-_. ](0?\d|[a-d])$")
_PERSON_COLUMNS = re.compile(
    r"fsid_base|base(_id)?|patient|person|individual(_id)?|iid|guid|subjectkey|src_subject_id"
    r"|(subject|subj|participant|patient)_?(code|label|name|no|nr|num|number)"
)
_FAMILY_IDS = re.compile(
    r"(rel_)?(family|fam|pedigree|ped|household|sibship|mother|father|twin|pair|twin_?pair)_?(id|no|nr|number)(_\w+)?|fid"
)
_FAMILY_WORDS = ("family", "fam", "pedigree", "household", "sibship", "twin_pair", "twinpair", "pair")
_NO_VALUE = ("", "0", "-1", "-9", "999", "na", "n/a", "nan", "none", "no", "unknown", "unrelated", "singleton", "-")


@dataclass(frozen=True, eq=False)
class Identity:
    """Which rows belong together, and why."""

    persons: Codes
    """[rows] a number for each person."""
    groups: Codes
    """[rows] a number for each set of people that no split may part, such as a family."""
    reasons: tuple[str, ...] = ()
    """A sentence for each thing that joined rows with different ids. They name nobody."""

    def joined(self, codes: Codes, reason: str, *, same_person: bool) -> "Identity":
        """With the rows that share one of ``codes`` [rows] together too. ``reason`` is kept if that changes a group."""
        if np.bincount(codes[codes >= 0]).max(initial=0) < 2:
            return self
        groups = connect(self.groups, codes)
        persons = connect(self.persons, codes) if same_person else self.persons
        moved = np.bincount(groups)[groups] > np.bincount(self.groups)[self.groups]
        count = len(set(groups[moved]))
        said = [f"{reason}: {moved.sum():,} scans stay together in every split, as {count:,} group{'s' * (count > 1)}."]
        return Identity(persons, groups, (*self.reasons, *said * bool(moved.any())))


def from_table(table: pd.DataFrame, id: str) -> Identity:
    """The people and families of a table's rows, by the column ``id`` and by any other column that names them."""
    codes, visited, numbered = _read_ids(tuple(table[id].astype(str).tolist()))
    identity = Identity(codes.copy(), codes.copy())
    identity = identity.joined(visited, f"{id} holds the visit as well as the person", same_person=True)
    for name in person_columns(table, id):
        reason = f"{name} shows scans of one person under different {id}"
        identity = identity.joined(pd.factorize(identifiers(table[name]))[0], reason, same_person=True)
    for name in family_columns(table, id):
        identity = identity.joined(
            pd.factorize(identifiers(table[name]))[0], f"{name} shows relatives", same_person=False
        )
    return identity.joined(numbered, f"{id} seems to number each person's scans", same_person=False)


def person_names(ids: Iterable[Any]) -> pd.Series:
    """Each id's person, in one spelling: sub-A1_ses-2, A1_m12 and a1_2.long.a1 are all a1."""
    given = pd.Series(list(ids), dtype=object).map(str)
    names = persons_behind(given).map(match_key)
    return _without(_PERHAPS_VISIT, _without(_VISIT, names, usual=8))


def person_columns(table: pd.DataFrame, id: str) -> list[str]:
    """The columns besides ``id`` that identify people, such as ``Subject`` beside a scan's id."""
    named = [name for name in table if _names_people(name)]
    return [name for name in named if name != id and _identifies(table[name]) and _of_one_sex(table, name)]


def family_columns(table: pd.DataFrame, id: str) -> list[str]:
    """The columns that identify families. One that is merely called ``family`` may say yes or no instead."""
    return [
        name
        for name in table
        if name != id
        and (
            _FAMILY_IDS.fullmatch(simplified(name)) or (simplified(name) in _FAMILY_WORDS and _identifies(table[name]))
        )
    ]


def with_family(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """``table``, in which ``column`` counts as a column of families whatever its name."""
    name = require_column(table, column, "The table")
    return table if _FAMILY_IDS.fullmatch(simplified(name)) else table.assign(**{f"family_id ({name})": table[name]})


def keys_in(table: pd.DataFrame, columns: Sequence[str]) -> list[list[str]]:
    """Each row's values in ``columns``, in one spelling, by which another table's rows can be matched."""
    values = [identifiers(table[name]).map(match_key, na_action="ignore") for name in columns]
    return [[each for each in row if pd.notna(each)] for row in zip(*values, strict=True)] or [[]] * len(table)


def find_people(ids: Iterable[Any], known: Iterable[Any]) -> Codes:
    """[ids] each one's position in ``known``, or −1. Without an exact match, sub-A1_ses-2 is the person a1."""
    wanted, listed = ([str(each) for each in some] for some in (ids, known))
    exact = _positions(wanted, listed)
    if (exact >= 0).all() or not listed:
        return exact
    names = person_names(wanted + listed).tolist()
    return np.where(exact >= 0, exact, _positions(names[: len(wanted)], names[len(wanted) :]))


def rows_by_key(keys: pd.DataFrame, known: pd.DataFrame) -> Codes:
    """[keys] the row of ``known`` with the same id and visit, or −1. A key that stands twice there matches neither."""
    if keys.shape[1] != known.shape[1]:
        return np.full(len(keys), -1)
    wanted, listed = (pd.MultiIndex.from_frame(each.astype(str)) for each in (keys, known))
    single = np.flatnonzero(~listed.duplicated(keep=False))
    return np.append(single, -1)[listed[single].get_indexer(wanted)]


def connect(codes: Codes, others: Codes) -> Codes:
    """[rows] one number for rows that share a number in either, in the order of ``codes``. −1 in ``others`` is none."""
    rows, count = np.flatnonzero(others >= 0), codes.max(initial=-1) + 1
    joined = linked(count + others.max(initial=-1) + 1, codes[rows], count + others[rows])
    return np.unique(joined[codes], return_inverse=True)[1]


def linked(count: int, first: Codes, second: Codes) -> Codes:
    """[count] one number for the items that the pairs ``first``, ``second`` link, directly or through others."""
    if not len(first):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


@lru_cache(maxsize=8)
def _read_ids(ids: tuple[str, ...]) -> tuple[Codes, Codes, Codes]:
    """Numbers for each id, for those that differ by a visit, and for those that differ by a counter.

    Every split of a fit asks again.
    """
    stems, plain = person_names(ids), pd.Series([match_key(each) for each in ids], dtype=object)
    codes = np.unique(np.array(ids, dtype=str), return_inverse=True)[1]
    return codes, _by_stem(stems, plain), _by_stem(_without(_COUNTER, stems, most=6), stems)


@lru_cache(maxsize=4096)
def _names_people(column: str) -> bool:
    return bool(find_role([column], "id") or _PERSON_COLUMNS.fullmatch(simplified(column)))


def _positions(wanted: Sequence[str], listed: Sequence[str]) -> Codes:
    position = dict(zip(listed, range(len(listed)), strict=True))
    return np.array([position.get(each, -1) for each in wanted], dtype=np.int64)


def _by_stem(stems: pd.Series, names: pd.Series) -> Codes:
    """Only a stem that an ending was taken from joins rows: A1 and a1 are two people where one table has both."""
    return pd.factorize(stems.where(stems.isin(stems[stems != names])))[0]


def _without(ending: re.Pattern[str], names: pd.Series, usual: int = 2, most: int = MOST_SCANS_OF_A_PERSON) -> Any:
    """``names`` without ``ending``, unless that leaves a site's or a class's name: one of few, shared by many.

    ``usual`` is how many ids one person may have without further evidence, and ``most`` how many at all.
    """
    stems = names.str.replace(ending, "", regex=True)
    if (stems == names).all():
        return names
    shared = names.groupby(stems).transform("nunique")
    few = stems[stems != names].nunique() <= shared.max()
    return names if few and shared.max() > usual else stems.where(shared <= most, names)


def identifiers(column: pd.Series) -> pd.Series:
    """A column as text, empty where a code such as 0 or "none" stands for having no value."""
    text = column.astype(object).map(lambda value: str(value).strip().removesuffix(".0"), na_action="ignore")
    text = text.astype(object)
    counts = text.value_counts()
    coded = counts.index.astype(str).str.casefold().isin(_NO_VALUE)
    # 0 is also the first number of many a table, where it is no more common than the others.
    largest = max(counts[~coded].to_numpy().max(initial=0), 1)
    absent = [value for value, count in counts[coded].items() if value not in ("0", "999") or count > largest + 1]
    return text.mask(text.isin(absent))


def _identifies(column: pd.Series) -> bool:
    """Whether a column has many values with few rows each, unlike one of classes."""
    counts = identifiers(column).value_counts()
    return bool(
        len(counts) and counts.max() <= MOST_SCANS_OF_A_PERSON and counts.median() <= max(2, 2 * len(counts) - 2)
    )


def _of_one_sex(table: pd.DataFrame, name: str) -> bool:
    """False for a number that each site counts anew, which joins men and women."""
    if (sex := find_role(table, "sex")) is None:
        return True
    rows = table[sex].groupby(identifiers(table[name])).agg(["size", "nunique"])
    return bool((rows["nunique"] > 1).sum() <= max(1, 0.15 * (rows["size"] > 1).sum()))
