"""The user's own template, from its mesh, mask and atlas files and what a few of the maps show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, Cortex, has_hemispheres
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.surfaces import join_surfaces, same_triangles
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.picking import FileLayout, MapReader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.errors import InputError
from geosurf.io.atlases import read_atlas, read_mask
from geosurf.io.files import file_format
from geosurf.io.gifti import load_gifti, stated_place
from geosurf.io.limits import TEMPLATE_SIZES
from geosurf.io.maps import MapFile
from geosurf.io.meshes import read_surface
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.tables.people import People

_SAMPLE = 9
_FS_LR = {32_492: "fs_LR 32k", 59_292: "fs_LR 59k"}


def read_template(
    scans: Sequence[ScanFiles], features: Sequence[str], people: People, options: Options, home: Path
) -> tuple[Mesh, MapReader]:
    """The surface that ``options.surface`` stands for, and a reader of maps on it."""
    assert options.surface is not None
    reader = MapReader(FileLayout())
    first = next(_openable(scans, reader), None)
    if isinstance(options.surface, Mesh):
        surface = _given(options.surface, options.hemisphere)
    else:
        is_sided = bool(scans) and not scans[0].sources[0][0].both
        surface = _from_files(Pattern(options.surface, people, home), first, is_sided, options)
    whole = not has_hemispheres(surface)
    if whole and scans and not scans[0].sources[0][0].both:
        raise InputError(f"The maps' path has a hemisphere in it, but {surface} has no pieces named lh and rh.")
    sizes = {HEMISPHERES.index(side): run.stop - run.start for side, run in surface.pieces.items() if not whole}
    sizes = sizes or {0: surface.n_vertices}
    masks = dict(zip(sizes, np.split(surface.mask, np.cumsum(list(sizes.values()))[:-1]), strict=True))
    if options.mask:
        masks = read_masks(Pattern(options.mask, people, home), options, sizes, whole=whole)
    reader.layout = FileLayout(tuple(sizes), sizes, masks, whole)
    if not options.mask and surface.mask.all():
        masks = {side: _usually_filled(scans, features, side, reader) for side in sizes}
        reader.layout = replace(reader.layout, masks=masks)

    hemisphere = next(iter(surface.pieces)) if len(sizes) == 1 and not whole else None
    atlas = surface.atlas if options.atlas is None else options.atlas
    if not isinstance(atlas, Atlas | None):
        atlas = read_atlas(*atlas_files(Pattern(atlas, people, home), hemisphere, whole=whole), surface=surface)
    geometries = dict(surface.geometries)
    if options.inflated:
        geometries["inflated"] = _inflated(Pattern(options.inflated, people, home), surface, tuple(sizes))
    stated = first and first.structure
    is_cortex = not whole and set(sizes.values()) <= set(TEMPLATE_SIZES)
    structure = surface.structure if surface.structure != "surface" else stated or ("cortex" if is_cortex else None)
    name = surface.name or _FS_LR.get(max(sizes.values())) or ("CIFTI template" if first and first.sizes else "")
    mask = np.concatenate(list(masks.values()))
    changes = {"name": name, "structure": options.structure or structure or "surface"}
    return surface.replace(mask=mask, atlas=atlas, geometries=geometries, **changes), reader


def read_masks(
    pattern: Pattern, options: Options, sizes: Mapping[int, int | None], *, whole: bool = False
) -> dict[int, NDArray[np.bool_]]:
    """By side, the mask for a hemisphere of that size."""
    sides = min(sizes), max(sizes)
    paths = dict(zip(sides, pattern.for_everyone("mask", sides), strict=True))
    if not (pattern.has_sides or options.surface or len(sizes) == 1 or file_format(paths[0]) == "nii"):
        raise InputError(f"Each hemisphere has its own mask: put {{hemi}} or {{H}} into {pattern.text}.")
    return {side: read_mask(paths[side], "" if whole else HEMISPHERES[side], size) for side, size in sizes.items()}


def atlas_files(pattern: Pattern, hemisphere: str | None, *, whole: bool = False) -> tuple[Path | None, Path | None]:
    """The left and right file for :func:`~geosurf.io.read_atlas`. One file without a side serves for both."""
    if not hemisphere:
        left, right = pattern.for_everyone("atlas", (0, 1))
        return left, None if whole else right
    side = HEMISPHERES.index(hemisphere)
    path = pattern.for_everyone("atlas", (side, side))[0]
    return (None, path) if side else (path, None)


def _given(surface: Mesh, hemisphere: str | None) -> Mesh:
    if isinstance(surface, Cortex):
        raise InputError(f"Maps go to fsaverage by default. Leave the surface out, and give --order {surface.order}.")
    if not hemisphere:
        return surface
    return (
        surface.replace(pieces={hemisphere: surface.n_vertices}) if "" in surface.pieces else surface.piece(hemisphere)
    )


def _from_files(pattern: Pattern, first: MapFile | None, is_sided: bool, options: Options) -> Mesh:
    """One mesh for each hemisphere, which may be the same file; or one mesh that has no side."""
    paths = dict(zip(options.sides, pattern.for_everyone("template", options.sides), strict=True))
    meshes = {HEMISPHERES[side]: read_surface(path) for side, path in paths.items()}
    structure = None
    for side, path in paths.items():
        stated, structure = stated_place(load_gifti(path)) if file_format(path) == "gii" else (None, None)
        if pattern.has_sides and stated not in (None, HEMISPHERES[side]):
            raise InputError(f"The template {path} is given as {HEMISPHERES[side]}, but its header says {stated}.")
    if not (pattern.has_sides or is_sided or options.hemisphere):
        mesh = meshes["lh"]
        if first is None or first.values.shape[1] != 2 * mesh.n_vertices:
            meshes = {str(first.hemisphere) if first and first.hemisphere in HEMISPHERES else "": mesh}
    return join_surfaces(meshes, structure=structure or "surface")


def _inflated(pattern: Pattern, surface: Mesh, sides: tuple[int, ...]) -> NDArray[np.float64]:
    paths = pattern.for_everyone("inflated template", (sides[0], sides[-1]))[: len(sides)]
    inflated = join_surfaces({str(place): read_surface(path) for place, path in enumerate(paths)})
    if not same_triangles(inflated, surface):
        raise InputError(f"{paths[0]} does not have the vertices and triangles of --surface.")
    return inflated.vertices


def _openable(scans: Sequence[ScanFiles], reader: MapReader) -> Iterator[MapFile]:
    for scan in scans:
        try:
            yield reader.open(scan.sources[0][0])
        except InputError:
            continue  # reported with all the others when that scan is loaded


def _usually_filled(
    scans: Sequence[ScanFiles], features: Sequence[str], side: int, reader: MapReader
) -> NDArray[np.bool_]:
    """[V] False where some feature is NaN in most of a sample of scans, or 0 if it is a thickness."""
    size = reader.layout.sizes[side]

    def filled(channel: int) -> Iterator[NDArray[np.bool_]]:
        for scan in scans:
            try:
                values = reader.read(scan.sources[channel][side], side, features[channel])
            except InputError:
                continue
            if len(values) == size:
                yield np.isfinite(values) & ((values != 0) | (feature_kind(features[channel]) != "thickness"))

    mask = np.ones(size, bool)
    for channel, name in enumerate(features):
        if sample := list(islice(filled(channel), _SAMPLE)):
            mask &= np.mean(sample, axis=0) >= 0.5
        if not mask.any():
            raise InputError(f"The {name} maps are empty, 0 or NaN, at every vertex of the template.")
    return mask
