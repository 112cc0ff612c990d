"""All of a study's tables as one row per scan, with its regional measures and its follow-up.

Preparing a cohort and the analysis both come this way: :func:`read_scans`, :func:`read_visits`, :func:`assemble`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import ROLES, find_column, simplified
from geosurf.tables.conventions import head_size
from geosurf.tables.expressions import evaluate, rows_where
from geosurf.tables.faults import naming_rows
from geosurf.tables.joins import is_file_name, matching_rows, merged, take_rows
from geosurf.tables.people import People, Table, read_people
from geosurf.tables.regions import MORPHOLOGY, feature_name, kind_of, regional_columns, regional_measures
from geosurf.tables.times import age_at_visits, scan_months


@dataclass(frozen=True)
class Log:
    """What reading had to say: ``problems`` that stop it, and ``notes`` that name nobody, each with an example."""

    problems: list[str] = field(default_factory=list)
    notes: dict[str, str | None] = field(default_factory=dict)

    @property
    def remarks(self) -> list[str]:
        """The notes with their examples, which may name people."""
        return [f"{note} {example}" if example else note for note, example in self.notes.items()]


def read_beside(scans: People, source: Table | People, fallback_name: str) -> People:
    """Another table, keyed by the same id column as the scans where it has it."""
    if isinstance(source, People):
        return source
    shared = [name for name in scans.table if find_column([name], "id") and simplified(name) != "id"]
    return read_people(source, [scans.id, *shared, "id"], [*filter(None, [scans.visit]), "visit"], fallback_name)


def read_visits(scans: People, source: Table | People, log: Log) -> People:
    """The visits of the people in ``scans``, keyed by the column and the spelling of the id that they have."""
    visits = read_beside(scans, source, "the visits table")
    persons = replace(scans, table=scans.table.drop_duplicates(scans.id).reset_index(drop=True), visit=None)
    first = replace(visits, table=visits.table[[visits.id]][~pd.Index(visits.person_keys).duplicated()], visit=None)
    owner = {first.person_keys[row]: index for index, row in enumerate(matching_rows(persons, first)) if row >= 0}
    owners = take_rows(persons.table, [owner.get(key, -1) for key in visits.person_keys])
    if (sex := scans.column("sex")) and (their_sex := visits.column("sex")):
        merged(owners[[sex]], visits.table[[their_sex]], visits.labels, f"{scans.name} and {visits.name}", log.problems)
    table = pd.concat([owners[scans.id], visits.table.drop(columns=[visits.id, scans.id], errors="ignore")], axis=1)
    roles = {role: name for role, name in scans.roles.items() if name in table}
    table = table.dropna(subset=scans.id).drop_duplicates(ignore_index=True)
    return replace(visits, table=table, id=scans.id, roles=roles)


def join_visits(scans: People, visits: People, log: Log, *, expanded: bool) -> People:
    """The scans with their own visit's columns.

    Scans that were ``expanded`` from a table of people take the visit's age or score in place of the person's.
    """
    if not (scans.visit and visits.visit) or set(visits.keys).isdisjoint(scans.keys):
        return scans
    theirs = take_rows(visits.table.drop(columns=[visits.id, visits.visit]), matching_rows(scans, visits))
    if scans.column("sex") and (sex := visits.column("sex")):
        theirs = theirs.drop(columns=sex)  # compared already, for every visit
    both = f"{scans.name} and {visits.name}"
    if not expanded:
        return replace(scans, table=merged(scans.table, theirs, scans.labels, both, log.problems))
    table = merged(theirs, scans.table, scans.labels, both, [])
    return replace(scans, table=table[sorted(table, key=lambda name: name not in (scans.id, scans.visit))])


def assemble(
    scans: People,
    tables: Table | Sequence[Table | People],
    visits: People | None,
    log: Log,
    *,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
) -> tuple[People, pd.DataFrame]:
    """The scans with the columns of all ``tables``, and row for row their regional measures.

    The table gains ``months`` and ``age_at_scan`` where they apply, and then the ``columns``, each of which is another
    column or an expression. Of its rows, those stay for which the condition ``where`` holds.
    """
    columns = dict(columns or {})
    scans, regions = _joined(scans, tables if isinstance(tables, list | tuple) else [tables], columns, log)
    named = {key: text for key, text in columns.items() if key.lower() in ROLES and find_column(scans.table, text)}
    scans = _with_times(_with_columns(scans, regions, named)[0], visits, log)
    scans, regions = _with_columns(scans, regions, {key: columns[key] for key in columns if key not in named})
    table = scans.table
    if where:
        kept = rows_where(where, _side_by_side(table, regions))
        if not kept.any():
            raise InputError(f"{where!r} holds for none of the {len(table):,} rows of {scans.name}.")
        log.notes[f"{kept.sum():,} of {len(table):,} rows are selected by {where}."] = None
        table, regions = (each[kept].reset_index(drop=True) for each in (table, regions))
    # A condition gives 1 and 0, which as classes should not read 1.0 and 0.0.
    whole = [key for key in columns if key in table and table[key].dtype == float and table[key].isin([0, 1]).all()]
    return replace(scans, table=table.astype(dict.fromkeys(whole, int))), regions


def with_head_size(table: pd.DataFrame, measured: Sequence[float]) -> pd.DataFrame:
    """The table with ``etiv`` in mm³: its own head sizes or, if it has none, those ``measured`` by FreeSurfer."""
    name = find_column(table, "etiv")
    sizes = head_size(table[name]) if name else None
    if sizes is None or sizes.isna().all():
        sizes = pd.Series(measured, index=table.index, dtype=float)
    return table.assign(etiv=sizes) if sizes.notna().any() else table


def _joined(
    scans: People, sources: Sequence[Table | People], columns: dict[str, str], log: Log
) -> tuple[People, pd.DataFrame]:
    """Join the tables. A feature in ``columns`` that is simply one of their columns is taken out of ``columns``."""

    def measures(table: pd.DataFrame, source: People) -> tuple[pd.DataFrame, dict[str, str]]:
        found = {header: name for header, name in regional_columns(source.table).items() if header in table}
        for key, text in list(columns.items()):
            if (feature := feature_name(key)) and (header := find_column(table, text)):
                found[header] = feature
                del columns[key]
        with naming_rows(source.name, scans.labels):
            return regional_measures(table, found, scans.labels), found

    table, (regions, _) = scans.table, measures(scans.table, scans)
    for number, source in enumerate(sources, 1):
        other = read_beside(scans, source, f"joined table {number}")
        rows = matching_rows(scans, other)
        keys = [other.id, *([other.visit] if scans.visit and other.visit else [])]
        theirs = take_rows(other.table.drop(columns=keys), rows)
        both = f"{other.name} and {'the tables before it' if number > 1 else scans.name}"
        more, headers = measures(theirs, other)
        found = [row for row in rows if row >= 0]
        if headers and len(set(found)) < len(found):
            log.problems.append(
                f"{other.name} needs a visit column, as {scans.name} has: regional measures belong to one scan."
            )
        regions = merged(regions, more, scans.labels, both, log.problems)
        # A biomarker or the brain's volume may also be a target or a covariate, so it stays a column too.
        moved = [header for header, name in headers.items() if kind_of(name) in MORPHOLOGY and name != "volume:brain"]
        table = merged(table, theirs.drop(columns=moved), scans.labels, both, log.problems)
        if absent := [label for label, row in zip(scans.labels, rows, strict=True) if row < 0]:
            note = f"{PurePath(other.name).name} has no row for {len(absent):,} of the scans."
            log.notes[note] = f"The first is {absent[0]}."
        ids, their_ids = table[scans.id], take_rows(other.table, rows)[other.id]
        if ids.map(is_file_name).all() and not their_ids.dropna().map(is_file_name).any():
            table = table.assign(**{f"{scans.id} file": ids, scans.id: their_ids.fillna(ids)})
            scans = replace(scans, table=table)
    return replace(scans, table=table), regions


def _with_columns(scans: People, regions: pd.DataFrame, columns: Mapping[str, str]) -> tuple[People, pd.DataFrame]:
    table, roles = scans.table, dict(scans.roles)
    for key, text in columns.items():
        known, role, feature = _side_by_side(table, regions), key.lower(), feature_name(key)
        source = find_column(known, text)
        if source and not (feature or role in ROLES):
            raise InputError(f"{key!r} is neither a feature (kind:region) nor a role: {', '.join(ROLES)}.")
        values = known[source] if source else evaluate(text, known)
        if feature:
            with naming_rows(scans.name, scans.labels):
                regions = regions.assign(**regional_measures(values.to_frame(key), {key: feature}, scans.labels))
            continue
        name = next((name for name in table if simplified(name) == simplified(key)), key)
        if name in (scans.id, scans.visit) or role in ("id", "visit"):
            raise InputError(f"{key} identifies the rows, so it can't be worked out. Choose it with --id or --visit.")
        if role in ROLES:
            roles[role] = source or name
        if role != "time" or not source:  # a time's unit is in its column's name
            table = table.assign(**{name: values})
    return replace(scans, table=table, roles=roles), regions


def _with_times(scans: People, visits: People | None, log: Log) -> People:
    table, age = scans.table, scans.column("age")
    is_wanted = bool(scans.visit and ((visits and visits.visit) or not table[scans.id].is_unique))
    try:
        months = scan_months(scans, visits)
    except InputError as error:
        if is_wanted:
            log.notes["Visits have no time since baseline."] = str(error)
        return scans
    if months is None:
        return scans
    if is_wanted and not find_column(table, "months"):
        table = table.assign(months=months)
    if age and simplified(age) != "age_at_scan" and pd.api.types.is_numeric_dtype(table[age]):
        ages = age_at_visits(table, scans.id, age, months)
        if ages is not None and (ages > table[age]).any():
            log.notes["Age is the same at all of a person's visits, so it is read as the age at baseline."] = None
            return replace(scans, table=table.assign(age_at_scan=ages), roles={**scans.roles, "age": "age_at_scan"})
    return replace(scans, table=table)


def _side_by_side(table: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table, regions.drop(columns=table.columns, errors="ignore")], axis=1, copy=False)
