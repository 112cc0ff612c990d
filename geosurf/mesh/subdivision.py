"""The icosahedron and its subdivisions as plain arrays, in FreeSurfer's order."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# fmt: off
_ICOSAHEDRON = [
    (0, 3, 4), (0, 4, 5), (0, 5, 1), (0, 1, 2), (0, 2, 3),
    (3, 2, 8), (3, 8, 9), (3, 9, 4), (4, 9, 10), (4, 10, 5),
    (5, 10, 6), (5, 6, 1), (1, 6, 7), (1, 7, 2), (2, 7, 8),
    (8, 11, 9), (9, 11, 10), (10, 11, 6), (6, 11, 7), (7, 11, 8),
]
# fmt: on


def vertex_count(order: int) -> int:
    """The number of vertices of one icosphere."""
    return 10 * 4**order + 2


class Subdivision(NamedTuple):
    vertices: NDArray[np.float64]
    faces: NDArray[np.int64]
    parents: NDArray[np.int64]


@cache
def subdivision(order: int) -> Subdivision:
    level = _subdivide(subdivision(order - 1)) if order else _icosahedron()
    for array in level:
        array.flags.writeable = False
    return level


def _icosahedron() -> Subdivision:
    azimuth = np.radians([-72, 0, 72, 144, 216, 252, 324, 36, 108, 180])
    belt = np.stack([2 * np.cos(azimuth), 2 * np.sin(azimuth), np.repeat([1, -1], 5)], axis=1) / np.sqrt(5)
    return Subdivision(np.vstack([[0, 0, 1], belt, [0, 0, -1]]), np.array(_ICOSAHEDRON), np.empty((0, 2), np.int64))


def _subdivide(coarse: Subdivision) -> Subdivision:
    """Halve every edge, numbering midpoints as FreeSurfer meets them: face by face, edges ca, bc, ab."""
    count = len(coarse.vertices)
    edges = np.sort(coarse.faces[:, [2, 0, 1, 2, 0, 1]].reshape(-1, 2), axis=1)
    _, first_seen, edge_of = np.unique(edges[:, 0] * count + edges[:, 1], return_index=True, return_inverse=True)
    met = np.argsort(first_seen)
    parents = edges[first_seen[met]]
    midpoints = coarse.vertices[parents].sum(axis=1)
    midpoints /= np.linalg.norm(midpoints, axis=1, keepdims=True)
    a, b, c = coarse.faces.T
    ca, bc, ab = (count + np.argsort(met)[edge_of]).reshape(-1, 3).T
    appended = np.stack([ca, bc, c, ab, bc, ca, ab, b, bc], axis=1).reshape(-1, 3)
    faces = np.vstack([np.stack([a, ab, ca], axis=1), appended])
    return Subdivision(np.vstack([coarse.vertices, midpoints]), faces, parents)
