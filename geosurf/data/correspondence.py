"""Whether people's meshes are the same structure, with each vertex at the same place on it."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.surfaces import same_triangles
from geosurf.data.contents import ScanArray
from geosurf.data.shapes import Rows, ShapeSettings, in_blocks
from geosurf.errors import InputError, some
from geosurf.mesh.alignment import Shapes, align
from geosurf.mesh.mesh import Mesh
from geosurf.privacy import FEWEST_PEOPLE

# A newborn's structures are about two thirds as long as an adult's; centimetres are a tenth of millimetres.
_SIZE_RATIO = 3
# New people may differ in size from a model's own by these factors or standard deviations, as one and as a group.
_ONE_SIZE, _ONE_SDS, _GROUP_SIZE, _GROUP_SDS = 1.4, 6, 1.3, 4
# A shape is too far from the reference if its misfit exceeds both this, and the typical one by this factor.
_LEAST_MISFIT, _MISFIT_RATIO = 0.25, 3.5
_LARGEST_MISFIT = 0.75
# Below this misfit a shape is nearly flat, and its mirror image is only the same sheet with its bumps turned over.
_LEAST_MIRRORED = 0.12
# An edge is torn if it is this many times as long as the reference's own edge and its median edge together.
_STRETCH = 3
_SAMPLE = 21


def other_triangles(mesh: Mesh, usual: Mesh, whose: str) -> str | None:
    """How ``mesh`` is not built as ``usual`` is, which is ``whose`` mesh; None if it is."""
    advice = "Meshes must correspond vertex by vertex, as those of one SPHARM-PDM, FIRST or HippUnfold template do."
    if mesh.n_vertices != usual.n_vertices:
        return f"has {mesh.n_vertices:,} vertices, but {whose} has {usual.n_vertices:,}. {advice}"
    if len(mesh.faces) != len(usual.faces):
        return f"has {len(mesh.faces):,} faces, but {whose} has {len(usual.faces):,}. {advice}"
    if not same_triangles(mesh, usual):
        return f"has other faces than {whose}: its vertices were renumbered, or it was meshed anew. {advice}"
    return None


def check_against(
    reference: Mesh, settings: ShapeSettings, shapes: ScanArray, rows: Rows, surface: Mesh, names: Sequence[str]
) -> None:
    """Raise unless the ``shapes`` in ``rows``, of the people ``names`` and built as ``surface``, fit ``reference``."""
    whose, ours, theirs = "the reference shape", list(reference.pieces), list(surface.pieces)
    if len(ours) != len(theirs) or (ours != theirs and set(ours) & set(theirs)):
        raise InputError(
            f"These shapes have the pieces {theirs}, but {whose} has {ours}. Give --mesh for the same structures, in "
            "that order."
        )
    for own, other in zip(ours, theirs, strict=True):
        if cause := other_triangles(surface.piece(other), reference.piece(own), whose):
            raise InputError(f"The {other or 'mesh'} of {some(names)} {cause}")
    # Laxer than preparing is, so that whoever passed there passes against the mean of a part of the cohort.
    found = misfits(shapes, rows, reference, settings, whose, leeway=1.25) if settings.checked else ()
    if problems := [f"{names[place]}: the {theirs[piece] or 'mesh'} {cause}" for place, piece, cause in found]:
        raise InputError.listing(problems)
    for (piece, run), sd in zip(reference.pieces.items(), settings.size_sds, strict=False):
        if settings.checked and settings.keep_size and len(rows):
            target, blocks = reference.piece(piece), in_blocks(shapes, rows, reference.n_vertices, run)
            _check_sizes(np.concatenate([align(each, target).sizes for each in blocks]), sd, piece or "mesh", names)


def _check_sizes(sizes: NDArray[np.float64], sd: float, piece: str, names: Sequence[str]) -> None:
    apart, typical = np.abs(np.log(sizes)), np.median(sizes)
    if len(sizes) >= FEWEST_PEOPLE and abs(np.log(typical)) > max(np.log(_GROUP_SIZE), _GROUP_SDS * sd):
        whose, size = "these people", typical
    elif (far := np.flatnonzero(apart > max(np.log(_ONE_SIZE), _ONE_SDS * sd))).size:
        whose, size = some([names[place] for place in far.tolist()]), sizes[far[0]]
    else:
        return
    raise InputError(
        f"The {piece} of {whose} is {size:.2f} times as long as the reference shape, whose own people vary by "
        f"{sd:.0%}. If the files are in other units, such as voxels, scale them. If the size is real, prepare with "
        "--no-template-check."
    )


def typical_shape(shapes: ScanArray, rows: Rows, like: Mesh, keep_size: bool) -> tuple[Mesh, ShapeSettings]:
    """A shape that stands for the majority, whatever the rest are, and for each piece the typical misfit from it."""
    sample = shapes[rows[np.unique(np.linspace(0, len(rows) - 1, _SAMPLE).round().astype(int))]]
    points, misfits = [], []
    for name, run in like.pieces.items():
        own, piece = sample[:, run], like.piece(name)
        fits = (align(own, piece.replace(vertices=each)) for each in own)
        distances = np.array([fit.misfit + np.abs(np.log(fit.sizes)) for fit in fits])
        central = np.sort(distances, axis=1)[:, len(own) // 2].argmin()
        nearer = own[np.argsort(distances[central])[: (len(own) + 1) // 2]]
        points.append(align(nearer, piece.replace(vertices=own[central])).aligned.mean(axis=0))
        misfits.append(float(np.median(align(own, piece.replace(vertices=points[-1])).misfit)))
    return like.replace(vertices=np.vstack(points)), ShapeSettings(keep_size, misfits=misfits)


def misfits(
    shapes: ScanArray, rows: Rows, reference: Mesh, settings: ShapeSettings, whose: str, leeway: float = 1.0
) -> Iterator[tuple[int, int, str]]:
    """For each shape that can't be laid onto ``reference``: its place in ``rows``, the piece's number, and why."""
    for number, (name, run) in enumerate(reference.pieces.items()):
        piece = reference.piece(name)
        limit = leeway * min(max(_LEAST_MISFIT, _MISFIT_RATIO * settings.misfits[number]), _LARGEST_MISFIT)
        blocks = in_blocks(shapes, rows, reference.n_vertices, run)
        causes = (cause for block in blocks for cause in _causes(block, piece, limit, whose, settings.keep_size))
        yield from ((place, number, cause) for place, cause in enumerate(causes) if cause)


def _causes(shapes: Shapes, piece: Mesh, limit: float, whose: str, keep_size: bool) -> Iterator[str | None]:
    fit = align(shapes, piece, keep_size=False)
    usual, own = (
        np.linalg.norm(each[..., piece.edges[:, 0], :] - each[..., piece.edges[:, 1], :], axis=-1)
        for each in (piece.vertices, fit.aligned)
    )
    torn = (own > _STRETCH * (usual + np.median(usual))).sum(axis=1)
    for size, misfit, mirrored, edges in zip(*fit[1:], torn, strict=True):
        if misfit > max(1.5 * mirrored, _LEAST_MIRRORED):
            yield (
                f"is the mirror image of {whose}: the other side of the brain, or a flipped axis. Give each side its "
                "own --mesh or cohort, or mirror the file."
            )
        elif edges:
            yield (
                f"has {edges:,} edges far longer than those of {whose}: its vertices were renumbered without its "
                "faces, or some lie astray. Export it again with the vertices in their order."
            )
        elif misfit > limit:
            yield (
                f"does not correspond to {whose}: after alignment its vertices lie {misfit:.0%} of its radius away, "
                f"and the limit is {limit:.0%}. It is another structure or side, or its vertices were renumbered, as "
                "by a flipped parametrisation in SPHARM-PDM."
            )
        elif keep_size and not 1 / _SIZE_RATIO < size < _SIZE_RATIO:
            yield f"is {size:.3g} times as large as {whose}, so it is in other units. Scale it."
        else:
            yield None
