"""The analysis's input: scans with their covariates and regional features, and follow-up visits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from geosurf.analysis import fields
from geosurf.analysis.features import feature_columns, kind_of, some
from geosurf.errors import InputError
from geosurf.io.columns import find_column, require_column
from geosurf.io.tables import read_table
from geosurf.storage import PathLike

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
        columns = dict(columns or {}) | ({"diagnosis": target} if target else {})
        frame, where = _read(table, columns.get("id"))
        roles = fields.roles(frame, columns, where)
        further = [*regions, *([] if relevance is None else [relevance])]
        parts = [frame, *(_joined(frame, roles, each) for each in further)]
        features = fields.features(parts, columns, where)
        notes: list[str] = []
        later = None if follow_up is None else _read(follow_up, None)[0]
        if len(further) and "etiv" not in roles:  # FreeSurfer's tables carry the head size
            sizes = (part[name] for part in parts[1:] if (name := find_column(part, "etiv")))
            if (size := next(sizes, None)) is not None:
                frame, roles = frame.assign(etiv=size.to_numpy()), roles | {"etiv": "etiv"}
        scans, visits = fields.scans_and_visits(frame, roles, later, "diagnosis" in columns, notes)

        usable = features.notna().to_numpy().any(axis=1) & scans.months.notna().to_numpy()
        if not usable.any():
            raise InputError(f"{where}: no row has both a time and a value of {some(features.columns)}.")
        if lost := scans.id.nunique() - scans.id[usable].nunique():
            notes.append(f"{lost:,} of the people have no scan with regional values and a time, and are left out.")
        rows = np.flatnonzero(usable)
        rows = rows[np.lexsort([scans.months.to_numpy()[rows], pd.factorize(scans.id)[0][rows]])]
        return cls(
            scans.iloc[rows].reset_index(drop=True),
            features.iloc[rows].reset_index(drop=True),
            visits,
            _held_out(parts),
            "simulated" in frame and bool(fields.is_true(frame.simulated).any()),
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
        if not isinstance(relevance, pd.DataFrame | str | Path | None):
            parts.append(relevance.relevance(cohort).assign(held_out=True))
            relevance = None
        keys = {"id": cohort.id_column} | ({"visit": cohort.visit_column} if cohort.visit_column else {})
        records = cls.from_table(
            pd.concat(parts, axis=1),
            target,
            regions=regions,
            relevance=relevance,
            follow_up=cohort.follow_up if follow_up is None else follow_up,
            columns=keys | dict(columns or {}),
        )
        return replace(records, simulated=records.simulated or cohort.simulated)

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


def _read(table: Table, id: str | None) -> tuple[pd.DataFrame, str]:
    """The table, and what to call it in an error."""
    if isinstance(table, pd.DataFrame):
        return table.reset_index(drop=not any(table.index.names) or table.index.name in table), "The table"
    return read_table(table, id), str(table)


def _joined(frame: pd.DataFrame, roles: Mapping[str, str], table: Table) -> pd.DataFrame:
    """``table`` with a row for each row of ``frame``: by id and visit, or row for row if it is a frame without ids."""
    other, where = _read(table, None)
    plain = fields.plain_columns(other)
    if len(plain) == other.shape[1]:
        raise InputError(f"{where} has no regional features. {fields.HEADER_HINT}")
    found = {
        role: find_column(plain, roles[role]) or find_column(plain, role) for role in ("id", "visit") if role in roles
    }
    if not found["id"] and isinstance(table, pd.DataFrame) and len(other) == len(frame):
        return other
    found["id"] = found["id"] or require_column(plain, "id", where)
    ours = pd.MultiIndex.from_arrays([fields.text(frame[roles[role]]) for role, name in found.items() if name])
    theirs = pd.MultiIndex.from_arrays([fields.text(other[name]) for name in found.values() if name])
    for keys, source in ((theirs, where), (ours, "The table of scans")):
        if keys.has_duplicates:
            raise InputError(
                f"{source} has {' '.join(map(str, keys[keys.duplicated()][0]))} twice, so the rows of {where} can't be "
                "matched. Give both tables a visit column, or remove the repeat."
            )
    rows = theirs.get_indexer(ours)
    if (rows < 0).all():
        raise InputError(f"{where} has none of the people: its first is {theirs[0][0]!r}, and ours {ours[0][0]!r}.")
    return other.reindex(rows).reset_index(drop=True)


def _held_out(parts: Sequence[pd.DataFrame]) -> bool | None:
    """What the tables that hold relevance say in their ``held_out`` column."""
    sources = [part for part in parts if "relevance" in map(kind_of, feature_columns(part).values())]
    if not all("held_out" in part for part in sources):
        return None
    return all(fields.is_true(part.held_out.dropna()).all() for part in sources)


def _regional_thickness(cohort: "Cohort") -> pd.DataFrame:
    from geosurf.anatomy.regions import region_sums

    channel, areas = cohort.features.index("thickness"), cohort.surface.vertex_areas
    sums = (region_sums(block[..., channel] * areas, cohort.surface, cohort.atlas) for block in cohort.blocks())
    return pd.concat([each.density("thickness") for each in sums], ignore_index=True)
