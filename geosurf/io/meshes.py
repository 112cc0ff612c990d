"""Triangle meshes in FreeSurfer's format, GIFTI, PLY, OBJ, OFF and VTK, with their vertices in the file's order."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError
from geosurf.io.files import file_format, reading
from geosurf.io.gifti import load_gifti
from geosurf.io.limits import MAX_UNPACKED_BYTES, check_size
from geosurf.io.maps import GEOMETRY_MAGIC
from geosurf.io.vtk import read_polygons, write_polygons
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike

_Arrays = list[NDArray[Any]]


def read_surface(path: PathLike) -> Mesh:
    """Read a triangle mesh. Its vertices keep the file's order, and none is merged or dropped.

    Parameters
    ----------
    path
        A ``.gii``, ``.ply``, ``.off``, ``.obj`` (Wavefront's, or MNI's as CIVET writes it), ``.vtk``, ``.vtp`` or
        ``.vtu`` file. Any other name, such as ``lh.white``, is read as a FreeSurfer surface.

    Returns
    -------
    Mesh
        Coordinates in the file's units. Quadrilaterals are divided into triangles.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.write_surface(gs.Icosphere(1), "ball.ply")
    >>> gs.io.read_surface("ball.ply")
    Mesh(42 vertices, 80 faces)
    """
    path = Path(path)
    readers = {"gii": _gifti, "ply": _ply, "off": _off, "obj": _obj, "stl": _stl}
    readers |= dict.fromkeys(("vtk", "vtp", "vtu"), read_polygons)
    with reading(path, "surface", MAX_UNPACKED_BYTES):
        arrays = readers.get(file_format(path), _freesurfer)(path)
        if len(arrays) < 2 or not len(arrays[1]):
            raise InputError(
                f"{path} is truncated or no mesh: it holds no vertices and triangles. Give a GIFTI, PLY, OBJ, OFF or "
                "VTK file, or a FreeSurfer surface such as lh.sphere.reg."
            )
        try:
            return Mesh(*arrays)
        except InputError as error:
            raise InputError(f"{path} is damaged. {error}") from None


def write_surface(mesh: Mesh, path: PathLike, maps: Mapping[str, ArrayLike] | None = None) -> None:
    """Write a mesh in the format that the file's name states.

    Parameters
    ----------
    mesh
        Its vertices and faces are written in their order.
    path
        Ends in ``.gii``, ``.ply``, ``.obj``, ``.off``, ``.vtk`` or ``.vtp``. Any other name gets FreeSurfer's format.
    maps
        Values [V] by name, which ParaView and 3D Slicer show on the mesh. Only VTK files hold them.

    Examples
    --------
    >>> import geosurf as gs
    >>> ball = gs.Icosphere(1)
    >>> gs.io.write_surface(ball, "ball.vtk", {"height": ball.vertices[:, 2]})
    """
    kind = file_format(path := Path(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind in ("vtk", "vtp"):
        write_polygons(path, mesh.vertices, mesh.faces, maps or {})
    elif maps or kind in ("stl", "vtu"):
        raise InputError(f"Can't write this as {path}. Use a name that ends in .vtk or .vtp.")
    elif kind == "gii":
        arrays = {"pointset": mesh.vertices.astype(np.float32), "triangle": mesh.faces.astype(np.int32)}
        nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(data, use) for use, data in arrays.items()]).to_filename(path)
    elif kind in ("ply", "obj", "off"):
        mesh.to_trimesh().export(path)
    else:
        nib.freesurfer.write_geometry(path, mesh.vertices, mesh.faces, create_stamp="created by geosurf")


def _gifti(path: Path) -> _Arrays:
    image = load_gifti(path)
    found = [image.get_arrays_from_intent(intent) for intent in ("pointset", "triangle")]
    return [candidates[0].data for candidates in found if candidates]


def _freesurfer(path: Path) -> _Arrays:
    with path.open("rb") as file:
        if file.read(3) != GEOMETRY_MAGIC[0]:
            return []
        file.readline(), file.readline()  # who made it, and when
        vertices, faces = np.frombuffer(file.read(8), ">i4").tolist()
        check_size(path, vertices)
        if not 0 < 12 * (vertices + faces) <= path.stat().st_size - file.tell():
            raise InputError(f"{path} is truncated: it is too short for {vertices:,} vertices and {faces:,} faces.")
    return list(nib.freesurfer.read_geometry(path))


def _ply(path: Path) -> _Arrays:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        # Fixing a texture would repeat the vertices on its seams.
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    for name, element in loaded["metadata"]["_ply_raw"].items():
        data = element.get("data", ())
        found = len(next(iter(data.values()), ())) if isinstance(data, dict) else len(data)
        if name in ("vertex", "face") and found < element["length"]:
            raise InputError(f"{path} is truncated: it has {found:,} of its {element['length']:,} {name} entries.")
    return _triangles([loaded])


def _off(path: Path) -> _Arrays:
    from trimesh.exchange.off import load_off

    with path.open("rb") as file:
        return _triangles([load_off(file)])


def _obj(path: Path) -> _Arrays:
    with path.open("rb") as file:
        if file.read(2) in (b"P ", b"P\n"):  # MNI's polygons, which share the ending with Wavefront's
            return _mni_polygons(file.read().split())
        from trimesh.exchange.obj import load_obj

        file.seek(0)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # about normals and textures
            loaded = load_obj(file, maintain_order=True, skip_materials=True)
    # There is an entry for each material, last first. All number their vertices as the file does.
    return _triangles(list(loaded.get("geometry", {}).values())[::-1])


def _mni_polygons(words: list[bytes]) -> _Arrays:
    """Five numbers of the material, V, points, normals, F, colours, where each polygon ends, and the corners."""
    # VTK has a reader for these, which crashes the process on some files.
    count = int(words[5])
    polygons, colouring = int(words[6 + 6 * count]), int(words[7 + 6 * count])
    corners = words[8 + 6 * count + 4 * (1, polygons, count)[colouring] + polygons :]
    return [np.array(words[6 : 6 + 3 * count], float).reshape(-1, 3), np.array(corners, int).reshape(polygons, 3)]


def _stl(path: Path) -> _Arrays:
    raise InputError(f"{path} is an STL file, which does not number its vertices. Export the mesh as PLY, OBJ or VTK.")


def _triangles(loaded: list[dict[str, Any]]) -> _Arrays:
    from trimesh.geometry import triangulate_quads

    meshes = [mesh for mesh in loaded if mesh.get("faces") is not None and len(mesh["faces"])]
    if not meshes:
        return []
    faces = np.vstack([triangulate_quads(mesh["faces"]) for mesh in meshes])
    return [max((mesh["vertices"] for mesh in meshes), key=len), faces]
