"""Threshold-free cluster enhancement (Smith and Nichols 2009), as the exact integral."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.stats.inputs import as_numbers, surface_of

_LEVELS = 4096


@dataclass(frozen=True, eq=False)
class Graph:
    """Some of a surface's vertices with their neighbours and areas."""

    vertices: NDArray[np.int64]
    starts: NDArray[np.uint32]
    neighbours: NDArray[np.uint32]
    areas: NDArray[np.float64]

    @classmethod
    def of(cls, surface: Mesh, inside: NDArray[np.bool_]) -> "Graph":
        vertices = np.flatnonzero(inside)
        links = surface.adjacency[vertices][:, vertices]
        return cls(
            vertices, links.indptr.astype(np.uint32), links.indices.astype(np.uint32), surface.vertex_areas[vertices]
        )

    def enhance(self, values: NDArray[Any], extent: float = 1.0, height: float = 2.0) -> NDArray[np.float64]:
        """[vertices] the enhanced ``values``, with their signs."""
        sizes = np.abs(values, dtype=np.float64)
        order = np.argsort(-sizes).astype(np.uint32)
        integrals, links = sizes ** (height + 1) / (height + 1), (self.starts, self.neighbours, self.areas)
        return np.sign(values) * _integrate(order, values < 0, integrals, *links, float(extent))

    def largest(self, values: NDArray[np.float32]) -> float:
        """The greatest magnitude of :meth:`enhance`, which is all that a permutation needs, to about four digits."""
        return float(_largest(values, self.starts, self.neighbours, self.areas))


def tfce(
    values: ArrayLike, surface: Mesh | None = None, *, extent: float = 1.0, height: float = 2.0
) -> NDArray[np.float64]:
    """Threshold-free cluster enhancement: at each vertex, the integral of ``area(h)**extent · h**height`` over h.

    ``area(h)`` is that of the cluster around the vertex in which the values are at least h. Negative values are
    enhanced in the same way and keep their sign. The defaults and the result are those of ``wb_command -metric-tfce``.

    Parameters
    ----------
    values
        [vertices] a map of a statistic such as t, or [maps, vertices]. NaN counts as 0.
    surface
        The mesh, whose vertex areas are used: for a cortex, those of the template's white surface. Vertices outside
        its mask take no part. By default it is fsaverage5, 6 or 7, by the number of values.
    extent, height
        The exponents E and H.

    Returns
    -------
    numpy.ndarray
        Shaped like ``values``.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(3)
    >>> enhanced = gs.stats.tfce(np.where(cortex.atlas.labels == 5, -3.0, 0), cortex)
    >>> bool(enhanced.min() < 0 == enhanced.max())
    True
    """
    maps = np.nan_to_num(np.atleast_2d(as_numbers(values)))
    if maps.ndim != 2 or (surface := surface_of(maps.shape[1], surface)) is None:
        raise InputError(f"tfce takes [vertices] or [maps, vertices], and their surface; got {np.shape(values)}.")
    if not (extent >= 0 and height >= 0):
        raise InputError(f"The exponents can't be negative; got extent={extent!r} and height={height!r}.")
    graph, enhanced = Graph.of(surface, surface.mask), np.zeros(maps.shape)
    for row, each in zip(enhanced, maps, strict=True):
        row[graph.vertices] = graph.enhance(each[graph.vertices], extent, height)
    return enhanced.reshape(np.shape(values))


@numba.njit(cache=True, nogil=True)
def _by_size(values: Any) -> Any:
    """The vertices from the largest magnitude down, by a counting sort into fine levels."""
    count, top = len(values), 1e-30
    for value in values:
        top = max(top, abs(value))
    levels, ends = np.empty(count, np.uint32), np.zeros(_LEVELS + 2, np.uint32)
    for vertex in range(count):
        levels[vertex] = (top - abs(values[vertex])) * (_LEVELS / top)
    for vertex in range(count):
        ends[levels[vertex] + 1] += 1
    for level in range(_LEVELS):
        ends[level + 1] += ends[level]
    order = np.empty(count, np.uint32)
    for vertex in range(count):
        order[ends[levels[vertex]]] = vertex
        ends[levels[vertex]] += 1
    return order


@numba.njit(cache=True, nogil=True)
def _largest(values: Any, starts: Any, neighbours: Any, areas: Any) -> Any:
    """With the default exponents a peak's integral is a sum over its cluster, of area · h³ / 3.

    h is the lower of a vertex's height and that at which it joins the peak's cluster. So a cluster needs only its area
    and its best peak's sum, and a vertex only the number of the peak from which it was reached.
    """
    count, none, one = len(values), np.uint32(2**32 - 1), np.uint32(1)
    labels = np.empty((2, count), np.uint32)
    labels[:] = none
    parent, area, best, peaks = np.empty(count, np.uint32), np.zeros(count), np.zeros(count), np.uint32(0)
    for vertex in _by_size(values):
        label, height = labels[np.uint32(values[vertex] < 0)], np.float64(abs(values[vertex]))
        integral, lowest, highest = height * height * height / 3, none, np.uint32(0)
        # Without a branch, which the processor could not predict. Adding one turns ``none`` into 0.
        for link in range(starts[vertex], starts[vertex + 1]):
            other = label[neighbours[link]]
            lowest, highest = min(lowest, other), max(highest, np.uint32(other + one))
        if lowest == none:
            root = parent[peaks] = peaks
            peaks += one
        else:
            root = lowest
            while parent[root] != root:
                root = parent[root]
            for link in range(starts[vertex], starts[vertex + 1] if highest != lowest + one else starts[vertex]):
                other = label[neighbours[link]]
                other = root if other == none else other
                while parent[other] != other:
                    parent[other] = parent[parent[other]]
                    other = parent[other]
                if other != root:
                    root, other = min(root, other), max(root, other)
                    best[root] = max(best[root] + area[other] * integral, best[other] + area[root] * integral)
                    area[root], parent[other] = area[root] + area[other], root
        label[vertex] = root
        area[root] += areas[vertex]
        best[root] += areas[vertex] * integral
    return best.max()


@numba.njit(cache=True, nogil=True)
def _integrate(
    order: Any, negative: Any, integrals: Any, starts: Any, neighbours: Any, areas: Any, extent: float
) -> Any:
    """Lower the threshold vertex by vertex, joining clusters by union-find; then sum each vertex's way down.

    A vertex stands for its cluster as it is from that vertex's height down to the next vertex that joins, ``below``.
    ``integrals`` is that of ``h**height`` from 0 to each vertex's height. The two signs have a forest each.
    """
    count = len(order)
    none = np.uint32(count)
    forests = np.empty((2, count + 1), np.uint32)
    forests[:] = none
    below, newest, area = np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count)
    for vertex in order:
        parent, root, size = forests[np.uint32(negative[vertex])], none, areas[vertex]
        for link in range(starts[vertex], starts[vertex + 1]):
            other = parent[neighbours[link]]
            # Nearly all neighbours are not reached yet or in the cluster at hand: one test for both is well predicted.
            if (other == none) | (other == root):
                continue
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            parent[neighbours[link]] = other
            if other == root:
                continue
            joined = area[newest[other]]
            below[newest[other]] = vertex
            if root == none:
                root = other
            elif joined > size:
                parent[root], root = other, other
            else:
                parent[other] = root
            size += joined
        root = vertex if root == none else root
        parent[vertex], newest[root], below[vertex], area[vertex] = root, vertex, none, size
    enhanced = np.empty(count)
    for place in range(count - 1, -1, -1):
        vertex = order[place]
        weight, lower = area[vertex] if extent == 1 else area[vertex] ** extent, below[vertex]
        if lower == none:
            enhanced[vertex] = weight * integrals[vertex]
        else:
            enhanced[vertex] = enhanced[lower] + weight * (integrals[vertex] - integrals[lower])
    return enhanced
