"""Maps to regional numbers: a region's signed sum divided by its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.hierarchy import membership
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh


@dataclass(frozen=True, eq=False)
class RegionSums:
    """``sums`` [scans, regions] of some maps, and the regions' ``sizes`` [regions] or [scans, regions]."""

    names: Sequence[str]
    sums: NDArray[np.float64]
    sizes: NDArray[np.float64]

    def with_parents(self) -> "RegionSums":
        """The regions, followed by every concept of the hierarchy above them, which adds up its regions."""
        parents, inside = membership(self.names)
        new = [parent not in self.names for parent in parents]
        sums, sizes = (np.concatenate([part, part @ inside[:, new]], axis=-1) for part in (self.sums, self.sizes))
        return RegionSums([*self.names, *(name for name in parents if name not in self.names)], sums, sizes)

    def density(self, kind: str) -> pd.DataFrame:
        """Sum over size, in columns ``kind:region``. A region that a scan lacks is missing, not zero."""
        sizes = np.where(self.sizes > 0, self.sizes, np.nan)
        return pd.DataFrame(self.sums / sizes, columns=[f"{kind}:{name}" for name in self.names])


def atlas_for(surface: Mesh, atlas: Atlas | None = None) -> Atlas:
    """``atlas`` checked against the surface, or by default its own: Desikan-Killiany on a cortex, else its patches."""
    if atlas is None:
        return surface.atlas or patch_atlas(surface)
    if np.shape(atlas.labels) != (surface.n_vertices,):
        raise InputError(f"The atlas labels {len(atlas.labels):,} vertices, but {surface} has {surface.n_vertices:,}.")
    return atlas


@lru_cache(maxsize=8)
def patch_atlas(surface: Mesh) -> Atlas:
    """The coarsest patches as regions, for a surface that has none: ``patch_01``, or ``lh_patch_01`` on a piece."""
    patches = surface.patches(0)
    labels = np.full(surface.n_vertices, -1)
    labels[patches[patches >= 0]] = np.nonzero(patches >= 0)[0]
    names, digits = [], len(str(len(patches)))
    for piece, run in surface.pieces.items():
        count = np.count_nonzero((run.start <= patches[:, 0]) & (patches[:, 0] < run.stop))
        names += [f"{piece and f'{piece}_'}patch_{number + 1:0{digits}}" for number in range(count)]
    return Atlas(np.where(surface.mask, labels, -1), tuple(names))


def region_members(surface: Mesh, atlas: Atlas | None = None) -> tuple[list[str], sparse.csr_array]:
    """The regions that have a vertex outside the medial wall, and [regions, V] 1 at those vertices."""
    atlas = atlas_for(surface, atlas)
    vertices = np.flatnonzero((atlas.labels >= 0) & surface.mask)
    present, region = np.unique(atlas.labels[vertices], return_inverse=True)
    members = sparse.csr_array((np.ones(len(vertices)), (region, vertices)), shape=(len(present), surface.n_vertices))
    return [atlas.names[label] for label in present], members


def area_shares(surface: Mesh, atlas: Atlas | None = None) -> sparse.csr_array:
    """[regions, V] each vertex's share of its region's area."""
    areas = region_members(surface, atlas)[1] * surface.vertex_areas
    return sparse.csr_array(areas / areas.sum(axis=1)[:, None])


def region_sums(maps: NDArray[Any], surface: Mesh, atlas: Atlas | None = None) -> RegionSums:
    """The sums of ``maps`` [scans, V] in each region, whose size is its area: mm² of white surface on a cortex."""
    names, members = region_members(surface, atlas)
    # Row by row, so that memory-mapped maps are never copied whole.
    sums = np.array([members @ row for row in maps]).reshape(len(maps), len(names))
    return RegionSums(names, sums, members @ surface.vertex_areas)
