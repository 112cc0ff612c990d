"""The table of scans: who, and at which visit."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import find_column, first_column, is_identifier, require_column, simplified
from geosurf.io.ids import match_key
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

    def spellings(self) -> list[list[str]]:
        """The ways in which a folder, a stack or another table may name the rows, most specific first."""
        others = [
            [match_key(text) for text in as_text(column)]
            for name, column in self.table.items()
            if name != self.id and is_identifier(name) and column.is_unique and column.notna().all()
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


def read_people(source: Table, ids: Sequence[str], visit: str | None, fallback_name: str) -> People:
    """A table keyed by the first of ``ids`` that it has, and by ``visit`` if it has that column."""
    if isinstance(source, pd.DataFrame):
        name, table = fallback_name, source.reset_index(drop=not any(source.index.names)).rename(columns=str)
    else:
        name, table = str(source), read_table(source, ids)
    key = first_column(table, ids) or require_column(table, ids[0], name)
    if table.empty or table[key].isna().any():
        raise InputError(f"{name} needs at least one row, and {key} in every row.")
    found = visit and find_column(table, visit)
    table = table.assign(**{column: as_text(table[column]) for column in (key, found) if column})
    return People(table, name, key, found or None)


def read_scans(source: Table, id: str | None, visit: str | None) -> People:
    """The user's table of participants or scans."""
    people = read_people(source, [id or "id"], visit or "visit", "the table")
    if visit:
        require_column(people.table, visit, people.name)
    if people.visit and (gaps := people.table[people.visit].isna()).any():
        if visit or not people.table[people.id].is_unique:
            raise InputError(
                f"{people.name}: {people.table[people.id][gaps].iloc[0]} has a row with no {people.visit}."
            )
        people = replace(people, visit=None)
    check_count(people)
    return people


def check_count(people: People) -> None:
    if len(people.table) > MAX_SCANS:
        raise InputError(f"{people.name} lists {len(people.table):,} scans, and the limit is {MAX_SCANS:,}.")


def listed_twice(people: People) -> dict[int, str]:
    """By row, the problem of a scan that stands in several rows, or of a person whose id has several spellings."""
    counts, problems = Counter(people.keys), {}
    advice = "" if people.visit else " If these are different visits, name their column with --visit."
    spellings: dict[str, str] = {}
    for row, (key, person) in enumerate(zip(people.keys, people.table[people.id], strict=True)):
        first = spellings.setdefault(people.person_keys[row], person)
        if counts[key] > 1:
            times = "twice" if counts[key] == 2 else f"{counts[key]} times"
            problems[row] = f"is listed {times} in {people.name}. Keep one of the duplicate rows.{advice}"
        elif first != person:
            problems[row] = f"is also spelled {first} in {people.name}. Spell one person's id in one way."
    return problems


def is_simulated(table: pd.DataFrame) -> bool:
    """Whether any row says that it is."""
    name = find_column(table, "simulated")
    return name is not None and any(simplified(value) in ("true", "yes", "1", "1_0") for value in table[name].unique())


def home_of(source: Table) -> Path:
    """The folder that a table's relative paths may start from."""
    return Path() if isinstance(source, pd.DataFrame) else Path(source).parent
