"""Values per vertex, in MGH, FreeSurfer curv, GIFTI, NIfTI, CIFTI and text files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer import mghformat
from nibabel.openers import ImageOpener
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError
from geosurf.io import cifti
from geosurf.io.files import file_format, is_packed, reading
from geosurf.io.gifti import gifti_place, label_names, load_gifti, stated_place
from geosurf.io.limits import TEMPLATE_SIZES, check_size, check_unpacked, template_size
from geosurf.storage import PathLike

_CURV_MAGIC = b"\xff\xff\xff"
GEOMETRY_MAGIC = (b"\xff\xff\xfe", b"\xff\xff\xfd")
_MESH_FORMATS = ("ply", "obj", "off", "stl", "vtk", "vtp", "vtu", "mz3", "glb", "dfs", "byu")


@dataclass(frozen=True)
class MapFile:
    """``values`` [maps, V] as stored at ``path``, maybe memory-mapped, and what the file states about them.

    That is the maps' ``names``, their ``hemisphere`` (lh, rh or both), a ``structure`` such as cortex, in CIFTI the
    ``sizes`` of its hemispheres, and in a parcellation the ``label_names`` by key.
    """

    path: Path
    values: NDArray[Any]
    names: tuple[str, ...] = ()
    hemisphere: str | None = None
    structure: str | None = None
    sizes: tuple[int, ...] = ()
    label_names: dict[int, str] = field(default_factory=dict)

    def side(self, hemisphere: str, place: int = 0) -> NDArray[Any]:
        """[V] that ``hemisphere`` of the map at ``place``; or all of the map, if ``hemisphere`` is empty."""
        if not hemisphere or self.hemisphere in (None, hemisphere):
            return self.values[place]
        if self.hemisphere != "both":
            raise InputError(
                f"{self.path} has left and right swapped: it is given as {hemisphere}, but its header says "
                f"{self.hemisphere}."
            )
        return np.split(self.values[place], self.sizes[:1])[hemisphere == "rh"]


def read_map(path: PathLike) -> NDArray[np.float32]:
    """Read values per vertex.

    Parameters
    ----------
    path
        An MGH, MGZ, GIFTI, NIfTI, CIFTI or ``.npy`` file, text with a line per vertex (``.txt``, ``.1D``), or under
        any other name FreeSurfer's curv format.

    Returns
    -------
    ndarray
        [V] the file's map, or [V, N] where it has several. CIFTI gives left then right, with NaN on the medial wall.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.write_map([2.5, 3.0, 1.5], "lh.thickness")
    >>> gs.io.read_map("lh.thickness")
    array([2.5, 3. , 1.5], dtype=float32)
    """
    values = np.array(open_maps(path).values, dtype=np.float32)
    return values[0] if len(values) == 1 else values.T


def write_map(
    values: ArrayLike,
    path: PathLike,
    *,
    hemisphere: str | None = None,
    names: Sequence[str] = (),
    structure: str = "cortex",
) -> None:
    """Write one hemisphere's or one mesh's values. For all of a surface, see :func:`write_maps`.

    Parameters
    ----------
    values
        [V] one map, or [V, N] several.
    path
        Ends in ``.gii``, ``.mgh``, ``.mgz`` or ``.txt``. Any other name gets FreeSurfer's curv format.
    hemisphere, names, structure
        lh or rh, the maps' names, and cortex or hippocampus. GIFTI records them for viewers.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.write_map(gs.Icosphere(2).vertex_areas, "areas.shape.gii", hemisphere="lh", names=["area"])
    """
    maps = np.asarray(values, dtype=np.float32)
    if maps.ndim not in (1, 2):
        raise InputError(f"A map has shape [V] or [V, N]; got {list(maps.shape)}.")
    maps = maps.reshape(len(maps), -1)
    kind = file_format(Path(path))
    if kind == "gii":
        labels = [{"Name": name} for name in names] or [{}] * maps.shape[1]
        arrays = [
            nib.gifti.GiftiDataArray(np.ascontiguousarray(column), intent="shape", meta=label)
            for column, label in zip(maps.T, labels, strict=True)
        ]
        nib.GiftiImage(darrays=arrays, meta=gifti_place(hemisphere, structure)).to_filename(path)
    elif kind in ("mgh", "mgz"):
        frames = maps[:, None, None, :] if maps.shape[1] > 1 else maps[:, None]
        nib.MGHImage(frames, np.eye(4)).to_filename(path)
    elif kind == "txt":
        np.savetxt(path, maps, "%.9g")
    elif kind in ("nii", "npy", "1d", "annot", "label", *_MESH_FORMATS) or maps.shape[1] > 1:
        raise InputError(f"Can't write these maps as {path}. Use a name that ends in .gii, .mgh or .mgz.")
    else:
        nib.freesurfer.write_morph_data(path, maps[:, 0])


def open_maps(path: PathLike, *, labels: bool = False) -> MapFile:
    """A file's maps, after checking that its header claims no more than the limits or than the file holds.

    The keys of a parcellation are no measurements, and are refused unless ``labels`` are what is wanted.
    """
    path = Path(path)
    readers = {"mgh": _mgh, "mgz": _mgh, "npy": _npy, "txt": _text, "1d": _text}
    with reading(path, "surface map"):
        if (kind := file_format(path)) in _MESH_FORMATS:
            raise _geometry_error(path)
        if kind in ("annot", "label"):
            raise _labels_error(path)
        if kind in ("gii", "nii"):
            return (_gifti if kind == "gii" else _nifti)(path, labels)
        return readers.get(kind, _curv)(path)


def _block(path: Path, offset: int, dtype: np.dtype[Any], maps: int, vertices: int) -> NDArray[Any]:
    """[maps, vertices] from ``offset`` on. Reading them directly is several times faster than through an image."""
    check_size(path, vertices, maps)
    size = maps * vertices * dtype.itemsize
    if is_packed(path):
        check_unpacked(path, size)
        with ImageOpener(path) as file:
            content = file.read(offset + size)
            file.read(2**20)  # reaching the end makes gzip test its checksum
        held = len(content) - offset
    else:
        held = path.stat().st_size - offset
    if held < size:
        raise InputError(
            f"{path} is truncated: its header promises {maps * vertices:,} values, but it holds "
            f"{max(held, 0) // dtype.itemsize:,}. Copy or make it again."
        )
    if is_packed(path):
        return np.frombuffer(content, dtype, offset=offset).reshape(maps, vertices)
    if maps > 1:
        return np.memmap(path, dtype, "r", offset, (maps, vertices))
    return np.fromfile(path, dtype, vertices, offset=offset)[None]


def _surface_size(path: Path, shape: Sequence[int]) -> tuple[int, int]:
    """Maps and vertices. FreeSurfer folds a long row of vertices into up to three dimensions."""
    if len(shape) > 2 and min(shape[:3]) > 16 and math.prod(shape[:3]) != 163_842:
        raise InputError(f"{path} is a volume of {' × '.join(map(str, shape))} voxels, not a map on a surface.")
    maps, vertices = math.prod(shape[3:]), math.prod(shape[:3])
    return (1, maps) if vertices == 1 else (maps, vertices)


def _as_rows(array: NDArray[Any]) -> NDArray[Any]:
    """[maps, V] from [V], [V, maps] or [maps, V], with or without axes of length 1."""
    array = np.atleast_2d(array.squeeze())
    rows, columns = len(array), array[0].size
    return array.reshape(rows, -1).T if rows >= columns or rows in TEMPLATE_SIZES else array.reshape(rows, -1)


def _npy(path: Path) -> MapFile:
    values = _as_rows(np.load(path, mmap_mode="r", allow_pickle=False))
    check_size(path, values.shape[1], len(values))
    if values.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {values.dtype}, not numbers.")
    return MapFile(path, values)


def _text(path: Path) -> MapFile:
    """A line per vertex, as CIVET and AFNI write it."""
    check_unpacked(path, path.stat().st_size)
    return MapFile(path, _as_rows(np.loadtxt(path, np.float32, encoding="utf-8-sig")))


def _mgh(path: Path) -> MapFile:
    with ImageOpener(path) as file:
        header = np.frombuffer(file.read(mghformat.DATA_OFFSET), mghformat.header_dtype, 1)[0]
    if header["version"] != 1:
        raise InputError(f"{path} is not an MGH file, though its name says so.")
    dtype = mghformat.data_type_codes.numpy_dtype[int(header["type"])]
    return MapFile(path, _block(path, mghformat.DATA_OFFSET, dtype, *_surface_size(path, header["dims"].tolist())))


def _curv(path: Path) -> MapFile:
    with ImageOpener(path) as file:
        header = file.read(15)
    if header[:3] in GEOMETRY_MAGIC:
        raise _geometry_error(path)
    if header[:3] != _CURV_MAGIC:
        raise InputError(f"{path} is not a surface map in MGH, GIFTI, NIfTI, CIFTI, .txt or FreeSurfer's curv format.")
    return MapFile(path, _block(path, 15, np.dtype(">f4"), 1, int.from_bytes(header[3:7], "big")))


def _gifti(path: Path, labels: bool) -> MapFile:
    image = load_gifti(path)
    uses = [nib.nifti1.intent_codes.label[array.intent] for array in image.darrays]
    others = ("pointset", "triangle", "node index")
    arrays = [array for array, use in zip(image.darrays, uses, strict=True) if use not in others]
    if not arrays:
        raise _geometry_error(path)
    if "label" in uses and not labels:
        raise _labels_error(path)
    rows = [_as_rows(array.data) for array in arrays]
    if len({each.shape[1] for each in rows}) > 1:
        raise InputError(f"{path} holds arrays of different lengths, so they are not maps on one surface.")
    values = np.vstack(rows)
    check_size(path, values.shape[1], len(values))
    if "node index" in uses:  # the file lists the vertices that it has values for
        vertices, listed = image.darrays[uses.index("node index")].data.ravel().astype(np.int64), values
        values = np.full((len(listed), template_size(path, int(vertices.max()) + 1)), np.nan, np.float32)
        values[:, vertices] = listed
    names = tuple(array.meta.get("Name", "") for array in arrays) if len(arrays) == len(values) else ()
    return MapFile(path, values, names, *stated_place(image), label_names=label_names(image))


def _nifti(path: Path, labels: bool) -> MapFile:
    with ImageOpener(path) as file:
        if nib.Nifti2Header.may_contain_header(start := file.read(nib.Nifti2Header.sizeof_hdr + 4)):
            header = nib.Nifti2Header(start[:-4], check=False)
            check_unpacked(path, end := header.get_data_offset())
            while start[-4] and file.tell() < end:
                size, code = np.frombuffer(file.read(8), f"{header.endianness}u4").tolist()
                extension = file.read(min(size, end) - 8)
                if code == cifti.XML_EXTENSION:
                    return _cifti(path, header, cifti.Layout.of(extension, path), labels)
    image: Any = nib.load(path)
    stored = image.dataobj
    values = _block(path, stored.offset, stored.dtype, *_surface_size(path, stored.shape))
    return MapFile(path, values if (stored.slope, stored.inter) == (1, 0) else values * stored.slope + stored.inter)


def _cifti(path: Path, header: Any, layout: cifti.Layout, labels: bool) -> MapFile:
    if layout.label_names and not labels:
        raise _labels_error(path)
    sizes, shape = tuple(layout.sizes.values()), header.get_data_shape()[4:]
    if shape[1:] != (layout.n_columns,):
        raise InputError(f"{path} is damaged: its header claims {shape} values, but describes other ones.")
    check_size(path, sum(sizes), shape[0])
    check_unpacked(path, 4 * sum(sizes) * shape[0])
    stored = nib.arrayproxy.ArrayProxy(str(path), header, mmap=False).reshape(shape)
    hemisphere = "both" if len(sizes) == 2 else next(iter(layout.sizes))
    values = layout.on_vertices(np.asarray(stored))
    return MapFile(path, values, layout.names, hemisphere, layout.structure, sizes, layout.label_names)


def _geometry_error(path: Path) -> InputError:
    return InputError(
        f"{path} is a mesh's geometry (vertices and triangles), not values per vertex. Give a map such as "
        "lh.thickness or a .shape.gii file. To learn from the shapes themselves, use --mesh."
    )


def _labels_error(path: Path) -> InputError:
    return InputError(
        f"{path} holds the labels of regions, not measurements. Give a map such as lh.thickness or a .dscalar.nii "
        "file. A parcellation goes to --atlas."
    )
