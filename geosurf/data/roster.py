"""The private record by which a model's people are recognised later."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import Cortex
from geosurf.data.cohort import Cohort
from geosurf.data.likeness import Rows, Values, digests
from geosurf.data.recognition import KnownScans, Matches
from geosurf.tables.identity import family_columns, find_people, keys_in, person_columns


@dataclass(frozen=True, eq=False)
class Roster:
    """Some scans: who they are of, and a sketch of each. It names people and holds their values, so it is private."""

    scans: pd.DataFrame
    """A row per scan: its ``id``, the person's ``other_ids`` and ``families``, numbers for the ``person`` and the
    ``group`` that splits keep whole, whether the model has ``seen`` it, and its ``label`` as text, if any."""
    sketches: Values | None = None
    """[scans, places, features]; None where only ids are known."""
    features: tuple[str, ...] = ()
    n_vertices: int = 0
    order: int | None = None
    """Of the icosphere, for a cortex."""
    folder: str | None = None
    """Where the cohort was stored."""
    _known: dict[tuple[int, ...], KnownScans] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, cohort: Cohort, seen: Any = slice(None), labels: Any = None) -> "Roster":
        """The scans of ``cohort``, of which the model has seen the rows ``seen``."""
        table, id, identity = cohort.table, cohort.id_column, cohort.identity()
        scans = pd.DataFrame(
            {
                "id": _names(cohort),
                "other_ids": keys_in(table, person_columns(table, id)),
                "families": keys_in(table, family_columns(table, id)),
                "person": identity.persons,
                "group": identity.groups,
                "seen": np.isin(np.arange(len(cohort)), np.arange(len(cohort))[seen]),
                "label": label_text([None] * len(cohort) if labels is None else labels),
            }
        )
        order = cohort.surface.order if isinstance(cohort.surface, Cortex) else None
        folder = None if cohort.folder is None else str(cohort.folder)
        return cls(scans, cohort.sketches(), cohort.features, cohort.surface.n_vertices, order, folder)

    @classmethod
    def of_ids(cls, ids: Any, seen: Any = True, labels: Any = None) -> "Roster":
        """People of whom nothing but the ids is known."""
        names, none = pd.Series(np.asarray(ids, dtype=str), dtype=object), [list[str]()] * len(ids)
        codes = pd.factorize(names)[0]
        scans = {"id": names, "other_ids": none, "families": none, "person": codes, "group": codes}
        return cls(
            pd.DataFrame({**scans, "seen": np.asarray(seen), "label": None if labels is None else label_text(labels)})
        )

    def find(self, cohort: Cohort) -> Matches:
        """The rows here that the scans of ``cohort`` match: by their maps, and by ids that the maps bear out."""
        table, id = cohort.table, cohort.id_column
        names = _names(cohort)
        named = np.where(names == "", -1, find_people(names, self.scans.id))
        ours = [[name, *others] for name, others in zip(self.scans.id, self.scans.other_ids, strict=True)]
        others = keys_in(table, person_columns(table, id))
        for theirs in (others, [[name] for name in names.tolist()]):
            named = np.where(named < 0, _shared(theirs, ours), named)
        pair = self._comparable(cohort)
        found = Matches(named, named) if pair is None else pair[1].match(pair[0], named)
        near = found.near
        if not found.other_study:
            near = np.where(near < 0, _shared(keys_in(table, family_columns(table, id)), self.scans.families), near)
        # What is known of one scan holds for the person's others, and for their relatives.
        identity = cohort.identity(maps=False)
        return replace(found, same=_spread(found.same, identity.persons), near=_spread(near, identity.groups))

    def saw(self, cohort: Cohort) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """[scans] whether the model has seen this person; and whether it has seen them or someone close to them."""
        found, seen = self.find(cohort), self.scans.seen
        person, group = (seen.groupby(self.scans[name]).transform("any").to_numpy() for name in ("person", "group"))
        return (found.same >= 0) & person[found.same], (found.near >= 0) & group[found.near]

    def rows_in(self, other: "Roster") -> Rows:
        """[scans] the row of ``other`` with the very same maps, or −1. Where either has only ids, with the same id."""
        if self.sketches is None or other.sketches is None:
            return find_people(self.scans.id, other.scans.id)
        rows = {digest: row for row, digest in enumerate(digests(other.sketches))}
        return np.array([rows.get(digest, -1) for digest in digests(self.sketches)], dtype=np.int64)

    def can_compare(self, cohort: Cohort) -> bool:
        """Whether people are matched with ``cohort`` by their maps too."""
        return self._comparable(cohort[:1]) is not None

    def holds(self, rows: Rows, cohort: Cohort) -> bool:
        """Whether ``cohort`` has the very maps of these ``rows``, in turn. True where only ids are known."""
        if self.sketches is None:
            return True
        pair = self._comparable(cohort)
        return pair is not None and np.allclose(pair[0], pair[1].sketches[rows], 1e-4, 1e-5 * np.abs(pair[0]).max())

    def write_into(self, folder: Path, name: str) -> dict[str, Any]:
        """Write files that begin with ``name``, and return what :meth:`read` needs besides."""
        self.scans.to_parquet(folder / f"{name}.parquet")
        if self.sketches is not None:
            np.save(folder / f"{name}.npy", self.sketches)
        return {"name": name, **{key: getattr(self, key) for key in ("features", "n_vertices", "order", "folder")}}

    @classmethod
    def read(cls, folder: Path, stored: dict[str, Any]) -> "Roster":
        path = folder / Path(stored["name"]).name
        sketches = np.load(path.with_suffix(".npy")) if stored["features"] else None
        scans = pd.read_parquet(path.with_suffix(".parquet"))
        return cls(
            scans, sketches, tuple(stored["features"]), stored["n_vertices"], stored["order"], stored.get("folder")
        )

    def _comparable(self, cohort: Cohort) -> tuple[Values, KnownScans] | None:
        """The cohort's sketches and ours, of the features that both have; None if they have no maps in common."""
        if self.order is not None and isinstance(cohort.surface, Cortex) and cohort.surface.order > self.order:
            cohort = cohort.at_order(self.order)
        if self.sketches is None or cohort.surface.n_vertices != self.n_vertices or not len(cohort):
            return None
        if shared := [name for name in self.features if name in cohort.features]:
            theirs, ours = ([features.index(name) for name in shared] for features in (cohort.features, self.features))
        elif len(cohort.features) == len(self.features):  # an array's features have no names
            theirs = ours = list(range(len(self.features)))
        else:
            return None
        if tuple(ours) not in self._known:
            self._known[tuple(ours)] = KnownScans(self.sketches[..., ours], self.scans.group.to_numpy())
        return cohort.sketches()[..., theirs], self._known[tuple(ours)]


def label_text(labels: Any) -> pd.Series:
    """[scans] labels in one spelling, whether a table holds 1 or 1.0; None where there is none."""
    given = pd.Series(list(labels), dtype=object)
    return given.map(lambda label: str(label).removesuffix(".0")).where(given.notna(), None)


def _names(cohort: Cohort) -> NDArray[np.str_]:
    """The ids; empty for an array's, which only count its rows."""
    return np.full(len(cohort), "") if cohort.anonymous else cohort.ids


def _shared(theirs: Any, ours: Any) -> Rows:
    """[theirs] a row of ``ours`` with one of the same keys, or −1. Each row is a list of keys."""
    rows = {key: row for row, keys in enumerate(ours) for key in keys if key}
    return np.array([next((rows[key] for key in keys if key in rows), -1) for keys in theirs], dtype=np.int64)


def _spread(rows: Rows, codes: Rows) -> Rows:
    return np.where(rows < 0, pd.Series(rows).groupby(codes).transform("max"), rows)
