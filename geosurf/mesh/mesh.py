"""Any fixed triangle mesh, with the geometry that models and maps need computed once."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh import conversions
from geosurf.mesh.hierarchy import FEWEST_VERTICES, Pooling, spread_vertices
from geosurf.mesh.rings import Rings, padded

LONGEST_SPIRAL = 256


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
        matrix.sort_indices()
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

    @cached_property
    def rings(self) -> NDArray[np.int64]:
        """[V, greatest valence] each vertex's neighbours in the order that its faces wind, padded with −1."""
        return padded(self._rings.neighbour, self._rings.valence)

    def spirals(self, length: int = 9, dilation: int = 1) -> NDArray[np.int64]:
        """[V, length] each vertex, its ring, then the rings beyond, taking every ``dilation``-th vertex."""
        whole = all(isinstance(number, Integral) and number > 0 for number in (length, dilation))
        if not whole or length * dilation > LONGEST_SPIRAL:
            raise InputError(
                f"A spiral's length and dilation are whole numbers from 1, with a product of at most {LONGEST_SPIRAL}; "
                f"got {length!r} and {dilation!r}."
            )
        return self._rings.spirals((length - 1) * dilation + 1)[:, ::dilation]

    @cached_property
    def pooling(self) -> Pooling:
        """The step from this mesh to :attr:`coarser`."""
        if self.n_parts > 1:
            step, starts = self.part.pooling, self.part.n_vertices * np.arange(self.n_parts)
            return Pooling(self.adjacency, (starts[:, None] + step.kept).ravel(), step.slots)
        return Pooling(self.adjacency, spread_vertices(self.adjacency))

    @cached_property
    def coarser(self) -> "Mesh | None":
        """The mesh on about a quarter of these vertices, or None if this one is too small to pool."""
        if self.n_parts > 1:
            return None if self.part.coarser is None else _Copies(self.part.coarser, self.n_parts)
        faces = self.pooling.coarse_faces(self.faces)
        if len(self.pooling.kept) < FEWEST_VERTICES or not len(faces):
            return None
        return Mesh(self.vertices[self.pooling.kept], faces)

    def hierarchy(self, levels: int) -> list["Mesh"]:
        """This mesh and ever coarser ones: ``levels`` in all, or fewer where the mesh runs out."""
        meshes = [self]
        while len(meshes) < levels and (coarser := meshes[-1].coarser):
            meshes.append(coarser)
        return meshes

    @staticmethod
    def from_trimesh(mesh: Any) -> "Mesh":
        """From a ``Trimesh``. Load files with ``process=False``, or trimesh may renumber their vertices."""
        return Mesh(*conversions.from_trimesh(mesh))

    def to_trimesh(self) -> Any:
        """A ``Trimesh``."""
        return conversions.to_trimesh(self)

    @staticmethod
    def from_pyg(data: Any) -> "Mesh":
        """From a torch-geometric ``Data`` with ``pos`` and ``face``."""
        return Mesh(*conversions.from_pyg(data))

    def to_pyg(self) -> Any:
        """A torch-geometric ``Data`` with ``pos``, ``face`` and ``edge_index``."""
        return conversions.to_pyg(self)

    @staticmethod
    def from_pytorch3d(meshes: Any) -> "Mesh":
        """From PyTorch3D ``Meshes`` that hold one mesh."""
        return Mesh(*conversions.from_pytorch3d(meshes))

    def to_pytorch3d(self) -> Any:
        """PyTorch3D ``Meshes`` that hold this one."""
        return conversions.to_pytorch3d(self)

    @staticmethod
    def from_nilearn(mesh: Any) -> "Mesh":
        """From a nilearn ``SurfaceMesh``, or a ``PolyMesh`` or ``SurfaceImage`` with left joined before right."""
        return Mesh(*conversions.from_nilearn(mesh))

    def to_nilearn(self) -> Any:
        """A nilearn ``InMemoryMesh``, or for a cortex a ``PolyMesh`` of its two spheres."""
        return conversions.to_nilearn(self)

    @cached_property
    def _rings(self) -> Rings:
        return Rings(self.faces, self.adjacency, self._ring_ranks())

    def _ring_ranks(self) -> NDArray[np.int64]:
        """A number below V for each entry of the adjacency. A closed ring starts at its least."""
        if self.n_parts > 1:
            return np.tile(self.part._ring_ranks(), self.n_parts)
        return self.adjacency.indices.astype(np.int64)


class _Copies(Mesh):
    """``n_parts`` copies of a mesh, such as both hemispheres at a coarser level."""

    def __init__(self, part: Mesh, n_parts: int) -> None:
        faces = np.vstack([part.faces + copy * part.n_vertices for copy in range(n_parts)])
        super().__init__(np.tile(part.vertices, (n_parts, 1)), faces)
        self._part, self.n_parts = part, n_parts

    @property
    def part(self) -> Mesh:
        return self._part
