"""Neighbours in order around each vertex, and the spirals that wind outwards through them.

Only the faces decide an order, never a comparison of lengths, so that it is the same on every machine.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


class Rings:
    """Every vertex's neighbours in the direction that its faces wind, as one flat list of directed edges.

    The edges of vertex v are ``first[v]`` to ``first[v] + valence[v]``, and ``neighbour`` says where each leads. An
    open ring runs from boundary to boundary. A closed one starts at the edge of least ``rank``, which holds a number
    for each entry of ``adjacency``. Where several fans of faces meet in a vertex, one follows the other.
    """

    def __init__(self, faces: NDArray[np.int64], adjacency: sparse.csr_array, rank: NDArray[np.int64]) -> None:
        self.first, self.valence = adjacency.indptr[:-1].astype(np.int64), np.diff(adjacency.indptr)
        count = len(self.first)
        centre = np.repeat(np.arange(count), self.valence)
        numbers = sparse.csr_array((np.arange(adjacency.nnz), adjacency.indices, adjacency.indptr), (count, count))
        proper = faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)]
        following = np.full(adjacency.nnz, -1)
        if len(proper):
            corner, left, right = (proper[:, turn].ravel() for turn in ([0, 1, 2], [1, 2, 0], [2, 0, 1]))
            np.maximum.at(following, numbers[corner, left], numbers[corner, right])
        inside = np.bincount(following + 1, minlength=adjacency.nnz + 1)[1:] > 0
        walked = self._walk(following, np.argsort((2 * centre + inside) * count + rank, kind="stable"))
        self.neighbour = adjacency.indices[walked].astype(np.int64)
        # The adjacency is symmetric, so its transpose lists each edge's reverse in the same place.
        self._reverse = np.argsort(walked)[numbers.T.tocsr().data[walked]]

    def _walk(self, following: NDArray[np.int64], starts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Step around all vertices at once, taking a vertex's next unused entry of ``starts`` where a fan ends."""
        walked, used = np.empty_like(following), np.zeros(len(following), dtype=bool)
        next_start, active = self.first.copy(), np.flatnonzero(self.valence)
        edge = np.full(len(active), -1)
        for step in range(self.valence.max()):
            while (stuck := (edge < 0) | used[edge]).any():
                edge[stuck] = starts[next_start[active[stuck]]]
                next_start[active[stuck]] += 1
            walked[self.first[active] + step], used[edge] = edge, True
            more = self.valence[active] > step + 1
            active, edge = active[more], following[edge[more]]
        return walked

    def spirals(self, length: int) -> NDArray[np.int64]:
        """[V, length] each vertex, its ring, and the rings beyond; the vertex again where its component runs out.

        This is a breadth-first search that goes round each vertex from the edge by which it was reached.
        """
        count = len(self.first)
        spiral = np.tile(np.arange(count), (length, 1))
        way_back = np.tile(self.first, (length, 1))
        found = np.ones(count, dtype=np.int64)
        for place in range(length - 1):
            active, step = np.flatnonzero((found > place) & (found < length)), 0
            while len(active := active[(found[active] < length) & (self.valence[spiral[place, active]] > step)]):
                around = spiral[place, active]
                first = self.first[around]
                edge = first + (way_back[place, active] - first + step) % self.valence[around]
                reached = self.neighbour[edge]
                new = (spiral[: found[active].max()].take(active, axis=1) != reached).all(axis=0)
                grown = active[new]
                spiral[found[grown], grown], way_back[found[grown], grown] = reached[new], self._reverse[edge[new]]
                found[grown] += 1
                step += 1
        return np.ascontiguousarray(spiral.T)
