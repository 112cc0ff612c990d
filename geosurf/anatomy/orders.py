"""Maps on the cortex from one icosphere order to another, with the medial wall kept out."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.templates import desikan_killiany
from geosurf.mesh.icosphere import MAX_ORDER, icosphere, vertex_count


def order_of(n_vertices: float) -> int | None:
    """The order of the icosphere with this many vertices, if there is one."""
    return next((order for order in range(MAX_ORDER + 1) if vertex_count(order) == n_vertices), None)


def order_of_map(values: NDArray[np.float32]) -> int:
    """The order of one hemisphere's ``values`` [V, ...], which are known to lie on an icosphere."""
    order = order_of(len(values))
    assert order is not None
    return order


@cache
def cortex_mask(order: int) -> NDArray[np.bool_]:
    """[2, V] True on cortex, for the left and the right hemisphere."""
    return desikan_killiany(order).labels.reshape(2, -1) >= 0


def change_order(values: NDArray[np.float32], side: int, order: int) -> NDArray[np.float32]:
    """One hemisphere's [V, ...] values at ``order``: area-weighted means going coarser, interpolated going finer.

    Coarsening takes one order at a time, so stopping on the way and going on later gives the very same numbers.
    """
    current = order_of_map(values)
    if order > current:
        values = icosphere(current).upsample(values, order)
        values[~cortex_mask(order)[side]] = 0
    for finer in range(current, order, -1):
        values = _coarsening(finer, side) @ values
    return values


@cache
def _coarsening(order: int, side: int) -> sparse.csr_array:
    """[V_coarser, V] each vertex's mean over itself and half of each neighbour. Rows of the wall are empty."""
    sphere, mask, count = icosphere(order), cortex_mask(order)[side], vertex_count(order - 1)
    rows = np.concatenate([np.arange(count), sphere.parents.ravel()])
    columns = np.concatenate([np.arange(count), np.repeat(np.arange(count, sphere.n_vertices), 2)])
    kept = mask[rows] & mask[columns]
    rows, columns = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    weights = sphere.vertex_areas[columns] * np.where(columns < count, 1, 0.5)
    weights /= np.bincount(rows, weights)[rows]
    return sparse.csr_array((weights.astype(np.float32), (rows, columns)), shape=(count, sphere.n_vertices))
