"""Any fixed triangle mesh, with the geometry that models and maps need computed once."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError


class Mesh:
    """A triangle mesh: ``vertices`` [V, 3] and ``faces`` [F, 3]. Open boundaries and any valence are allowed."""

    n_parts = 1
    """How many copies of :attr:`part` follow one another in the vertex order: two for a cortex."""

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        points, corners = np.array(vertices, dtype=np.float64), np.asarray(faces)
        if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
            raise InputError(f"Vertices must be finite coordinates of shape [V, 3]; got shape {list(points.shape)}.")
        if corners.ndim != 2 or corners.shape[1] != 3 or not len(corners) or corners.dtype.kind not in "iu":
            raise InputError(f"Faces must be integers of shape [F, 3]; got {corners.dtype} {list(corners.shape)}.")
        if corners.min() < 0 or corners.max() >= len(points):
            raise InputError(
                f"Faces name vertices {corners.min()} to {corners.max()}, but there are {len(points):,} vertices, "
                "counted from 0."
            )
        self.vertices: NDArray[np.float64] = points
        self.faces: NDArray[np.int64] = corners.astype(np.int64)
        self.vertices.flags.writeable = self.faces.flags.writeable = False

    def __repr__(self) -> str:
        return f"Mesh({self.n_vertices:,} vertices, {len(self.faces):,} faces)"

    def __deepcopy__(self, memo: object) -> "Mesh":
        """A mesh never changes, so copies of a model share it."""
        return self

    @property
    def n_vertices(self) -> int:
        return len(self.vertices)

    @property
    def part(self) -> "Mesh":
        """The mesh that this one repeats :attr:`n_parts` times: one hemisphere's sphere, or the mesh itself."""
        return self

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """[V] True where a vertex carries data."""
        return np.ones(self.n_vertices, dtype=bool)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """[V, V] symmetric, 1 between vertices that share an edge."""
        start, end = self.faces.ravel(), self.faces[:, [1, 2, 0]].ravel()
        proper = start != end
        directed = sparse.csr_array((proper, (start, end)), shape=(self.n_vertices,) * 2)
        matrix = (directed + directed.T).astype(np.float32)
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """[E, 2] each edge once, lower vertex first."""
        upper = sparse.triu(self.adjacency, format="coo")
        return np.stack([upper.row, upper.col], axis=1).astype(np.int64)

    @cached_property
    def vertex_areas(self) -> NDArray[np.float64]:
        """[V] a third of the area of each adjoining face."""
        a, b, c = self.vertices[self.faces.T]
        thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
        return np.bincount(self.faces.ravel(), np.repeat(thirds, 3), self.n_vertices).astype(np.float64)
