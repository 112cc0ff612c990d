"""Dividing a graph into compact parts of given weights, by cutting every part in two again and again.

Lengths and weights are whole numbers, and ties go to the lower node, so that every machine cuts in the same places.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Paths are searched in blocks of whole parts, of at most this many nodes where possible, which stay in the CPU's cache.
_BLOCK = 12_000


def distances(points: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """[n] the lengths of ``points − others``, summed in a fixed order, which ``np.linalg.norm`` does not promise."""
    x, y, z = np.square(points - others).T
    return np.sqrt(x + y + z)


@dataclass(frozen=True, eq=False)
class Parts:
    """Part p has the nodes ``order[bounds[p]:bounds[p + 1]]``, listed from one of its ends to the other."""

    order: NDArray[np.int64]
    bounds: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def labels(self) -> NDArray[np.int64]:
        """[n] each node's part."""
        labels = np.empty_like(self.order)
        labels[self.order] = np.repeat(np.arange(len(self)), np.diff(self.bounds))
        return labels


class Bisection:
    """The nodes of a symmetric ``graph`` of edge lengths in :attr:`parts`, which start as ``labels`` [n] says.

    A part is cut across its diameter: with a and b its two farthest nodes, by the value of d(a) − d(b), where d is the
    length of the shortest path inside the part. That value only falls along a shortest path to a, and only rises along
    one to b, so both halves are connected, unless the cut parts nodes of equal value: to avoid that, it may move by
    ``slack`` times the part's weight. Where there is no path, the straight line between ``points`` stands in.
    """

    def __init__(
        self,
        graph: sparse.csr_array,
        points: NDArray[np.float64],
        weights: NDArray[np.int64],
        labels: NDArray[np.int64],
        slack: float = 0.0,
    ) -> None:
        self._points, self._weights, self._slack = points, weights, slack
        self._blocks = [(np.arange(len(points)), graph)]
        self.parts = Parts(np.argsort(labels, kind="stable"), np.r_[0, np.bincount(labels).cumsum()])
        centres = np.stack([np.bincount(labels, weights * axis) for axis in points.T], axis=1)
        self._from_end = distances(points, (centres / np.bincount(labels, weights)[:, None])[labels]).astype(np.int64)

    def divide(self, counts: NDArray[np.int64], first_of: int = 2) -> None:
        """Turn part p into ``counts[p]`` parts of equal weight. A cut takes one in ``first_of`` of them off."""
        while counts.max() > 1:
            # In fours where possible, so that four parts in a row lie together as siblings do.
            first = np.where(counts >= 4 * first_of, counts // (4 * first_of) * 4, np.maximum(counts // first_of, 1))
            self.cut(first, counts)
            counts = np.stack([first, counts - first], axis=1).ravel()
            self.parts = Parts(self.parts.order, self.parts.bounds[np.r_[counts > 0, True]])
            counts = counts[counts > 0]

    def cut(self, first: NDArray[np.int64] | int = 1, whole: NDArray[np.int64] | int = 2) -> None:
        """Cut part p into parts 2p, with ``first / whole`` of its weight, and 2p + 1. One node alone goes to 2p."""
        labels, starts, ends = self.parts.labels, self.parts.bounds[:-1], self.parts.bounds[1:]
        self._blocks = [block for each in self._blocks for block in _inside(*each, labels)]
        from_a = self._from_farthest(labels, self._from_end)
        from_b = self._from_farthest(labels, from_a)
        along = from_a - from_b
        along += labels * (np.ptp(along) + 1)
        order = np.argsort(along, kind="stable")
        along, total = along[order], np.r_[0, self._weights[order].cumsum()]
        weights = total[ends] - total[starts]
        wanted = total[starts] + weights * first / whole
        # A node goes to the side on which the middle of its weight lies.
        cuts = np.searchsorted((total[:-1] + total[1:]) / 2, wanted, side="right")
        # Nodes whose paths to a and b both lead through one node tie with it, and would be cut off without it.
        before, after = (np.searchsorted(along, along.take(cuts, mode="clip"), side) for side in ("left", "right"))
        untied = np.where(wanted - total[before] < total[after] - wanted, before, after)
        cuts = np.where(np.abs(total[untied] - wanted) < self._slack * weights, untied, cuts)
        cuts = np.where(first == whole, ends, np.minimum(np.maximum(cuts.clip(max=ends - 1), starts + 1), ends))
        self.parts = Parts(order, np.r_[np.stack([starts, cuts], axis=1).ravel(), len(order)])
        self._from_end = np.where(self.parts.labels % 2, from_b, from_a)

    def _from_farthest(self, labels: NDArray[np.int64], remoteness: NDArray[np.int64]) -> NDArray[np.int64]:
        """[n] the distance from the node of the same part that has the greatest ``remoteness``."""
        from scipy.sparse.csgraph import dijkstra

        count = len(labels)
        best = np.full(len(self.parts), -1)
        np.maximum.at(best, labels, remoteness * count + np.arange(count)[::-1])
        farthest, found = (count - 1 - best % count)[labels], np.empty(count)
        for nodes, graph in self._blocks:
            found[nodes] = dijkstra(graph, indices=np.flatnonzero(farthest[nodes] == nodes), min_only=True)
        if (apart := np.isinf(found)).any():
            found[apart] = distances(self._points[apart], self._points[farthest[apart]])
        return found.astype(np.int64)


def _inside(
    nodes: NDArray[np.int64], graph: sparse.csr_array, labels: NDArray[np.int64]
) -> Iterator[tuple[NDArray[np.int64], sparse.csr_array]]:
    """The ``graph`` of some ``nodes`` without its edges between parts; as two such blocks if it is large."""
    own = labels[nodes].astype(np.int32)
    kept = own.repeat(np.diff(graph.indptr)) == own.take(graph.indices)
    rows = np.r_[0, kept.cumsum(dtype=np.int32)][graph.indptr].astype(np.int32)
    graph = sparse.csr_array((graph.data[kept], graph.indices[kept].astype(np.int32), rows), shape=graph.shape)
    first = own <= (own.min() + own.max()) // 2
    if len(nodes) <= _BLOCK or first.all():
        yield nodes, graph
    else:
        yield from ((nodes[half], graph[half][:, half]) for half in (first, ~first))
