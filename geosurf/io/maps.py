"""Values per vertex, in MGH, FreeSurfer curv, GIFTI, NIfTI and CIFTI files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer import mghformat
from nibabel.openers import ImageOpener
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError
from geosurf.io.files import reading
from geosurf.storage import PathLike

MAX_VERTICES = 5_000_000
MAX_MAPS = 200_000
MAX_UNPACKED_BYTES = 2**30
"""For formats that must be read whole. An uncompressed MGH or NIfTI file is memory-mapped, and has no such limit."""

STRUCTURES = {"lh": "CortexLeft", "rh": "CortexRight"}
CURV_MAGIC = b"\xff\xff\xff"
GEOMETRY_MAGIC = (b"\xff\xff\xfe", b"\xff\xff\xfd")
_GEOMETRY_INTENTS = [nib.nifti1.intent_codes.code[name] for name in ("pointset", "triangle")]


@dataclass(frozen=True)
class MapFile:
    """``values`` [maps, V] as stored, maybe memory-mapped; the maps' names and their ``hemisphere``, if stated."""

    values: NDArray[Any]
    names: tuple[str, ...] = ()
    hemisphere: str | None = None


def read_map(path: PathLike) -> NDArray[np.float32]:
    """[V] the file's map, or [V, N] where it has several. CIFTI gives left then right, NaN on the medial wall."""
    values = np.array(open_maps(path).values, dtype=np.float32)
    return values[0] if len(values) == 1 else values.T


def write_map(values: ArrayLike, path: PathLike, *, hemisphere: str | None = None, names: Sequence[str] = ()) -> None:
    """Write one hemisphere's [V] or [V, N] values: GIFTI (.gii), MGH (.mgh, .mgz), or else FreeSurfer's curv format.

    GIFTI also records the ``hemisphere`` (lh or rh) and the maps' ``names``, which viewers use.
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
        meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": STRUCTURES[hemisphere]} if hemisphere else {})
        nib.GiftiImage(darrays=arrays, meta=meta).to_filename(path)
    elif kind in ("mgh", "mgz"):
        frames = maps[:, None, None, :] if maps.shape[1] > 1 else maps[:, None]
        nib.MGHImage(frames, np.eye(4)).to_filename(path)
    elif kind == "nii" or maps.shape[1] > 1:
        raise InputError(f"Can't write these maps as {path}. Use a name that ends in .gii, .mgh or .mgz.")
    else:
        nib.freesurfer.write_morph_data(path, maps[:, 0])


def file_format(path: Path) -> str:
    """The last part of the name, before any .gz."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def open_maps(path: PathLike) -> MapFile:
    """A file's maps, after checking that its header claims no more than the limits or than the file holds."""
    path = Path(path)
    readers = {"mgh": _mgh, "mgz": _mgh, "gii": _gifti, "nii": _nifti}
    with reading(path, "surface map"):
        return readers.get(file_format(path), _curv)(path)


def load_gifti(path: Path) -> Any:
    """A GIFTI image, compressed or not."""
    with ImageOpener(path) as file:
        content = file.read(MAX_UNPACKED_BYTES + 1) if _is_packed(path) else None
    _check_unpacked(path, path.stat().st_size if content is None else len(content))
    return nib.GiftiImage.from_filename(path, mmap=False) if content is None else nib.GiftiImage.from_bytes(content)


def stated_hemisphere(image: Any) -> str | None:
    """The side that a GIFTI image says it belongs to."""
    stated = {part.meta.get("AnatomicalStructurePrimary") for part in (image, *image.darrays[:1])}
    return next((side for side, structure in STRUCTURES.items() if structure in stated), None)


def check_size(path: Path, vertices: int, maps: int = 1) -> None:
    """Refuse a header that claims an absurd size, before anything of that size is made."""
    if not (0 < vertices <= MAX_VERTICES and 0 < maps <= MAX_MAPS):
        raise InputError(
            f"{path}: its header claims {maps:,} × {vertices:,} values, and the limits are {MAX_MAPS:,} maps of "
            f"{MAX_VERTICES:,} vertices. It is damaged, or a volume and not a surface file."
        )


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MB. An uncompressed .mgh may be "
            "of any size."
        )


def _block(path: Path, offset: int, dtype: np.dtype[Any], maps: int, vertices: int) -> NDArray[Any]:
    """[maps, vertices] from ``offset`` on. Reading them directly is several times faster than through an image."""
    check_size(path, vertices, maps)
    size = maps * vertices * dtype.itemsize
    if _is_packed(path):
        _check_unpacked(path, size)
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
    if _is_packed(path):
        return np.frombuffer(content, dtype, offset=offset).reshape(maps, vertices)
    return (
        np.memmap(path, dtype, "r", offset, (maps, vertices))
        if maps > 1
        else np.fromfile(path, dtype, vertices, offset=offset)[None]
    )


def _surface_size(path: Path, shape: Sequence[int]) -> tuple[int, int]:
    """Maps and vertices. FreeSurfer folds a long row of vertices into up to three dimensions."""
    if len(shape) > 2 and min(shape[:3]) > 16 and math.prod(shape[:3]) != 163_842:
        raise InputError(f"{path} is a volume of {' × '.join(map(str, shape))} voxels, not a map on a surface.")
    return math.prod(shape[3:]), math.prod(shape[:3])


def _mgh(path: Path) -> MapFile:
    with ImageOpener(path) as file:
        header = np.frombuffer(file.read(mghformat.DATA_OFFSET), mghformat.header_dtype, 1)[0]
    if header["version"] != 1:
        raise InputError(f"{path} is not an MGH file, though its name says so.")
    dtype = mghformat.data_type_codes.numpy_dtype[int(header["type"])]
    return MapFile(_block(path, mghformat.DATA_OFFSET, dtype, *_surface_size(path, header["dims"].tolist())))


def _curv(path: Path) -> MapFile:
    with ImageOpener(path) as file:
        header = file.read(15)
    if header[:3] in GEOMETRY_MAGIC:
        raise _geometry_error(path)
    if header[:3] != CURV_MAGIC:
        raise InputError(f"{path} is not a surface map in MGH, GIFTI, NIfTI, CIFTI or FreeSurfer's curv format.")
    return MapFile(_block(path, 15, np.dtype(">f4"), 1, int.from_bytes(header[3:7], "big")))


def _gifti(path: Path) -> MapFile:
    image = load_gifti(path)
    arrays = [array for array in image.darrays if array.intent not in _GEOMETRY_INTENTS]
    if not arrays:
        raise _geometry_error(path)
    if len({len(array.data) for array in arrays}) > 1:
        raise InputError(f"{path} holds arrays of different lengths, so they are not maps on one surface.")
    values = np.vstack([array.data.reshape(len(array.data), -1).T for array in arrays])
    check_size(path, values.shape[1], len(values))
    names = tuple(array.meta.get("Name", "") for array in arrays)
    return MapFile(values, names if len(names) == len(values) else (), stated_hemisphere(image))


def _nifti(path: Path) -> MapFile:
    image: Any = nib.load(path)
    stored = image.dataobj
    if isinstance(image, nib.Cifti2Image):
        return _cifti(path, image)
    values = _block(path, stored.offset, stored.dtype, *_surface_size(path, stored.shape))
    return MapFile(values if (stored.slope, stored.inter) == (1, 0) else values * stored.slope + stored.inter)


def _cifti(path: Path, image: Any) -> MapFile:
    rows, models = image.header.get_axis(0), image.header.get_axis(1)
    sides = [nib.cifti2.BrainModelAxis.to_cifti_brain_structure_name(name) for name in STRUCTURES.values()]
    if not isinstance(models, nib.cifti2.BrainModelAxis) or not set(sides) <= set(models.nvertices):
        raise InputError(f"{path} has no values per vertex for both hemispheres. Use a .dscalar.nii file.")
    starts = np.cumsum([0, *(models.nvertices[side] for side in sides)])
    check_size(path, starts[2], len(rows))
    _check_unpacked(path, 4 * starts[2] * len(rows))
    if image.shape != (len(rows), len(models)):
        raise InputError(f"{path} is damaged: its header claims {image.shape} values, but describes other ones.")
    stored, values = np.asarray(image.dataobj), np.full((len(rows), starts[2]), np.nan, np.float32)
    for name, columns, model in models.iter_structures():
        if name in sides:
            values[:, starts[sides.index(name)] + model.vertex] = stored[:, columns]
    return MapFile(values, tuple(map(str, getattr(rows, "name", ()))), "both")


def _geometry_error(path: Path) -> InputError:
    return InputError(
        f"{path} is a surface's geometry (vertices and triangles), not values per vertex. Give a map such as "
        "lh.thickness or a .shape.gii file."
    )
