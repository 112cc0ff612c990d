"""Maps on a whole surface, as the files that its viewers open."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import nibabel as nib
import numpy as np
from numpy.typing import ArrayLike

from geosurf.anatomy.cortex import HEMISPHERES, cortex, has_hemispheres
from geosurf.anatomy.region_surface import DRAWN_ORDER, RegionSurface
from geosurf.errors import InputError
from geosurf.io.cifti import write_cifti
from geosurf.io.maps import write_map
from geosurf.io.meshes import write_surface
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike

# Connectome Workbench tells what a file holds by the word before its ending.
ENDINGS = {"gii": ".shape.gii", "mgh": ".mgh", "cifti": ".dscalar.nii", "vtk": ".vtk", "txt": ".txt"}


def write_maps(
    values: ArrayLike, surface: Mesh, stem: PathLike, *, names: Sequence[str] = (), formats: Sequence[str] | None = None
) -> list[Path]:
    """Write maps that cover a whole surface: the fsaverage cortex, your own template, or a mean shape.

    Parameters
    ----------
    values
        [V] one map, or [V, N] several.
    surface
        The mesh that they lie on, such as ``cohort.surface``. The regions of a table are written as fsaverage5 has
        them, without those that have no place on it.
    stem
        The files' path without an ending. ``out/t`` gives ``out/t_lh.shape.gii``, ``out/t.dscalar.nii`` and so on.
    names
        Of the N maps, which viewers show.
    formats
        ``gii``, ``mgh`` and ``txt`` make a file for each hemisphere or piece. ``cifti`` makes one without the masked
        vertices, and ``vtk`` one that holds the mesh too. By default GIFTI and one more: MGH on fsaverage, CIFTI on
        fs_LR or where the maps came as CIFTI, and VTK on any other mesh.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(3)
    >>> [path.name for path in gs.io.write_maps(cortex.vertex_areas, cortex, "areas", formats=["cifti", "mgh"])]
    ['areas.dscalar.nii', 'areas_lh.mgh', 'areas_rh.mgh']
    """
    maps = np.asarray(values, np.float32)
    if maps.ndim not in (1, 2) or len(maps) != surface.n_vertices:
        raise InputError(f"Maps on {surface} have shape [{surface.n_vertices:,}] or [V, N]; got {list(maps.shape)}.")
    maps = maps.reshape(len(maps), -1)
    titles = list(names) or [f"map {number + 1}" for number in range(maps.shape[1])]
    if len(titles) != maps.shape[1]:
        raise InputError(f"There are {maps.shape[1]} maps, but {len(titles)} names.")
    if isinstance(surface, RegionSurface):
        painted = np.pad(maps, ((0, 1), (0, 0)))[surface.places]
        has_places = surface.is_drawn.any()
        return write_maps(painted, cortex(DRAWN_ORDER), stem, names=names, formats=formats) if has_places else []
    chosen, written = formats_for(surface, formats), []
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    for kind in chosen:
        if kind == "cifti":
            masks = {side: surface.mask[run] for side, run in surface.pieces.items()}
            written.append(path := Path(f"{stem}{ENDINGS[kind]}"))
            write_cifti(path, maps, nib.cifti2.ScalarAxis(titles), masks, surface.structure)
        elif kind == "vtk":
            written.append(path := Path(f"{stem}{ENDINGS[kind]}"))
            write_surface(surface.geometry("white"), path, dict(zip(titles, maps.T, strict=True)))
        else:
            for piece, run in surface.pieces.items():
                written.append(path := Path(f"{stem}{piece and '_'}{quote(piece, safe='')}{ENDINGS[kind]}"))
                side = piece if piece in HEMISPHERES else None
                write_map(maps[run], path, hemisphere=side, names=titles, structure=surface.structure)
    return written


def formats_for(surface: Mesh, formats: Sequence[str] | None = None) -> Sequence[str]:
    """``formats`` checked against the surface, or by default those in which its users keep their maps."""
    surface = cortex(DRAWN_ORDER) if isinstance(surface, RegionSurface) else surface
    has_sides = has_hemispheres(surface)
    if formats is None:
        if has_sides and ("fs_LR" in surface.name or "CIFTI" in surface.name):
            return "cifti", "gii"
        return "gii", "mgh" if surface.n_parts > 1 or surface.name.startswith("fsaverage") else "vtk"
    if not formats or set(formats) - set(ENDINGS):
        raise InputError(f"formats is a list of one or more of {', '.join(ENDINGS)}; got {formats!r}.")
    if "cifti" in formats and not has_sides:
        raise InputError(f"CIFTI holds left and right surfaces, and {surface} has neither. Use the format gii or vtk.")
    return formats
