"""Any fixed triangle mesh, with the geometry that models and maps need computed once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh import conversions
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.hierarchy import FEWEST_VERTICES, Pooling, spread_vertices
from geosurf.mesh.patches import PatchTree
from geosurf.mesh.rings import Rings
from geosurf.mesh.vertex_sets import on_every_part, padded

LONGEST_SPIRAL = 256


class Mesh:
    """A fixed triangle mesh, on which maps lie. It may be open, in several pieces, and of any valence.

    Parameters
    ----------
    vertices
        [V, 3] coordinates. Areas, patches and smoothing are measured on them, so millimetres suit best.
    faces
        [F, 3] the vertices of each triangle, counted from 0.
    mask
        [V] True where a vertex carries data; by default everywhere.
    atlas
        Named regions, by which maps are summarised.
    pieces
        The number of vertices of each named piece, in order, such as ``{"lh": 32492, "rh": 32492}``.
    geometries
        Other coordinates [V, 3] of the same vertices by name, such as ``inflated``, on which maps are drawn.
    name
        The template's name, such as "fs_LR 32k".
    structure
        The noun by which reports call it, such as "cortex" or "hippocampus".

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.Mesh([[0, 0, 0], [3, 0, 0], [0, 2, 0]], [[0, 1, 2]]).vertex_areas
    array([1., 1., 1.])
    """

    n_parts = 1
    """How many copies of :attr:`part` follow one another in the vertex order: two for a cortex."""
    name = ""
    structure = "surface"
    _atlas: Atlas | None = None

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        atlas: Atlas | None = None,
        pieces: Mapping[str, int] | None = None,
        geometries: Mapping[str, ArrayLike] | None = None,
        name: str = "",
        structure: str = "surface",
    ) -> None:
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
        self.name, self.structure, self._atlas = name, structure, atlas
        if atlas is not None:
            labels = self._per_vertex(atlas.labels, "atlas")
            if labels.dtype.kind not in "iu" or labels.max() >= len(atlas.names):
                raise InputError(
                    f"An atlas's labels are whole numbers below the count of its {len(atlas.names)} names."
                )
        if mask is not None:
            given = self._per_vertex(mask, "mask")
            if not np.isin(given, (0, 1)).all() or not given.any():
                raise InputError("A mask is True (or 1) at the vertices that carry data, and False (or 0) elsewhere.")
            self.mask = given.astype(bool)
            self.mask.flags.writeable = False
        if pieces:
            self.pieces = self._runs(pieces)
        if geometries:
            self.geometries = {
                kind: self._per_vertex(other, f"geometry {kind!r}", 3).astype(np.float64)
                for kind, other in geometries.items()
            }

    def _per_vertex(self, values: ArrayLike, what: str, *more: int) -> NDArray[Any]:
        if np.shape(values) != (self.n_vertices, *more):
            raise InputError(
                f"The {what} has shape {list(np.shape(values))}, but the mesh has {self.n_vertices:,} vertices."
            )
        return np.asarray(values)

    def _runs(self, sizes: Mapping[str, int]) -> dict[str, slice]:
        ends = np.cumsum(list(sizes.values())).tolist()
        if min(sizes.values()) < 1 or ends[-1] != self.n_vertices:
            raise InputError(f"The pieces have {dict(sizes)} vertices, but the mesh has {self.n_vertices:,} in all.")
        if np.ptp(np.searchsorted(ends, self.faces, side="right"), axis=1).any():
            raise InputError(
                f"Some faces join two of the pieces {dict(sizes)}. List the pieces in the vertices' order."
            )
        return {piece: slice(end - size, end) for (piece, size), end in zip(sizes.items(), ends, strict=True)}

    def __repr__(self) -> str:
        named = f", pieces {', '.join(self.pieces)}" if any(self.pieces) else ""
        return f"Mesh({self.name and f'{self.name}: '}{self.n_vertices:,} vertices, {len(self.faces):,} faces{named})"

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

    @property
    def atlas(self) -> Atlas | None:
        """The surface's own regions, if it has any."""
        return self._atlas

    @cached_property
    def pieces(self) -> dict[str, slice]:
        """The vertices of each named piece, in order. A mesh without named pieces has one, whose name is empty."""
        return {"": slice(0, self.n_vertices)}

    @cached_property
    def geometries(self) -> dict[str, NDArray[np.float64]]:
        """[V, 3] other coordinates of the vertices, by name."""
        return {}

    def geometry(self, name: str = "inflated") -> "Mesh":
        """The mesh with the coordinates of that name, or the mesh itself where it has none."""
        return self.replace(vertices=self.geometries[name]) if name in self.geometries else self

    def piece(self, name: str) -> "Mesh":
        """One of :attr:`pieces` as a mesh of its own, with its part of the mask, the atlas and the geometries."""
        if name not in self.pieces:
            raise InputError(f"{self} has no piece named {name!r}.")
        run = self.pieces[name]
        return self.replace(
            vertices=self.vertices[run],
            faces=self.faces[(self.faces[:, 0] >= run.start) & (self.faces[:, 0] < run.stop)] - run.start,
            mask=self.mask[run],
            atlas=self.atlas and replace(self.atlas, labels=self.atlas.labels[run]),
            pieces={name: run.stop - run.start},
            geometries={kind: points[run] for kind, points in self.geometries.items()},
        )

    def replace(self, **changes: Any) -> "Mesh":
        """A plain :class:`Mesh` like this one, with ``changes`` to the arguments that make it."""
        kept = ("vertices", "faces", "mask", "atlas", "geometries", "name", "structure")
        sizes = {piece: run.stop - run.start for piece, run in self.pieces.items()}
        return Mesh(**{**{key: getattr(self, key) for key in kept}, "pieces": sizes, **changes})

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
        return areas_around(self.vertices, self.faces)

    @cached_property
    def normals(self) -> NDArray[np.float64]:
        """[V, 3] unit vectors to the side from which the faces wind anticlockwise; zero at a vertex with no area."""
        a, b, c = self.vertices[self.faces.T]
        across = np.repeat(np.cross(b - a, c - a), 3, axis=0)
        sums = np.stack([np.bincount(self.faces.ravel(), axis, self.n_vertices) for axis in across.T], axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-300)

    def patches(self, grid: int) -> NDArray[np.int64]:
        """Divide the surface into compact patches of about equal area, which are the same on every machine.

        Parameters
        ----------
        grid
            0 gives 20 patches, or at least 40 on a mesh in several pieces. Each grid up to :attr:`finest_grid` has
            four times as many: patches 4p to 4p + 3 make up patch p of the grid before.

        Returns
        -------
        ndarray
            [patches, M] the vertices of each, padded with −1. Every vertex inside the mask lies in one patch, or in
            several where patches are smaller than its area. An icosphere's patches are the faces of the icosphere of
            order ``grid``, and share the vertices on their edges.

        Examples
        --------
        >>> import geosurf as gs
        >>> len(gs.Cortex(4).piece("lh").patches(1))
        80
        """
        if self.n_parts > 1:
            return on_every_part(self.part.patches(grid), self.part.n_vertices, self.n_parts)
        if grid not in range(self.finest_grid + 1):
            raise InputError(f"Patches of {self} need a grid from 0 to {self.finest_grid}; got {grid!r}.")
        return self.patch_tree.table(2 * int(grid))

    @property
    def finest_grid(self) -> int:
        """The grid whose patches are about single triangles, and at least 2. On an icosphere it is the order."""
        if self.n_parts > 1:
            return self.part.finest_grid
        return max(2, round(np.log2(2 * self.mask.sum() / self.patch_tree.n_roots) / 2))

    @cached_property
    def patch_tree(self) -> PatchTree:
        """The halvings from which :meth:`patches` come."""
        return PatchTree(self.vertices, self.faces, self.mask, list(self.pieces.values()))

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
        return conversions.to_trimesh(self.vertices, self.faces)

    @staticmethod
    def from_pyg(data: Any) -> "Mesh":
        """From a torch-geometric ``Data`` with ``pos`` and ``face``."""
        return Mesh(*conversions.from_pyg(data))

    def to_pyg(self) -> Any:
        """A torch-geometric ``Data`` with ``pos``, ``face`` and ``edge_index``."""
        return conversions.to_pyg(self.vertices, self.faces, self.adjacency.nonzero())

    @staticmethod
    def from_pytorch3d(meshes: Any) -> "Mesh":
        """From PyTorch3D ``Meshes`` that hold one mesh."""
        return Mesh(*conversions.from_pytorch3d(meshes))

    def to_pytorch3d(self) -> Any:
        """PyTorch3D ``Meshes`` that hold this one."""
        return conversions.to_pytorch3d(self.vertices, self.faces)

    @staticmethod
    def from_nilearn(mesh: Any) -> "Mesh":
        """From a nilearn ``SurfaceMesh``, or a ``PolyMesh`` or ``SurfaceImage`` with left joined before right."""
        return Mesh(*conversions.from_nilearn(mesh))

    def to_nilearn(self) -> Any:
        """A nilearn ``InMemoryMesh``, or for a cortex a ``PolyMesh`` of its two spheres."""
        return conversions.to_nilearn(self.vertices, self.part.faces, self.n_parts)

    @cached_property
    def _rings(self) -> Rings:
        return Rings(self.faces, self.adjacency, self._ring_ranks())

    def _ring_ranks(self) -> NDArray[np.int64]:
        """A number below V for each entry of the adjacency. A closed ring starts at its least."""
        if self.n_parts > 1:
            return np.tile(self.part._ring_ranks(), self.n_parts)
        return self.adjacency.indices.astype(np.int64)


def areas_around(points: NDArray[np.float64], faces: NDArray[np.int64]) -> NDArray[np.float64]:
    """[V] a third of the area of each of the ``faces`` that adjoin a point."""
    a, b, c = points[faces.T]
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
    return np.bincount(faces.ravel(), np.repeat(thirds, 3), len(points)).astype(np.float64)


class _Copies(Mesh):
    """``n_parts`` copies of a mesh, such as both hemispheres at a coarser level."""

    def __init__(self, part: Mesh, n_parts: int) -> None:
        faces = np.vstack([part.faces + copy * part.n_vertices for copy in range(n_parts)])
        super().__init__(np.tile(part.vertices, (n_parts, 1)), faces)
        self._part, self.n_parts = part, n_parts

    @property
    def part(self) -> Mesh:
        return self._part
