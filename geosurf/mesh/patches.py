"""Nested patches of about equal area on any triangle mesh. They depend on its shape, not on how it is numbered."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.mesh.bisection import Bisection, Parts, distances
from geosurf.mesh.vertex_sets import padded

# Lengths are counted in about a thousandth of an edge.
_STEPS_PER_EDGE = 1024
# An island with less of the area than this, or beyond this many, shares patches with the land nearest to it.
_SMALLEST_ISLAND, _MOST_ISLANDS = 0.003, 50
# The share of a patch's area by which its cut may miss the middle, so that both halves are connected.
_SLACK = 0.125
_GROWING = Lock()


class PatchTree:
    """The vertices inside ``mask``, divided into :attr:`n_roots` patches that are then halved as often as asked.

    There are 20 roots, as an icosahedron has faces, or at least 40 where the mesh falls apart into islands. Each island
    gets roots in proportion to its area, so that no patch spans two of them, nor two of the ``pieces``.
    """

    def __init__(
        self, vertices: NDArray[np.float64], faces: NDArray[np.int64], mask: NDArray[np.bool_], pieces: Sequence[slice]
    ) -> None:
        piece = np.repeat(np.arange(len(pieces)), [run.stop - run.start for run in pieces])
        by_place = np.lexsort([*vertices.T[::-1], piece, ~mask])
        self._vertex = by_place[: mask.sum()]
        """[n] the vertex that each node is. Nodes are numbered by their coordinates."""
        node_of = np.empty_like(by_place)
        node_of[by_place] = np.arange(len(by_place))
        points, corners = vertices[by_place], np.sort(node_of[faces], axis=1)
        edge = np.median(distances(points[corners[:, 0]], points[corners[:, 1]]))
        points = np.ldexp(points, -np.frexp(edge)[1]) * _STEPS_PER_EDGE
        count = len(self._vertex)
        areas, points = _areas(points, corners)[:count], points[:count]
        start, end = corners[:, [0, 1, 0]].ravel(), corners[:, [1, 2, 2]].ravel()
        proper = (start != end) & (end < count)
        links = sparse.csr_array((proper[proper], (start[proper], end[proper])), shape=(count, count))
        island, bridges = _islands(links, points, areas, piece[self._vertex])
        roots = _apportion(np.bincount(island, areas).astype(np.float64))
        self.n_roots = int(roots.sum())
        self._bisection = Bisection(_with_lengths(links + bridges, points), points, areas, island, _SLACK)
        self._roots = roots
        self._levels: list[Parts] = []

    def table(self, halvings: int) -> NDArray[np.int64]:
        """[n_roots · 2^halvings, M] each patch's vertices from one end to the other, padded with −1.

        Patches 2p and 2p + 1 make up patch p of the level above. Both halves of a single vertex are that vertex.
        """
        parts = self._parts(halvings)
        table = padded(self._vertex[parts.order], np.diff(parts.bounds))
        # An empty part follows the single vertex from which it was cut.
        return table[np.maximum.accumulate(np.where(table[:, 0] < 0, 0, np.arange(len(table))))]

    def _parts(self, halvings: int) -> Parts:
        with _GROWING:
            while len(self._levels) <= halvings:
                self._bisection.cut() if self._levels else self._bisection.divide(self._roots)
                self._levels.append(self._bisection.parts)
        return self._levels[halvings]


def equal_groups(neighbours: sparse.csr_array, size: int) -> NDArray[np.int64]:
    """[n / size, size] compact groups of the nodes of a graph, whose borders cross those of repeated halving."""
    from scipy.sparse.csgraph import connected_components

    count = neighbours.shape[0]
    firsts = np.unique(connected_components(neighbours, directed=False)[1], return_index=True)[1]
    chain = sparse.csr_array((np.ones(len(firsts) - 1), (firsts[:-1], firsts[1:])), shape=(count, count))
    graph = sparse.csr_array(((neighbours + chain + chain.T) > 0).astype(np.float64))
    # Edges of slightly different lengths leave few ties, which would be settled without regard to place.
    graph.data += _STEPS_PER_EDGE + (graph.indices + graph.tocoo().row) * 7919 % 64
    bisection = Bisection(graph, np.zeros((count, 3)), np.ones(count, np.int64), np.zeros(count, np.int64))
    bisection.divide(np.array([count // size]), first_of=3)
    return bisection.parts.order.reshape(-1, size)


def _areas(points: NDArray[np.float64], corners: NDArray[np.int64]) -> NDArray[np.int64]:
    """[V] whole numbers from 1, in proportion to the area around each vertex."""
    a, b, c = points[corners.T]
    doubled = distances(np.cross(b - a, c - a), np.zeros(3))
    steps = np.rint(np.ldexp(doubled, -np.frexp(doubled.max())[1]) * 2**20)
    return np.bincount(corners.ravel(), np.repeat(steps, 3), len(points)).astype(np.int64) + 1


def _with_lengths(links: sparse.csr_array, points: NDArray[np.float64]) -> sparse.csr_array:
    edges = sparse.triu(links + links.T, format="coo")
    lengths = np.rint(distances(points[edges.row], points[edges.col])) + 1
    graph = sparse.csr_array((lengths, (edges.row, edges.col)), shape=links.shape)
    return sparse.csr_array(graph + graph.T)


def _islands(
    links: sparse.csr_array, points: NDArray[np.float64], areas: NDArray[np.int64], piece: NDArray[np.int64]
) -> tuple[NDArray[np.int64], sparse.csr_array]:
    """[n] each node's island, and the edges [n, n] that tie the smallest islands to the nearest land of their piece."""
    from scipy.sparse.csgraph import connected_components

    component = connected_components(links, directed=False)[1]
    sizes = np.bincount(component, areas)
    largest = np.argsort(-sizes, kind="stable")
    own = (sizes >= _SMALLEST_ISLAND * sizes.sum()) & (largest.argsort() < _MOST_ISLANDS)
    piece_of = piece[np.unique(component, return_index=True)[1]]
    own[largest[np.unique(piece_of[largest], return_index=True)[1]]] = True
    host, land = np.arange(len(points)), own[component]
    for each in np.unique(piece[~land]):
        from scipy.spatial import KDTree

        shore, strays = np.flatnonzero(land & (piece == each)), np.flatnonzero(~land & (piece == each))
        host[strays] = shore[KDTree(points[shore]).query(points[strays])[1]]
    strays = np.flatnonzero(~land)
    bridges = sparse.csr_array((np.ones(len(strays), bool), (strays, host[strays])), shape=links.shape)
    return np.unique(component[host], return_inverse=True)[1], bridges


def _apportion(areas: NDArray[np.float64]) -> NDArray[np.int64]:
    """The number of roots of each island: at least one, a multiple of four in all, and as near in area as can be."""
    roots = np.ones(len(areas), np.int64)
    for _ in range((20 if len(areas) == 1 else 20 * max(2, -(-len(areas) // 4))) - len(areas)):
        roots[np.argmax(areas / np.sqrt(roots * (roots + 1)))] += 1
    return roots
