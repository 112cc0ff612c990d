"""The analysis's input: scans with their covariates and regional features, and follow-up visits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from geosurf.analysis.columns import Columns, columns_of
from geosurf.analysis.folds import COHORT_ROW, Origin
from geosurf.analysis.reading import further_table, marked_held_out, scan_table, visit_table
from geosurf.analysis.surfaces import kind_name, lacking_measures, regional_means
from geosurf.anatomy.surfaces import same_triangles
from geosurf.errors import InputError, some
from geosurf.io.columns import ROLES
from geosurf.tables.people import Table, is_simulated, read_scans, respelled
from geosurf.tables.regions import NAMING_HINT, kind_of
from geosurf.tables.study import Log, assemble, read_visits

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort
    from geosurf.mesh.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Records:
    """People in one coding, whichever study's conventions their tables followed.

    Attributes
    ----------
    scans
        A row per scan, each person's in order of time: id, months, those of diagnosis, age, sex, etiv, field_strength
        and site that are known, and the table's other columns.
    features
        Row for row, in columns ``kind:region``.
    visits
        A row per visit, with or without a scan: id, months, and mmse and cdr where known.
    held_out
        Whether all relevance comes from models that never trained on that person; None if that is not known.
    simulated
        Whether the people are simulated.
    notes
        What was assumed or left out. They name nobody, as they join a reference's results, which are pseudonymous.
    origin
        What the records were made from, by which relevance and maps can be measured again.
    provenance
        How the maps were prepared, if any feature comes from maps.
    unmeasured
        The people of the table who have no scan with regional values and a time.

    Examples
    --------
    >>> import geosurf as gs
    >>> records = gs.analysis.Records.from_cohort(gs.simulate({"CN": 6, "AD": 4}, order=2).cohort)
    >>> records.features["volume:lh_hippocampus"].shape
    (10,)
    """

    scans: pd.DataFrame
    features: pd.DataFrame
    visits: pd.DataFrame
    held_out: bool | None = None
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    origin: Origin | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    unmeasured: Sequence[str] = ()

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
        where: str | None = None,
    ) -> "Records":
        """Read a table with a row per scan or visit.

        Parameters
        ----------
        table
            A file or a DataFrame. Its columns are found by their usual names.
        target
            The column of diagnoses; by default one with a usual name, or else the stages of CDR.
        regions, relevance
            Further tables, joined by id and visit. Of ``relevance``, only the features count.
        follow_up
            A table of further visits, with MMSE or CDR.
        columns
            The column or the expression for a role or a feature, as ``{"etiv": "ICV", "blood:ptau": "PTAU"}``, or an
            expression for a new column, as ``{"impaired": "CDR > 0"}``.
        where
            The condition for a row to be used, as ``"Age > 60"``.

        Examples
        --------
        >>> import pandas as pd
        >>> from geosurf.analysis import Records
        >>> table = pd.DataFrame({"SubjID": ["a", "b"], "Age": [55, 70], "Lhippo": [4100, 3600]})
        >>> Records.from_table(table, where="Age > 60").features.to_dict("list")
        {'volume:lh_hippocampus': [3600.0]}
        """
        columns = {key.lower() if key.lower() in ROLES else key: name for key, name in (columns or {}).items()}
        columns |= {"diagnosis": target} if target and target != "diagnosis" else {}
        people, log = read_scans(table, columns.pop("id", None), columns.pop("visit", None)), Log()
        for row, first in respelled(people).items():
            raise InputError(f"{people.name} has {people.labels[row]} and {first}. Spell one person's id in one way.")
        # The table's own head size or age counts before a further table's, whichever has the more usual name.
        people = replace(people, roles={role: name for role in ROLES if (name := people.column(role))})
        further = [further_table(people, each, relevance=False) for each in regions]
        further += [] if relevance is None else [further_table(people, relevance, relevance=True)]
        held_out = marked_held_out([each.table for each in (people, *further)])
        further = [replace(each, table=each.table.drop(columns="held_out", errors="ignore")) for each in further]
        is_empty = follow_up is None or (isinstance(follow_up, pd.DataFrame) and follow_up.empty)
        later = None if is_empty else read_visits(people, follow_up, log)
        people, features = assemble(people, further, later, log, columns=columns, where=where)
        if log.problems:
            raise InputError.listing(log.problems)
        if features.columns.empty:
            raise InputError(f"{people.name} has no regional features. {NAMING_HINT}")

        scans = scan_table(people, later, log, is_chosen=bool(target) or "diagnosis" in columns)
        usable = features.notna().to_numpy().any(axis=1) & scans.months.notna().to_numpy()
        if not usable.any():
            raise InputError(f"{people.name}: no row has both a time and a value of {some(features.columns)}.")
        if lost := scans.id[~scans.id.isin(scans.id[usable])].unique().tolist():
            log.notes[
                f"{len(lost):,} of the people have no scan with regional values and a time, and are left out."
            ] = None
        rows = np.flatnonzero(usable)
        rows = rows[np.lexsort([scans.months.to_numpy()[rows], pd.factorize(scans.id)[0][rows]])]
        return cls(
            scans.iloc[rows].reset_index(drop=True),
            features.iloc[rows].reset_index(drop=True),
            visit_table(people, scans.months, later),
            held_out,
            is_simulated(people.table),
            list(log.notes),
            unmeasured=lost,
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
        where: str | None = None,
    ) -> "Records":
        """From a cohort's table, regions and follow-up, with regional means of its maps where it has no stats files.

        Those are of thickness, or else of the first feature, in the cohort's atlas or, where it has none, in patches.
        ``relevance`` is a fitted ``CrossFit``, or a table as for :meth:`from_table`.
        """
        parts = [cohort.table.drop(columns=cohort.regions.columns, errors="ignore"), cohort.regions]
        if lacking := lacking_measures(cohort):
            parts.append(regional_means(cohort, lacking, cohort.atlas))
        uses_maps = len(parts) > 2 or cohort.atlas is not None or relevance is not None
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
            where=where,
        )
        provenance = cohort.provenance if uses_maps else {}
        return replace(records, simulated=records.simulated or cohort.simulated, origin=origin, provenance=provenance)

    def on_surface(self, surface: "Mesh | None", provenance: Mapping[str, Any]) -> "Records":
        """These records with what comes from maps measured again: against ``surface``, and in its regions."""
        if surface is None or self.origin is None or self.origin.cohort.atlas is surface.atlas:
            return self
        cohort = self.origin.cohort
        cohort = cohort.aligned_to(surface, provenance, cohort.features)[:]
        if not same_triangles(cohort.surface, surface):
            raise InputError(f"The analysis was made on {surface}, and this cohort is on {cohort.surface}.")
        cohort.atlas, features = surface.atlas, self.features
        if mapped := [name for name in cohort.features if kind_name(name) in map(kind_of, features)]:
            means = regional_means(cohort[self.scans[COHORT_ROW].to_numpy(int)], mapped, surface.atlas)
            features = features.assign(**means.loc[:, means.columns.isin(features)].set_axis(features.index))
        origin = replace(self.origin, cohort=cohort)
        return replace(self, features=features, origin=origin, provenance=self.provenance and cohort.provenance)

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

    def people(self) -> Iterator["Person"]:
        """Each person in turn."""
        scans, visits = columns_of(self.scans), columns_of(self.visits.drop(columns="id"))
        visits_of = self.visits.groupby("id").indices
        for id, rows in self.scans.groupby("id", sort=False).indices.items():
            scan, own = {name: column[rows[-1]] for name, column in scans.items()}, visits_of.get(id, rows[:0])
            later = {name: column[own] for name, column in visits.items()}
            later["months"] = later["months"] - scan["months"]
            yield Person(scan, (scan["months"] - scans["months"][rows[0]]) / 12, later, self.simulated)


class Person(NamedTuple):
    """One person of :class:`Records`, without their features."""

    scan: dict[str, Any]
    """The row of their latest scan."""
    years: float
    """From their first scan to that one."""
    visits: Columns
    """With months counted from that scan."""
    simulated: bool


def as_records(data: Any) -> Records:
    """Records as they are, or those of a cohort, a table or a file."""
    if isinstance(data, Records):
        return data
    return Records.from_table(data) if isinstance(data, pd.DataFrame | str | Path) else Records.from_cohort(data)
