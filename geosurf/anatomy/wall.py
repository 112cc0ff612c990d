"""The medial wall, whose border differs from one pipeline, template and person to the next."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.orders import cortex_mask, order_of_map
from geosurf.anatomy.templates import desikan_killiany
from geosurf.errors import InputError
from geosurf.mesh.icosphere import icosphere

BAND_RINGS = 4
"""How far another pipeline's wall may reach into our cortex, in rings of fsaverage5: about 12 mm."""
MAX_BORDER = 0.04
MAX_STRAY = 0.01
MAX_HOLE = 0.001
"""Shares of a hemisphere's vertices: empty along the wall, 0 elsewhere, and 0 in one connected piece."""

Fronts = tuple[tuple[NDArray[np.int64], sparse.csr_array], ...]
"""Rings of vertices, each with the matrix that gives the means of their neighbours that are filled by then."""


@dataclass(frozen=True)
class _Gaps:
    """Empty cortex vertices: the ``border`` along the wall, the ``fronts`` that fill it, and the ``stray`` rest."""

    border: NDArray[np.int64]
    fronts: Fronts
    stray: NDArray[np.int64]
    largest_hole: NDArray[np.int64]


def is_walled(values: NDArray[np.float32], side: int) -> bool:
    """Whether one hemisphere's map is empty (0 or NaN) on most of the medial wall and filled on most of the cortex."""
    on_wall = values[_wall(order_of_map(values), side)]
    empty = np.count_nonzero(~(np.abs(on_wall) > 0))
    return bool(empty > 0.5 * len(on_wall) and np.count_nonzero(values == 0) < len(on_wall) + 0.1 * len(values))


def clear_wall(values: NDArray[np.float32], side: int, *, never_zero: bool = False) -> None:
    """In one hemisphere's [V] map, set the wall to 0 and fill the empty cortex along it from its neighbours, in place.

    NaN is empty. So is 0, in a map that marks the wall with it or of a measure that is ``never_zero``, like thickness.
    NaN anywhere else is an error, and so are more zeros of such a measure than FreeSurfer leaves here and there.
    """
    order = order_of_map(values)
    wall = _wall(order, side)
    zero_is_empty = never_zero or (is_walled(values, side) and not np.isnan(values[wall]).any())
    values[wall] = 1
    usable = np.isfinite(values)
    if zero_is_empty:
        usable &= values != 0
    values[wall] = 0
    if usable.all():
        return
    gaps = _gaps(order, side, np.flatnonzero(~usable).tobytes())
    if len(missing := gaps.stray[~np.isfinite(values[gaps.stray])]):
        raise InputError(f"has NaN or infinite values inside the cortex, at {_places(missing, order, side)}.")
    if never_zero and len(gaps.stray) > MAX_STRAY * len(values):
        raise InputError(f"is 0, which means no measurement, at {_places(gaps.stray, order, side)}.")
    if never_zero and len(gaps.largest_hole) > max(3, MAX_HOLE * len(values)):
        raise InputError(f"has a hole of zeros inside the cortex, at {_places(gaps.largest_hole, order, side)}.")
    if order > 2 and len(gaps.border) > MAX_BORDER * len(values):
        raise InputError(f"is empty far beyond the medial wall, at {_places(gaps.border, order, side)}.")
    values[gaps.border] = 0
    if sum(len(front) for front, _ in gaps.fronts) < len(gaps.border):  # specks of cortex with wall all round
        values[gaps.border] = np.median(values[usable & cortex_mask(order)[side]])
    for front, means in gaps.fronts:
        values[front] = means @ values


def _places(vertices: NDArray[np.int64], order: int, side: int) -> str:
    atlas = desikan_killiany(order)
    region = atlas.names[np.bincount(atlas.labels.reshape(2, -1)[side, vertices]).argmax()]
    if len(vertices) == 1:
        return f"vertex {vertices[0]}, in {region}"
    return f"{len(vertices):,} vertices ({vertices[0]} is the first), most of them in {region}"


@cache
def _wall(order: int, side: int) -> NDArray[np.int64]:
    return np.flatnonzero(~cortex_mask(order)[side])


@cache
def _band(order: int, side: int) -> NDArray[np.bool_]:
    reached = ~cortex_mask(order)[side]
    for _ in range(max(1, BAND_RINGS * 2**order // 2**5)):
        reached = reached | (icosphere(order).adjacency @ reached > 0)
    return reached


@lru_cache(maxsize=16)
def _gaps(order: int, side: int, empty_vertices: bytes) -> _Gaps:
    """Cached, since the maps of one pipeline are mostly empty at the same vertices."""
    from scipy.sparse.csgraph import connected_components

    empty, mask = np.frombuffer(empty_vertices, np.int64), cortex_mask(order)[side]
    adjacency = icosphere(order).adjacency
    near = empty[_band(order, side)[empty]]
    pieces = connected_components(adjacency[near][:, near], directed=False)[1]
    border = near[np.isin(pieces, pieces[adjacency[near] @ ~mask > 0])]
    stray = np.setdiff1d(empty, border, assume_unique=True)
    holes = connected_components(adjacency[stray][:, stray], directed=False)[1]

    known = mask.copy()
    known[empty] = False
    largest = stray[holes == np.bincount(holes, minlength=1).argmax()]
    return _Gaps(border, filling_fronts(adjacency, known, border), stray, largest)


def filling_fronts(adjacency: sparse.csr_array, known: NDArray[np.bool_], waiting: NDArray[np.int64]) -> Fronts:
    """How to fill ``waiting`` ring by ring from the ``known`` [V] vertices. Those cut off from them are in no ring."""
    fronts, filled = [], known.astype(np.float32)
    while (reachable := adjacency[waiting] @ filled > 0).any():
        front, waiting = waiting[reachable], waiting[~reachable]
        means = adjacency[front]
        means.data = filled[means.indices] / np.repeat(means @ filled, np.diff(means.indptr))
        means.eliminate_zeros()
        fronts.append((front, means))
        filled[front] = 1
    return tuple(fronts)
