"""All of a cohort's tables as one row per scan, with its regional measures and its follow-up."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import find_column, simplified
from geosurf.tables.conventions import age_at_visits, head_size, months_since_baseline
from geosurf.tables.faults import naming_rows
from geosurf.tables.joins import matching_rows, merged, taken
from geosurf.tables.people import People, Table, read_people
from geosurf.tables.regions import regional_columns, regional_measures


def read_beside(scans: People, source: Table, fallback_name: str) -> People:
    """Another table, keyed by the same id column as the scans where it has it."""
    shared = [
        name for name in scans.table if name != scans.id and find_column([name], "id") and simplified(name) != "id"
    ]
    other = read_people(source, [scans.id, *shared, "id"], "visit", fallback_name)
    if scans.visit and find_column(other.table, scans.visit) not in (None, other.visit):
        other = read_people(other.table, [other.id], scans.visit, other.name)
    return other


def join_tables(
    scans: People, tables: Table | Sequence[Table], problems: list[str], notes: list[str]
) -> tuple[People, pd.DataFrame]:
    """The scans with the columns of every joined table, and the regional measures found in any of them."""
    sources = tables if isinstance(tables, list | tuple) else [tables]
    with naming_rows(scans.name, scans.labels):
        table, regions = scans.table, regional_measures(scans.table)
    for number, source in enumerate(sources, 1):
        other = read_beside(scans, source, f"joined table {number}")
        rows = matching_rows(scans, other)
        theirs = taken(
            other.table.drop(columns=[other.id, *([other.visit] if scans.visit and other.visit else [])]), rows
        )
        both = f"{other.name} and {'the tables before it' if number > 1 else scans.name}"
        if regional := list(regional_columns(theirs)):
            found = [row for row in rows if row >= 0]
            if len(set(found)) < len(found):
                problems.append(
                    f"{other.name} needs a visit column, as {scans.name} has: regional measures belong to one scan."
                )
            with naming_rows(other.name, scans.labels):
                regions = merged(regions, regional_measures(theirs), scans.labels, both, problems)
        table = merged(table, theirs.drop(columns=regional), scans.labels, both, problems)
        if absent := [label for label, row in zip(scans.labels, rows, strict=True) if row < 0]:
            notes.append(f"{other.name} has no row for {len(absent):,} of the scans, such as {absent[0]}.")
    return replace(scans, table=table), regions


def under_own_ids(people: People, visits: People, problems: list[str]) -> People:
    """The visits of these ``people``, keyed by the column and the spelling of the id that they have."""
    persons = replace(people, table=people.table.drop_duplicates(people.id).reset_index(drop=True), visit=None)
    keys = list(dict.fromkeys(visits.person_keys))
    found = matching_rows(persons, People(pd.DataFrame({visits.id: keys}), visits.name, visits.id))
    owner = {keys[row]: index for index, row in enumerate(found) if row >= 0}
    owners = taken(persons.table, [owner.get(key, -1) for key in visits.person_keys])
    if (sex := find_column(owners, "sex")) and (their_sex := find_column(visits.table, "sex")):
        merged(owners[[sex]], visits.table[[their_sex]], visits.labels, f"{people.name} and {visits.name}", problems)
    table = pd.concat([owners[people.id], visits.table.drop(columns=[visits.id, people.id], errors="ignore")], axis=1)
    return replace(visits, table=table.dropna(subset=people.id).drop_duplicates(ignore_index=True), id=people.id)


def join_visits(scans: People, visits: People, problems: list[str], *, expanded: bool) -> People:
    """The scans with their own visit's columns.

    Scans that were ``expanded`` from a table of people take the visit's age or score in place of the person's.
    """
    if not (scans.visit and visits.visit) or set(visits.keys).isdisjoint(scans.keys):
        return scans
    # Dates count from the first visit, which may have had no scan.
    timed = visits.table if find_column(scans.table, "months") else with_months(visits.table, visits.id, [])
    theirs = taken(timed.drop(columns=[visits.id, visits.visit]), matching_rows(scans, visits))
    if find_column(scans.table, "sex") and (sex := find_column(theirs, "sex")):
        theirs = theirs.drop(columns=sex)  # compared already, for every visit
    both = f"{scans.name} and {visits.name}"
    if not expanded:
        return replace(scans, table=merged(scans.table, theirs, scans.labels, both, problems))
    table = merged(theirs, scans.table, scans.labels, both, [])
    return replace(scans, table=table[sorted(table, key=lambda name: name not in (scans.id, scans.visit))])


def with_months(table: pd.DataFrame, id: str, notes: list[str]) -> pd.DataFrame:
    """The table with a column ``months`` since baseline, if its times can be told."""
    try:
        return table if find_column(table, "months") else table.assign(months=months_since_baseline(table, id))
    except InputError as error:
        notes.append(f"Visits have no time since baseline. {error}")
        return table


def with_age_at_scan(scans: People) -> pd.DataFrame:
    """A table that repeats the age at baseline in every row gets the age at each visit as well."""
    table, name = scans.table, find_column(scans.table, "age")
    if not (scans.visit and name and pd.api.types.is_numeric_dtype(table[name])) or find_column(table, "age_at_scan"):
        return table
    timed = with_months(table, scans.id, [])
    months = find_column(timed, "months")
    if months is None or not pd.api.types.is_numeric_dtype(timed[months]):
        return table
    ages = age_at_visits(table, scans.id, name, timed[months])
    return table if ages is None else table.assign(age_at_scan=ages)


def with_head_size(table: pd.DataFrame, measured: Sequence[float]) -> pd.DataFrame:
    """The table with ``etiv`` in mm³: its own head sizes or, if it has none, those ``measured`` by FreeSurfer."""
    name = find_column(table, "etiv")
    sizes = head_size(table[name]) if name else None
    if sizes is None or sizes.isna().all():
        sizes = pd.Series(measured, index=table.index, dtype=float)
    return table.assign(etiv=sizes) if sizes.notna().any() else table
