"""The subdivided icosahedron in FreeSurfer's vertex and face order: orders 5, 6 and 7 are fsaverage5, 6 and 7."""

from functools import cache, cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.hierarchy import Pooling
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.subdivision import subdivision, vertex_count

MAX_ORDER = 7


class Icosphere(Mesh):
    """The unit sphere as a divided icosahedron, in FreeSurfer's order. A coarser one is a prefix of its vertices.

    Parameters
    ----------
    order
        0 to 7, for 10·4^order + 2 vertices. Orders 5, 6 and 7 are the spheres of fsaverage5, 6 and 7.

    Examples
    --------
    >>> import geosurf as gs
    >>> sphere = gs.Icosphere(5)
    >>> sphere.vertices.shape, sphere.faces.shape
    ((10242, 3), (20480, 3))
    """

    def __init__(self, order: int) -> None:
        if not isinstance(order, Integral) or not 0 <= order <= MAX_ORDER:
            raise InputError(f"An icosphere's order is a whole number from 0 to {MAX_ORDER}; got {order!r}.")
        self.order: int = int(order)
        self.vertices, self.faces, _ = subdivision(self.order)

    def __repr__(self) -> str:
        return f"Icosphere({self.order})"

    @property
    def parents(self) -> NDArray[np.int64]:
        """[V − V_coarser, 2] the coarser sphere's edge that each new vertex halves."""
        return subdivision(self.order).parents

    @cached_property
    def pooling(self) -> Pooling:
        """The step to the order below, whose mean has seven slots: pentagons count their centre twice."""
        if not self.order:
            raise InputError("The icosphere of order 0 has no coarser one to pool to.")
        return Pooling(self.adjacency, np.arange(vertex_count(self.order - 1)), slots=7)

    @cached_property
    def coarser(self) -> "Icosphere | None":
        return icosphere(self.order - 1) if self.order else None

    @cached_property
    def charts(self) -> NDArray[np.int64]:
        """[5, n + 1, 2n + 1] with n = 2^order: the sphere cut into five grids from pole to pole (Cohen et al. 2019).

        Neighbours in a row, a column or an antidiagonal share an edge. Without its first row and last column, each
        chart holds a fifth of the vertices other than the poles.
        """
        if self.coarser is None:
            return np.array([[[0, 1 + (c + 1) % 5, 6 + (c + 2) % 5], [1 + c, 6 + (c + 1) % 5, 11]] for c in range(5)])
        coarse, count = self.coarser.charts, self.coarser.n_vertices
        halving = sparse.csr_array((np.arange(count, self.n_vertices), tuple(self.parents.T)), shape=(count, count))
        halving += halving.T
        charts = np.empty((5, 2 * coarse.shape[1] - 1, 2 * coarse.shape[2] - 1), dtype=np.int64)
        charts[:, ::2, ::2] = coarse
        for middle, one, other in (
            (charts[:, ::2, 1::2], coarse[:, :, :-1], coarse[:, :, 1:]),
            (charts[:, 1::2, ::2], coarse[:, :-1], coarse[:, 1:]),
            (charts[:, 1::2, 1::2], coarse[:, 1:, :-1], coarse[:, :-1, 1:]),
        ):
            middle[:] = halving[one.ravel(), other.ravel()].reshape(middle.shape)
        return charts

    def _ring_ranks(self) -> NDArray[np.int64]:
        """A ring starts at the next vertex in its chart's row, so that a filter points one way all over a chart."""
        start = np.full(self.n_vertices, -1)
        start[self.charts[:, 1:, :-1]] = self.charts[:, 1:, 1:]
        return (self.adjacency.indices != start.repeat(np.diff(self.adjacency.indptr))).astype(np.int64)

    @property
    def finest_grid(self) -> int:
        return self.order

    def patches(self, grid: int) -> NDArray[np.int64]:
        """[20·4^grid, M] the vertices inside each face of the icosphere of order ``grid``, edges included.

        Column j is the same place in every triangle, and patches 4p to 4p + 3 make up patch p of the grid above.
        """
        if not 0 <= grid <= self.order:
            raise InputError(f"Patches of {self} need a grid from 0 to {self.order}; got {grid}.")
        nested = np.arange(20)
        for order in range(self.order):
            appended = 20 * 4**order + 3 * nested
            nested = np.stack([nested, appended, appended + 1, appended + 2], axis=1).ravel()
        corners = self.faces[nested].reshape(20 * 4**grid, -1)
        # Every face is divided by the same rule, so one patch shows which corners repeat in all of them.
        return corners[:, np.sort(np.unique(corners[0], return_index=True)[1])]

    def upsample(self, values: NDArray[Any], order: int) -> NDArray[Any]:
        """Interpolate ``values`` [V, ...] linearly onto the finer icosphere of ``order``."""
        for finer in range(self.order + 1, order + 1):
            values = np.concatenate([values, values[subdivision(finer).parents].mean(axis=1)])
        return values


@cache
def icosphere(order: int) -> Icosphere:
    """The shared instance of an order, whose neighbours and areas are computed once per process."""
    return Icosphere(order)
