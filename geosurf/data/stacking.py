"""Several cohorts as one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.surfaces import same_triangles
from geosurf.data.labels import LabelMap
from geosurf.data.provenance import check_compatible
from geosurf.data.recognition import KnownScans
from geosurf.errors import InputError
from geosurf.io.columns import find_role, simplified
from geosurf.mesh.mesh import Mesh
from geosurf.tables.identity import family_columns, identifiers, person_columns

Reader = Callable[[NDArray[np.int64]], NDArray[Any]]
_SHARED_ROLES = ("age", "sex", "site", "diagnosis")


class StackedMaps:
    """The rows of several sources in turn, read when asked for. ``channels`` gives each source's order of features."""

    def __init__(
        self,
        readers: Sequence[Reader],
        sizes: Sequence[int],
        channels: Sequence[list[int]],
        n_vertices: int,
        dtype: type = np.float32,
    ) -> None:
        self.readers, self.channels, self.n_vertices, self.dtype = readers, channels, n_vertices, dtype
        self.starts = np.cumsum([0, *sizes])

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        maps: NDArray[Any] = np.empty((len(rows), self.n_vertices, len(self.channels[0])), self.dtype)
        sources = np.searchsorted(self.starts, rows, side="right") - 1
        for source in np.unique(sources):
            own = sources == source
            maps[own] = self.readers[source](rows[own] - self.starts[source])[..., self.channels[source]]
        return maps


def concatenate(listed: Sequence[Any], studies: Sequence[str | None]) -> Any:
    """What ``Cohort.concat`` does with the cohorts ``listed``, each of a named study or of none."""
    if all(each.has_shapes for each in listed):
        listed = [each.aligned_to(listed[0].surface, listed[0].provenance, listed[0].features) for each in listed]
    first = listed[0]
    id, visit = first.id_column, next((each.visit_column for each in listed if each.visit_column), None)
    parts: list[Any] = []
    for number, (study, each) in enumerate(zip(studies, listed, strict=True), 1):
        name = f"Cohort {number if study is None else study}"
        _check_same_space(name, (first.surface, each.surface), (first.features, each.features))
        for earlier in parts:
            try:
                check_compatible(earlier.provenance, each.provenance)
            except InputError as error:
                raise InputError(f"{name} was not prepared like those before it. As for a model: {error}") from None
        part = _keyed_like(each, first, visit, study)
        for earlier in parts:
            _check_ids(part, earlier, name)
        parts.append(part)
    anonymous = all(each.anonymous for each in parts) and studies[0] is None
    table = pd.concat([each.table for each in parts], ignore_index=True)
    later = [each.follow_up for each in parts if each.follow_up is not None]
    channels = [[each.features.index(name) for name in first.features] for each in listed]
    joined = type(first)(
        table.assign(**{id: np.arange(len(table)).astype(str).astype(object)}) if anonymous else table,
        StackedMaps([each.read for each in listed], [*map(len, listed)], channels, first.shape[1]),
        first.features,
        first.surface,
        id=id,
        visit=visit,
        regions=pd.concat([each.regions for each in parts], ignore_index=True),
        simulated=any(each.simulated for each in parts),
        follow_up=pd.concat(later, ignore_index=True) if later else None,
        atlas=first.atlas,
        provenance=first.provenance,
        labels={
            name: LabelMap.concat([each.labels.get(name) or LabelMap.unlabelled(*each.shape[:2]) for each in parts])
            for name in dict.fromkeys(name for each in parts for name in each.labels)
        },
    )
    if first.has_shapes:
        readers, axes = [each.read_shapes for each in listed], [[0, 1, 2]] * len(listed)
        joined._shapes = StackedMaps(readers, [*map(len, listed)], axes, first.shape[1], np.float64)
    return joined._with(anonymous=anonymous).aligned()


def _keyed_like(cohort: Any, first: Any, visit: str | None, study: str | None) -> Any:
    """With the column names of ``first``, and the name of the ``study`` in its ids."""
    id = first.id_column
    keys = {cohort.id_column: id} | ({cohort.visit_column: visit} if cohort.visit_column and visit else {})
    table = cohort.table.rename(columns=_column_names(cohort.table, first.table, keys))
    follow_up = None if cohort.follow_up is None else cohort.follow_up.rename(columns=keys)
    if visit and not cohort.visit_column:
        table[visit] = ""
    if study is not None:
        table = _in_study(table, id, study).assign(study=study)
        follow_up = None if follow_up is None else _in_study(follow_up, id, study)
    return cohort._with(table=table, follow_up=follow_up, id_column=id, visit_column=visit)


def _check_ids(cohort: Any, earlier: Any, name: str) -> None:
    """Raise if an id of ``cohort``, called ``name``, stands in ``earlier`` for the same scan or for someone else."""
    shared = np.flatnonzero(np.isin(cohort.ids, earlier.ids))
    if not len(shared) or (cohort.anonymous and earlier.anonymous):
        return
    if cohort.keys.merge(earlier.keys).empty:
        rows = dict(zip(earlier.ids, range(len(earlier)), strict=True))
        named = np.array([rows[each] for each in cohort.ids[shared]])
        ours = cohort[shared].sketches()[..., [cohort.features.index(each) for each in earlier.features]]
        if not KnownScans(earlier.sketches(), earlier.identity(maps=False).persons).match(ours, named).other_study:
            return
    raise InputError(
        f"{name} shares {len(set(cohort.ids[shared])):,} ids with one before it, such as {cohort.ids[shared[0]]}, and "
        "they are not further visits of those people. Leave out scans that stand twice. If these are other people, "
        'name the studies, as in Cohort.concat({"oslo": first, "lima": second}).'
    )


def _check_same_space(name: str, surfaces: tuple[Mesh, Mesh], features: tuple[Sequence[str], Sequence[str]]) -> None:
    """Raise unless the cohort ``name``, the second of each pair, has the first cohort's surface and features."""
    ours, theirs = surfaces
    if any(isinstance(each, RegionSurface) for each in surfaces) and not same_triangles(ours, theirs):
        raise InputError(f"{name} has other regional measures than the first. Prepare one cohort from all the rows.")
    same = np.array_equal(ours.faces, theirs.faces) and np.array_equal(ours.mask, theirs.mask)
    if not (same and np.allclose(ours.vertices, theirs.vertices, atol=1e-5 * np.ptp(ours.vertices))):
        raise InputError(
            f"{name} is on another surface than the first: {theirs} with {theirs.n_vertices:,} vertices, against "
            f"{ours} with {ours.n_vertices:,}. Use at_order on a cortex, or prepare them on one template."
        )
    if set(features[0]) != set(features[1]):
        raise InputError(
            f"{name} has the features {', '.join(features[1])}, but the first has {', '.join(features[0])}. Prepare "
            "them with the same features."
        )


def _column_names(table: pd.DataFrame, first: pd.DataFrame, keys: dict[str, str]) -> dict[str, str]:
    """The first table's name for each column of ``table`` that holds the same. ``keys`` renames id and visit."""
    spelled = {simplified(name): name for name in first}
    names = {name: spelled[simplified(name)] for name in table if simplified(name) in spelled}
    for role in _SHARED_ROLES:
        if (theirs := find_role(table, role)) and (ours := find_role(first, role)) and theirs not in names:
            names[theirs] = ours
    names = {name: new for name, new in names.items() if new not in table}
    displaced = {new: f"{new} (own)" for name, new in keys.items() if name != new and new in table}
    return {name: new for name, new in names.items() if new not in keys.values()} | displaced | keys


def _in_study(table: pd.DataFrame, id: str, study: str) -> pd.DataFrame:
    """``table`` with the study's name before each id of a person or family, so that no two studies share one."""
    names = [*person_columns(table, id), *family_columns(table, id)]
    values = {name: identifiers(table[name]) for name in names} | {id: table[id].astype(str)}
    return table.assign(**{name: f"{study}:" + each for name, each in values.items()})
