"""Ever coarser versions of a mesh, and the matrices that carry values between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.mesh.vertex_sets import averaging, padded_columns

FEWEST_VERTICES = 8
"""A mesh is not pooled to fewer vertices than this."""


@dataclass(frozen=True, eq=False)
class Pooling:
    """One step down from a mesh with ``adjacency`` [V, V] to its vertices ``kept`` [V'].

    No two kept vertices are neighbours, and every other vertex has a kept neighbour.
    """

    adjacency: sparse.csr_array
    kept: NDArray[np.int64]
    slots: int = 0
    """A ring with its centre counts as at least this many vertices, by repeating the centre: 7 on an icosphere."""

    @cached_property
    def down(self) -> sparse.csr_array:
        """[V', V] the mean over each kept vertex and its ring."""
        rings = self.adjacency[self.kept].astype(np.float64)
        repeats = np.maximum(self.slots - rings.sum(axis=1), 1)
        return averaging(rings + sparse.diags_array(repeats) @ self._selection)

    @cached_property
    def up(self) -> sparse.csr_array:
        """[V, V'] a kept vertex keeps its value, and any other takes the mean of its kept neighbours."""
        return averaging((self.adjacency[self.kept] + self._selection).T)

    @property
    def _selection(self) -> sparse.csr_array:
        return sparse.eye_array(self.adjacency.shape[0], format="csr")[self.kept]

    def coarse_faces(self, faces: NDArray[np.int64]) -> NDArray[np.int64]:
        """The faces that are left, each once, when every vertex collapses into its first kept neighbour."""
        merged = np.minimum.reduceat(self.up.indices, self.up.indptr[:-1]).astype(np.int64)[faces]
        merged = merged[(merged != merged[:, [1, 2, 0]]).all(axis=1)]
        return merged[np.sort(np.unique(np.sort(merged, axis=1), axis=0, return_index=True)[1])]


def spread_vertices(adjacency: sparse.csr_array) -> NDArray[np.int64]:
    """About a quarter of the vertices, evenly spread: each, in order, that is no neighbour of one taken before."""
    free = np.ones(adjacency.shape[0], dtype=bool)
    bounds = adjacency.indptr.tolist()
    for vertex in range(len(free)):
        if free[vertex]:
            free[adjacency.indices[bounds[vertex] : bounds[vertex + 1]]] = False
    return np.flatnonzero(free)


def cells(count: int, steps: Sequence[Pooling]) -> NDArray[np.int64]:
    """[V', M] padded with −1: which of ``count`` vertices lie nearest to each vertex that is left after ``steps``.

    Nearest is having the greatest weight in interpolation. A vertex midway between two lies in both cells.
    """
    weights = sparse.eye_array(count, format="csr")
    for step in steps:
        weights = weights @ step.up
    greatest = np.maximum.reduceat(weights.data, weights.indptr[:-1])
    weights.data = weights.data > np.repeat(greatest, np.diff(weights.indptr)) - 1e-9
    weights.eliminate_zeros()
    return padded_columns(weights.T)
