"""Before any map is read: who is in the cohort, and where their files are."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from geosurf.data.preparation.bids import bids_sessions, plan_bids, session_tables
from geosurf.data.preparation.files import plan_files, split_pick
from geosurf.data.preparation.freesurfer import folder_sessions, plan_freesurfer, subject_folders
from geosurf.data.preparation.meshes import plan_meshes
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.plan import Plan, ScanFiles
from geosurf.errors import InputError
from geosurf.io.files import is_dir, is_file
from geosurf.tables.people import People, Table, check_count, home_of, listed_twice, read_scans
from geosurf.tables.study import Log, assemble, join_visits, read_visits


@dataclass(frozen=True)
class Survey:
    """``problems`` concern the tables as a whole, and ``failed`` gives the rows that can't be used as they are."""

    people: People
    regions: pd.DataFrame
    follow_up: pd.DataFrame | None
    plan: Plan
    problems: list[str]
    failed: dict[int, str]
    notes: list[str]


def survey(table: Table, options: Options) -> Survey:
    home, log = home_of(table), Log()
    # A column called id is what {id} in a path means, even beside one with a more usual name.
    listed = read_scans(table, options.id or "id", options.visit)
    check_count(listed)
    source: Table | People | None = options.visits
    if source is None and (options.subjects_dir or options.bids):
        source = session_tables(listed, home, *([Path(options.bids)] if options.bids else []))
    visits = None if source is None else read_visits(listed, source, log)
    people = listed if listed.visit or not options.has_maps else _one_row_per_scan(listed, visits, options, home)
    check_count(people)
    if visits:
        people = join_visits(people, visits, log, expanded=people is not listed)
    people, regions = assemble(people, options.tables, visits, log, columns=options.columns, where=options.where)
    problems, notes = log.problems, log.remarks

    if not options.has_maps:
        plan = Plan("table", {}, [])
    elif options.maps or options.meshes:
        plan = (plan_files if options.maps else plan_meshes)(people, options, home)
        _check_any_exists(plan, people)
    else:
        plan = plan_bids(people, options, home) if options.bids else plan_freesurfer(people, options)
    if options.stats:
        pattern = Pattern(options.stats, people, home)
        plan = replace(plan, stats=[pattern.path(row, 0) for row in range(len(people.table))])
        if len(set(plan.stats)) < len(set(people.keys)) or not any(path and is_dir(path) for path in plan.stats):
            problems.append(f"--stats must give each scan's own folder of .stats files; {plan.stats[0]} does not.")
    failed = {row: scan for row, scan in enumerate(plan.scans) if isinstance(scan, str)}
    failed |= _sharing_files(plan, people) | listed_twice(people)
    return Survey(people, regions, visits.table if visits else None, plan, problems, failed, notes + plan.notes)


def _one_row_per_scan(people: People, visits: People | None, options: Options, home: Path) -> People:
    """A table of people, with a row for each session that has files."""
    column = visits.visit if visits and visits.visit else "session_id"
    if options.bids:
        sessions = bids_sessions(people, Path(options.bids))
    elif options.subjects_dir and not options.folder:
        sessions = folder_sessions(people, Path(options.subjects_dir))
    else:
        sessions = {}
    if not sessions and visits and visits.visit and not options.bids:
        sessions = _visits_with_files(people, visits, options, home)
    return people.with_visits(sessions, column) if sessions else people


def _visits_with_files(people: People, visits: People, options: Options, home: Path) -> dict[str, list[str]]:
    """By person key, the visits at which there was a scan, if paths tell visits apart. Many visits have none."""
    assert visits.visit
    listed = defaultdict(list)
    for key, visit in dict.fromkeys(zip(visits.person_keys, visits.table[visits.visit].fillna(""), strict=True)):
        listed[key].append(visit)
    candidates = people.with_visits(listed, visits.visit)
    if paths := options.maps or options.mesh_paths:
        texts = [split_pick(text)[0] for text in paths.values() if "{visit}" in str(text)]
        patterns = [Pattern(text, candidates, home) for text in texts]
        rows = range(len(candidates.table))
        exists = [any(pattern.matches(row, side) for pattern in patterns for side in (0, 1)) for row in rows]
    else:
        own = set(subject_folders(people, options)) if "{visit}" not in (options.folder or "") else set()
        exists = [folder not in own and is_dir(folder) for folder in subject_folders(candidates, options)]
    sessions = defaultdict(list)
    for key, visit, found in zip(candidates.person_keys, candidates.table[visits.visit], exists, strict=True):
        if found:
            sessions[key].append(visit)
    return sessions


def _check_any_exists(plan: Plan, people: People) -> None:
    """A mistyped path is one problem, not one for each person."""
    scans = [scan for scan in plan.scans if isinstance(scan, ScanFiles)]
    absent = [
        f"No {feature or 'mesh'} file exists for anyone in {people.name}, such as {scans[0].sources[channel][0].path}. "
        "A relative path starts from the working folder or from the table's."
        for channel, feature in enumerate(plan.features)
        if len(scans) > 10 and not any(is_file(source.path) for scan in scans for source in scan.sources[channel])
    ]
    if absent:
        raise InputError.listing(absent)


def _sharing_files(plan: Plan, people: People) -> dict[int, str]:
    owners: dict[object, int] = {}
    problems = {}
    for row, scan in enumerate(plan.scans):
        for left, _ in scan.sources if isinstance(scan, ScanFiles) else ():
            if (owner := owners.setdefault(left, row)) != row:
                problems[row] = (
                    f"would get the same scan as {people.labels[owner]}, {left.path}. Put {{visit}} into the path, or "
                    "list scans in the table and visits without one in --visits."
                )
    return problems
