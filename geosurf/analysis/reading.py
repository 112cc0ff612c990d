"""The tables of :class:`Records`, from a study's own."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from geosurf.errors import InputError, some
from geosurf.io.columns import find_column
from geosurf.io.labels import case_matters, commonest_spellings
from geosurf.tables.covariates import clinical_scores, coded_covariates
from geosurf.tables.people import People, Table, as_text, is_true
from geosurf.tables.regions import NAMING_HINT, kind_of, regional_columns
from geosurf.tables.study import Log, read_beside
from geosurf.tables.times import are_dated, scan_months, visit_months

_CDR_LABELS = {0.0: "CDR 0", 0.5: "CDR 0.5", 1.0: "CDR 1+", 2.0: "CDR 1+", 3.0: "CDR 1+"}


def further_table(scans: People, source: Table, *, relevance: bool) -> People:
    """A table to join. A DataFrame without ids, such as a ``CrossFit`` gives, has the scans' rows."""
    if isinstance(source, pd.DataFrame) and len(source) == len(scans.table):
        headers = [*source.columns, *filter(None, source.index.names)]
        if not (find_column(headers, scans.id) or find_column(headers, "id")):
            source = source.reset_index(drop=True).join(scans.table[list(filter(None, [scans.id, scans.visit]))])
    other = read_beside(scans, source, "the relevance" if relevance else "a further table")
    table = other.table.rename(columns={find_column(other.table, "held_out"): "held_out"})
    if relevance:
        if not (features := regional_columns(table)):
            raise InputError(f"{other.name} has no regional features. {NAMING_HINT}")
        table = table[[name for name in table if name in features or name in (other.id, other.visit, "held_out")]]
    return replace(other, table=table)


def marked_held_out(tables: Sequence[pd.DataFrame]) -> bool | None:
    """What the tables that hold relevance say in their ``held_out`` column."""
    sources = [table for table in tables if "relevance" in map(kind_of, regional_columns(table).values())]
    flags = [table[name] for table in sources if (name := find_column(table, "held_out"))]
    return all(is_true(each.dropna()).all() for each in flags) if len(flags) == len(sources) else None


def scan_table(people: People, later: People | None, log: Log, *, is_chosen: bool) -> pd.DataFrame:
    """``is_chosen`` says that the user named the column of diagnoses."""
    ids, months = people.table[people.id], _months(people, later, log)
    if (again := pd.DataFrame({"id": ids, "months": months}).duplicated() & months.notna()).any():
        log.notes[
            f"{ids[again].nunique():,} of the people have several rows at one time. A reference takes the first, and "
            "an explanation the last."
        ] = None
    known = {"id": ids, "months": months, **coded_covariates(people, log)}
    if name := people.column("diagnosis") or people.column("cdr"):
        is_cdr = name == people.column("cdr")
        known["diagnosis"] = clinical_scores(people)["cdr"].map(_CDR_LABELS) if is_cdr else _labels(people.table[name])
        spelled = {label.lower(): label for label in known["diagnosis"].dropna().unique()}
        if not is_chosen and {"converted", "nondemented"} <= spelled.keys():
            # OASIS-2's label tells the future, which would leak into the clusters that are to predict it.
            note = f"{name} says who later converted. Those people count as nondemented, as they were at baseline."
            log.notes[note] = None
            known["diagnosis"] = known["diagnosis"].replace(spelled["converted"], spelled["nondemented"])
    others = people.table.drop(columns=[*known, *regional_columns(people.table)], errors="ignore")
    return pd.concat([pd.DataFrame(known), others], axis=1)


def _labels(column: pd.Series) -> pd.Series:
    labels = as_text(column)
    present = labels.value_counts().to_dict()
    return labels.map(commonest_spellings(present, keep_case=case_matters(present))).astype(object)


def _months(people: People, later: People | None, log: Log) -> pd.Series:
    ids, at_baseline = people.table[people.id], pd.Series(0.0, people.table.index)
    # Where the "visit" is a scan's id, as OAS1_0061_MR2 is, it tells scans apart but gives no time.
    names_scans = people.visit and all(map(str.startswith, people.table[people.visit].fillna(""), ids))
    if (later is None and ids.is_unique) or (names_scans and not people.column("time")):
        return at_baseline
    if are_dated(later) and not people.column("date"):
        log.notes[
            "Each person's first date in the follow-up counts as their baseline. If that is a later visit, time both "
            "tables by dates, or both by months."
        ] = None
    months = scan_months(people, later)
    if months is None and not ids.is_unique:
        raise InputError(
            f"{ids[ids.duplicated()].iloc[0]} has several rows, but no column says when they were. Add a column named "
            "months, days or date, or remove the repeat."
        )
    return at_baseline if months is None else months


def visit_table(people: People, months: pd.Series, later: People | None) -> pd.DataFrame:
    """The scores at the scans and at ``later`` visits."""
    visits = pd.DataFrame({"id": people.table[people.id], "months": months, **clinical_scores(people)})
    if later is not None:
        if not (scores := clinical_scores(later)):
            raise InputError(f"{later.name} has neither MMSE nor CDR. It has: {some(later.table.columns, 20)}.")
        more = pd.DataFrame({"id": later.table[later.id], "months": visit_months(people, later), **scores})
        visits = pd.concat([more, visits]) if visits.shape[1] > 2 else more
    visits = visits.dropna(subset="months")
    if len(visits) > 1:  # a visit that both tables have counts once
        visits = visits.groupby([visits.id.to_numpy(), visits.months.round(2).to_numpy()]).first()
    return visits.reset_index(drop=True)
