"""People's own shapes as maps: how each departs from a reference shape, to which it is aligned piece by piece.

A cohort of shapes keeps everyone's coordinates as their files have them. Its maps are made from those and from its
surface, which is the reference. So a model can take the mean of its own training people, and measure anyone against it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.surfaces import join_surfaces
from geosurf.data.contents import ScanArray
from geosurf.errors import InputError
from geosurf.mesh.alignment import Shapes, align, mean_shape, outward_faces
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.smoothing import Smoother
from geosurf.privacy import FEWEST_PEOPLE

FEATURES = ("displacement", "expansion")
_USUAL_MISFIT = 0.1
# The default FWHM as a share of the root of a piece's area: 4 or 5 mm on a hippocampus.
_SMOOTHING = 0.1
_BLOCK_VERTICES = 2**16
_REMEMBERED_BYTES = 2**28

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class ShapeSettings:
    """How shapes become maps. It stands in a cohort's and a model's provenance, under ``shapes``."""

    keep_size: bool = True
    fwhm: float | None = None
    """In the meshes' units; None for a tenth of the root of each piece's area."""
    misfits: Sequence[float] = ()
    """For each piece, the median :attr:`Fit.misfit` of the people whose mean the reference is."""
    size_sds: Sequence[float] = ()
    """For each piece, the SD of the logarithm of those people's sizes, if they are enough to show it."""
    checked: bool = True
    """False where the user vouches that the shapes correspond."""

    @classmethod
    def of(cls, provenance: Mapping[str, Any]) -> "ShapeSettings":
        return cls(**provenance["shapes"])

    def stored(self) -> dict[str, Any]:
        return asdict(self)


def check_features(names: Sequence[str]) -> tuple[str, ...]:
    if unknown := [name for name in names if name not in FEATURES]:
        raise InputError(f"Shapes have no feature {unknown[0]!r}. Choose from {', '.join(FEATURES)}.")
    return tuple(names)


def is_closed(mesh: Mesh) -> bool:
    """Whether every edge lies between two faces."""
    return 2 * len(mesh.edges) == 3 * len(mesh.faces)


def usual_features(reference: Mesh) -> tuple[str, ...]:
    """Every change to a closed shape shows along its normals. An open sheet can also grow within its own plane."""
    return FEATURES[:1] if is_closed(reference) else FEATURES


def in_blocks(shapes: ScanArray, rows: Rows, n_vertices: int, run: slice = slice(None)) -> Iterator[Shapes]:
    """The vertices ``run`` of the shapes in ``rows``, a few at a time."""
    step = max(1, _BLOCK_VERTICES // n_vertices)
    return (shapes[rows[start : start + step]][:, run] for start in range(0, len(rows), step))


def reference_shape(shapes: ScanArray, rows: Rows, like: Mesh, settings: ShapeSettings) -> tuple[Mesh, ShapeSettings]:
    """The mean of these ``rows``, with the pieces of ``like`` side by side; and ``settings`` with their misfits."""
    points: list[Shapes] = []
    misfits, sds, edge = [], [], 0.0
    for name, run in like.pieces.items():
        blocks = partial(in_blocks, shapes, rows, like.n_vertices, run)
        first = like.piece(name).replace(vertices=shapes[rows[:1]][0, run])
        mean = mean_shape(blocks, first, keep_size=settings.keep_size)
        sizes, apart = np.hstack([align(each, mean)[1:3] for each in blocks()])
        misfits.append(round(float(np.median(apart)), 4))
        sds.append(round(float(np.log(sizes).std()), 4))
        left, right = mean.vertices[:, 0].min(), mean.vertices[:, 0].max()
        shift = edge - left + (right - left) / 4 if points else 0
        points.append(mean.vertices + np.array([shift, 0, 0]))
        edge = right + shift
    if len(rows) < FEWEST_PEOPLE:  # too few to show how much shapes vary
        misfits, sds = [max(misfit, _USUAL_MISFIT) for misfit in misfits], []
    return like.replace(vertices=np.vstack(points)), replace(settings, misfits=misfits, size_sds=sds)


class ShapeMaps:
    """[rows, V, C] the ``features`` of ``count`` shapes, measured against ``reference`` when read and then smoothed.

    ``displacement`` is how far a vertex lies outside (+) or inside (−) the reference, along its normal and in the
    meshes' units. ``expansion`` is the natural logarithm of the area around a vertex over the reference's.
    """

    def __init__(
        self, shapes: ScanArray, count: int, reference: Mesh, features: Sequence[str], settings: ShapeSettings
    ) -> None:
        self.shapes, self.reference, self.features, self.settings = shapes, reference, tuple(features), settings
        self._shape = reference.n_vertices, len(features)
        self._remembers = 4 * count * np.prod(self._shape) <= _REMEMBERED_BYTES
        self._known: dict[int, NDArray[np.float32]] = {}

    def __getitem__(self, rows: Rows) -> NDArray[np.float32]:
        known = self._known if self._remembers else {}
        new = np.array([row for row in dict.fromkeys(rows.tolist()) if row not in known], dtype=np.int64)
        made = (maps for block in in_blocks(self.shapes, new, self._shape[0]) for maps in self._measure(block))
        known.update(zip(new.tolist(), made, strict=True))
        return np.array([known[row] for row in rows.tolist()], np.float32).reshape(len(rows), *self._shape)

    def _measure(self, shapes: Shapes) -> NDArray[np.float32]:
        fits = [align(shapes[:, run], piece, keep_size=self.settings.keep_size) for run, piece in self._pieces]
        aligned, reference = np.concatenate([fit.aligned for fit in fits], axis=1), self.reference
        outward = np.einsum("svx,vx->sv", aligned - reference.vertices, self._normals)
        if "expansion" not in self.features:
            return (self._smoother(outward[..., None]) * reference.mask[:, None]).astype(np.float32)
        # A vertex that lies in no face has no area, in anyone.
        ratio = (_vertex_areas(aligned, reference) + 1e-300) / (reference.vertex_areas + 1e-300)
        smoothed = self._smoother(np.stack([outward, ratio], axis=2))
        smoothed[..., 1] = np.log(smoothed[..., 1].clip(1e-3, 1e3))
        smoothed[:, ~reference.mask] = 0
        return smoothed[..., [FEATURES.index(name) for name in self.features]].astype(np.float32)

    @cached_property
    def _pieces(self) -> list[tuple[slice, Mesh]]:
        return [(run, self.reference.piece(name)) for name, run in self.reference.pieces.items()]

    @cached_property
    def _normals(self) -> NDArray[np.float64]:
        return self.reference.replace(faces=outward_faces(self.reference)).normals

    @cached_property
    def _smoother(self) -> Smoother:
        if self.settings.fwhm is not None:
            return Smoother.heat(self.reference, self.settings.fwhm)
        scaled = [
            piece.replace(vertices=piece.vertices / np.sqrt(piece.vertex_areas.sum())) for _, piece in self._pieces
        ]
        return Smoother.heat(join_surfaces(dict(zip(self.reference.pieces, scaled, strict=True))), _SMOOTHING)


def _vertex_areas(shapes: Shapes, like: Mesh) -> NDArray[np.float64]:
    """[S, V] a third of the area of each adjoining face, for shapes with the triangles of ``like``."""
    a, b, c = (shapes.take(corner, axis=1) for corner in like.faces.T)
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=2) / 6
    rows = np.arange(0, like.faces.size + 1, 3)
    corners = sparse.csr_array((np.ones(like.faces.size), like.faces.ravel(), rows), (len(like.faces), like.n_vertices))
    return thirds @ corners


def intrinsic_maps(shapes: Shapes, like: Mesh, features: Sequence[str]) -> NDArray[np.float32]:
    """[S, V, features] maps that need no reference and no pose, by which a shape is recognised in another cohort.

    A vertex's distance from the centre of its piece stands for displacement, and the root of its area for expansion.
    """
    centred = [shapes[:, run] - shapes[:, run].mean(axis=1, keepdims=True) for run in like.pieces.values()]
    radii = np.linalg.norm(np.concatenate(centred, axis=1), axis=2)
    maps = [radii if name == "displacement" else np.sqrt(_vertex_areas(shapes, like)) for name in features]
    return np.stack(maps, axis=2).astype(np.float32)
