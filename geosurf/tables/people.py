"""The table of scans: who, and at which visit."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import find_column, find_role, first_column, is_adni, is_identifier, require_column, simplified
from geosurf.io.ids import match_key
from geosurf.io.missing import without_codes
from geosurf.io.tables import read_table
from geosurf.storage import PathLike

Table: TypeAlias = PathLike | pd.DataFrame

MAX_SCANS = 100_000


@dataclass(frozen=True)
class People:
    """A ``table``, the ``name`` by which messages call it, and its key columns, which hold text."""

    table: pd.DataFrame
    name: str
    id: str
    visit: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    """The columns that play a role, such as age, whatever their names."""

    def column(self, role: str) -> str | None:
        """The column that plays ``role``, if any does."""
        return self.roles.get(role) or find_role(self.table, role)

    @cached_property
    def labels(self) -> list[str]:
        """What a message calls each row."""
        ids = self.table[self.id]
        return list(ids if self.visit is None else ids + " (" + self.table[self.visit].fillna("?") + ")")

    @cached_property
    def keys(self) -> list[str]:
        """Each row's :func:`match_key`: of its person and, where there is one, its visit."""
        columns = [self.table[name].fillna("") for name in (self.id, self.visit) if name]
        return ["_".join(map(match_key, parts)) for parts in zip(*columns, strict=True)]

    @cached_property
    def person_keys(self) -> list[str]:
        return [match_key(person) for person in self.table[self.id]]

    def spellings(self, *, only_ids: bool = False) -> list[list[str]]:
        """The ways in which a folder, a stack or another table may name the rows, most specific first.

        With ``only_ids``, a column such as ``twin_id`` does not count, whose values may be other people's ids.
        """
        others = [
            [match_key(text) for text in as_text(column)]
            for name, column in self.table.items()
            if name != self.id and (find_column([name], "id") if only_ids else is_identifier(name))
            if column.is_unique and column.notna().all()
        ]
        # Plain numbers in another id column would match someone by coincidence.
        others = [keys for keys in others if not any(map(str.isdigit, keys))]
        return [self.keys, *others, self.person_keys]

    def with_visits(self, visits: Mapping[str, Sequence[str]], column: str) -> "People":
        """A row for each of a person's ``visits``, which are listed by person key."""
        listed = [list(visits.get(key, ())) or [""] for key in self.person_keys]
        table = self.table.assign(**{column: listed}).explode(column, ignore_index=True)
        return replace(self, table=table, visit=column)


def as_text(values: pd.Series) -> pd.Series:
    """Numbers as a file name would spell them, with gaps left as gaps."""
    texts = {value: re.sub(r"^(\d+)\.0$", r"\1", str(value).strip()) for value in values.dropna().unique()}
    return values.astype(object).map(texts).astype(object)


def read_people(source: Table, ids: Sequence[str], visits: Sequence[str], fallback_name: str) -> People:
    """A table keyed by the first of ``ids`` that it has, or else by a usual name, and by the first of ``visits``."""
    if isinstance(source, pd.DataFrame):
        name, table = fallback_name, _as_if_read(source, fallback_name)
    else:
        name, table = str(source), read_table(source, ids)
    key = first_column(table, ids) if ids else find_role(table, "id")
    key = key or require_column(table, ids[0] if ids else "id", name)
    if table.empty or table[key].isna().any():
        fault = "has no rows." if table.empty else f"row {table[key].isna().argmax() + 1} has no {key}. Fill it in."
        raise InputError(f"{name}: {fault}")
    # A qdec table names the person fsid-base, and the scan fsid.
    visit = first_column(table, [*visits, "fsid"] if simplified(key) == "fsid_base" else visits)
    return People(table.assign(**{each: as_text(table[each]) for each in (key, visit) if each}), name, key, visit)


def read_scans(source: Table, id: str | None, visit: str | None) -> People:
    """The user's table of participants or scans. Without ``id``, a column of people comes before one of scans."""
    people = read_people(source, [id] if id else [], [visit or "visit"], "the table")
    table = people.table
    if visit:
        require_column(table, visit, people.name)
    if people.visit and (gaps := table[people.visit].isna()).any():
        if visit or not (table[people.id].is_unique or people.column("time")):
            raise InputError(f"{people.name}: {table[people.id][gaps].iloc[0]} has a row with no {people.visit}.")
        people = replace(people, visit=None)
    _check_id_columns(people)
    return people


def _as_if_read(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    table = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame).rename(columns=str)
    if table.columns.has_duplicates:
        raise InputError(f"{name} has the column {table.columns[table.columns.duplicated()][0]!r} twice.")
    adni = is_adni(table)
    for header, dtype in table.dtypes.items():
        if dtype.kind in "if" and ":" not in header:
            values = table[header].to_numpy(float, na_value=float("nan"))
            if (cleaned := without_codes(values, header, name, adni=adni)) is not values:
                table[header] = cleaned
    return table


def _check_id_columns(people: People) -> None:
    """Two columns of the same ids in different rows are tables that were pasted side by side in different orders."""
    ours = pd.Series(people.person_keys)
    for name in people.table:
        if name == people.id or not find_column([name], "id"):
            continue
        theirs = as_text(people.table[name]).map(match_key, na_action="ignore")
        shared, everyone = set(ours) & set(theirs), set(ours) | set(theirs.dropna())
        # Two ways of numbering the people from 0 or 1 share their numbers by chance.
        is_count = all(key.isdigit() and int(key) <= len(everyone) for key in everyone)
        crossed = (theirs != ours) & theirs.isin(shared)
        if crossed.any() and 2 * len(shared) > len(everyone) and not (is_count and (theirs == ours).mean() < 0.5):
            first = people.table[crossed].iloc[0]
            raise InputError(
                f"{people.name}: {people.id} and {name} list the same people in different rows, such as "
                f"{first[people.id]} beside {first[name]} ({crossed.sum():,} rows). If two tables were pasted side by "
                "side, give them apart, to be joined by id. Otherwise rename or remove one of the two columns."
            )


def check_count(people: People) -> None:
    if len(people.table) > MAX_SCANS:
        raise InputError(f"{people.name} lists {len(people.table):,} scans, and the limit is {MAX_SCANS:,}.")


def listed_twice(people: People) -> dict[int, str]:
    """By row, the problem of a scan that stands in several rows, or of a person whose id has several spellings."""
    advice = "" if people.visit else " If these are different visits, name their column with --visit."
    counts = Counter(people.keys)
    problems = {
        row: f"is also spelled {first} in {people.name}. Spell one person's id in one way."
        for row, first in respelled(people).items()
    }
    for row, key in enumerate(people.keys):
        if counts[key] > 1:
            times = "twice" if counts[key] == 2 else f"{counts[key]} times"
            problems[row] = f"is listed {times} in {people.name}. Keep one of the duplicate rows.{advice}"
    return problems


def respelled(people: People) -> dict[int, str]:
    """By row, the other spelling that an earlier row has for its person's id."""
    first: dict[str, str] = {}
    pairs = enumerate(zip(people.person_keys, people.table[people.id], strict=True))
    return {row: first[key] for row, (key, id) in pairs if first.setdefault(key, id) != id}


def is_simulated(table: pd.DataFrame) -> bool:
    """Whether any row says that it is."""
    name = find_column(table, "simulated")
    return name is not None and bool(is_true(table[name]).any())


def is_true(column: pd.Series) -> pd.Series:
    return as_text(column).map(simplified).isin(["true", "yes", "1"])


def home_of(source: Table) -> Path:
    """The folder that a table's relative paths may start from."""
    return Path() if isinstance(source, pd.DataFrame) else Path(source).parent
