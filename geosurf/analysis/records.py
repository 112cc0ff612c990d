"""The analysis's input: scans with their covariates and regional features, and follow-up visits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from geosurf.analysis import fields
from geosurf.analysis.features import feature_columns, kind_of
from geosurf.analysis.fields import Source
from geosurf.analysis.folds import COHORT_ROW, Origin
from geosurf.analysis.joins import id_column, matching_rows
from geosurf.errors import InputError, some
from geosurf.io.columns import ROLES, find_column
from geosurf.io.tables import read_table
from geosurf.storage import PathLike
from geosurf.tables.faults import naming_rows

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort

Table: TypeAlias = pd.DataFrame | PathLike


@dataclass(frozen=True, eq=False)
class Records:
    """People in one coding, whichever study's conventions their tables followed."""

    scans: pd.DataFrame
    """A row per scan, each person's in order of time: id, months, those of diagnosis, age, sex, etiv, field_strength
    and site that are known, and the table's other columns."""
    features: pd.DataFrame
    """Row for row, in columns ``kind:region``."""
    visits: pd.DataFrame
    """A row per visit, with or without a scan: id, months, and mmse and cdr where known."""
    held_out: bool | None = None
    """Whether all relevance comes from models that never trained on that person; None if that is not known."""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out. They name nobody, as they join a reference's results, which are pseudonymous."""
    origin: Origin | None = None

    @classmethod
    def from_table(
        cls,
        table: Table,
        target: str | None = None,
        *,
        regions: Sequence[Table] = (),
        relevance: Table | None = None,
        follow_up: Table | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> "Records":
        """From a table or file with a row per scan or visit.

        ``target`` is the column of diagnoses. ``regions`` and ``relevance`` are further tables of features, joined by
        id and visit, and ``follow_up`` has further visits. Columns are found by their usual names; ``columns`` names
        others, for a role or as a feature: ``{"etiv": "ICV", "blood:ptau": "PTAU"}``.
        """
        columns = {key.lower() if key.lower() in ROLES else key: name for key, name in (columns or {}).items()}
        columns |= {"diagnosis": target} if target else {}
        source = _read(table, columns.get("id"), "The table")
        frame, where = source.table, source.name
        roles = fields.roles(frame, columns, where)
        notes: list[str] = []
        further = [*regions, *([] if relevance is None else [relevance])]
        parts = [source, *(_joined(frame, roles, each, notes) for each in further)]
        ids = fields.text(frame[roles["id"]])
        features = fields.features(parts, ids, columns)
        later = None if follow_up is None else _read(follow_up, None, "The follow-up table")
        if len(further) and "etiv" not in roles:  # FreeSurfer's tables carry the head size
            sizes = (part.table[name] for part in parts[1:] if (name := find_column(part.table, "etiv")))
            if (size := next(sizes, None)) is not None:
                frame, roles = frame.assign(etiv=size.to_numpy()), roles | {"etiv": "etiv"}
        with naming_rows(where, ids):
            scans, visits = fields.scans_and_visits(frame, roles, later, "diagnosis" in columns, notes)

        usable = features.notna().to_numpy().any(axis=1) & scans.months.notna().to_numpy()
        if not usable.any():
            raise InputError(f"{where}: no row has both a time and a value of {some(features.columns)}.")
        if lost := scans.id.nunique() - scans.id[usable].nunique():
            notes.append(f"{lost:,} of the people have no scan with regional values and a time, and are left out.")
        rows = np.flatnonzero(usable)
        rows = rows[np.lexsort([scans.months.to_numpy()[rows], pd.factorize(scans.id)[0][rows]])]
        simulated = find_column(frame, "simulated")
        return cls(
            scans.iloc[rows].reset_index(drop=True),
            features.iloc[rows].reset_index(drop=True),
            visits,
            _held_out([part.table for part in parts]),
            simulated is not None and bool(fields.is_true(frame[simulated]).any()),
            notes,
        )

    @classmethod
    def from_cohort(
        cls,
        cohort: "Cohort",
        target: str | None = None,
        *,
        regions: Sequence[Table] = (),
        relevance: Any = None,
        follow_up: Table | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> "Records":
        """From a cohort's table, regions and follow-up, with thickness from its maps where it has no stats files.

        ``relevance`` is a fitted ``CrossFit``, or a table as for :meth:`from_table`.
        """
        parts = [cohort.table.drop(columns=cohort.regions.columns, errors="ignore"), cohort.regions]
        if "thickness" in cohort.features and not any(kind_of(name) == "thickness" for name in cohort.regions):
            parts.append(_regional_thickness(cohort))
        origin = Origin(cohort)
        if not isinstance(relevance, pd.DataFrame | str | Path | None):
            parts.append(relevance.relevance(cohort).assign(held_out=True))
            origin, relevance = Origin(cohort, relevance), None
        keys = {"id": cohort.id_column} | ({"visit": cohort.visit_column} if cohort.visit_column else {})
        records = cls.from_table(
            pd.concat(parts, axis=1).assign(**{COHORT_ROW: range(len(cohort))}),
            target,
            regions=regions,
            relevance=relevance,
            follow_up=cohort.follow_up if follow_up is None else follow_up,
            columns=keys | dict(columns or {}),
        )
        return replace(records, simulated=records.simulated or cohort.simulated, origin=origin)

    def __repr__(self) -> str:
        kinds = ", ".join(dict.fromkeys(map(kind_of, self.features)))
        return f"Records({len(self.scans):,} {'simulated ' * self.simulated}scans of {len(self.ids):,} people: {kinds})"

    @property
    def ids(self) -> list[str]:
        """The people, each once."""
        return self.scans.id.unique().tolist()

    def person(self, id: str) -> "Records":
        """One person's scans and visits."""
        rows = self.scans.id.to_numpy() == str(id)
        if not rows.any():
            raise InputError(f"There is no scan of {id!r}. The people are {some(self.ids)}.")
        visits = self.visits[self.visits.id.to_numpy() == str(id)]
        return replace(self, scans=self.scans[rows], features=self.features[rows], visits=visits)

    def people(self) -> Iterator["Records"]:
        """Each person's records in turn."""
        visits = self.visits.groupby("id").indices
        for id, rows in self.scans.groupby("id", sort=False).indices.items():
            own = self.visits.iloc[visits.get(id, [])]
            yield replace(self, scans=self.scans.iloc[rows], features=self.features.iloc[rows], visits=own)


def as_records(data: Any) -> Records:
    """Records as they are, or those of a cohort, a table or a file."""
    if isinstance(data, Records):
        return data
    return Records.from_table(data) if isinstance(data, pd.DataFrame | str | Path) else Records.from_cohort(data)


def _read(table: Table, id: str | None, fallback_name: str) -> Source:
    if isinstance(table, pd.DataFrame):
        return Source(table.reset_index(drop=not any(table.index.names) or table.index.name in table), fallback_name)
    return Source(read_table(table, id), str(table))


def _joined(frame: pd.DataFrame, roles: Mapping[str, str], table: Table, notes: list[str]) -> Source:
    """``table`` with a row for each row of ``frame``: by id and visit, or row for row if it is a frame without ids."""
    source = _read(table, None, "A further table")
    other = source.table
    if not feature_columns(other):
        raise InputError(f"{source.name} has no regional features. {fields.HEADER_HINT}")
    if not id_column(other, roles) and isinstance(table, pd.DataFrame) and len(other) == len(frame):
        return source
    rows = matching_rows(frame, roles, other, source.name, notes)
    return replace(source, table=other.reindex(rows).reset_index(drop=True))


def _held_out(parts: Sequence[pd.DataFrame]) -> bool | None:
    """What the tables that hold relevance say in their ``held_out`` column."""
    sources = [part for part in parts if "relevance" in map(kind_of, feature_columns(part).values())]
    flags = [part[name] for part in sources if (name := find_column(part, "held_out"))]
    return all(fields.is_true(each.dropna()).all() for each in flags) if len(flags) == len(sources) else None


def _regional_thickness(cohort: "Cohort") -> pd.DataFrame:
    from geosurf.anatomy.regions import region_sums

    channel, areas = cohort.features.index("thickness"), cohort.surface.vertex_areas
    sums = (region_sums(block[..., channel] * areas, cohort.surface, cohort.atlas) for block in cohort.blocks())
    return pd.concat([each.density("thickness") for each in sums], ignore_index=True)
