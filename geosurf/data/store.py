"""A cohort's folder: a manifest, Parquet tables, and the maps as one .npy file that is never read whole."""

import mmap
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.surfaces import describe_surface, restore_surface
from geosurf.data.contents import CohortContents
from geosurf.data.labels import LabelMap
from geosurf.errors import StoreError
from geosurf.mesh.atlas import Atlas
from geosurf.storage import PathLike, open_store, write_manifest

FORMAT_VERSION = 2
MAPS, SHAPES = "maps.npy", "shapes.npy"
_RESIDENT_BYTES = 2**29


class StoredMaps:
    """[scans, V, C] memory-mapped values. Another process is sent the file's name, not its contents."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._written = self.path.stat().st_mtime_ns
        self._values = np.load(self.path, mmap_mode="r")
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        values = np.asarray(self._values).take(rows, axis=0)
        if self._values.nbytes > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            # The pages stay in the system's cache, but no longer count against this process's memory limit.
            self._values.base.madvise(mmap.MADV_DONTNEED)
        return values

    def __getstate__(self) -> tuple[Path, int]:
        return self.path, self._written

    def __setstate__(self, state: tuple[Path, int]) -> None:
        path, written = state
        if not path.is_file() or path.stat().st_mtime_ns != written:
            raise StoreError(f"The cohort in {path.parent} was replaced or removed while in use. Open it again.")
        vars(self).update(vars(StoredMaps(path)))


def write_header(file: BinaryIO, shape: tuple[int, ...], dtype: str = "<f4") -> int:
    """Start a .npy file, and return where its values begin, which doesn't depend on the number of scans."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.tell()


def check_space(folder: Path, size: int) -> None:
    """Refuse at once what can't fit on the disk."""
    if size > (free := shutil.disk_usage(folder).free):
        raise StoreError(
            f"The maps need {size / 1e9:,.1f} GB, but the disk of {folder.parent} has {free / 1e9:,.1f} GB free. "
            "Write to another disk, or choose a lower order."
        )


def write_maps(folder: Path, shape: tuple[int, ...], blocks: Iterable[NDArray[np.float32]]) -> None:
    _write_array(folder / MAPS, shape, "<f4", blocks)


def write_shapes(folder: Path, shape: tuple[int, ...], blocks: Iterable[NDArray[np.float64]]) -> None:
    """People's own coordinates, in double precision, since a shape may be small and far from the origin."""
    _write_array(folder / SHAPES, shape, "<f8", blocks)


def write_description(folder: Path, cohort: CohortContents) -> None:
    """Everything but the maps."""
    described, arrays = describe_surface(cohort.surface)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    tables = {"table": cohort.table, "regions": cohort.regions, "follow_up": cohort.follow_up}
    written = {name: table for name, table in tables.items() if table is not None and len(table.columns)}
    for name, table in written.items():
        _storable(table).to_parquet(folder / f"{name}.parquet", index=False)
    if cohort.atlas:
        np.save(folder / "atlas.npy", cohort.atlas.labels)
    for number, labels in enumerate(cohort.labels.values()):
        np.save(folder / f"labels_{number}.npy", labels.values)
    content = {
        "surface": described,
        "features": cohort.features,
        "id": cohort.id_column,
        "visit": cohort.visit_column,
        "simulated": cohort.simulated,
        "anonymous": cohort.anonymous,
        "provenance": cohort.provenance,
        "tables": list(written),
        "atlas": cohort.atlas and cohort.atlas.names,
        "notes": cohort.notes,
        "labels": [{"name": name, "names": labels.names} for name, labels in cohort.labels.items()],
    }
    write_manifest(folder, "cohort", FORMAT_VERSION, content)


def read_folder(folder: PathLike) -> dict[str, Any]:
    """The arguments of the :class:`Cohort` that is stored in ``folder``."""
    folder = Path(folder)
    with open_store(folder, "cohort", FORMAT_VERSION) as content:
        surface = restore_surface(content["surface"], lambda name: np.load(folder / f"{name}.npy"))
        tables = {name: _read_table(folder / f"{name}.parquet") for name in content["tables"]}
        maps = StoredMaps(folder / MAPS)
        expected = (len(tables["table"]), surface.n_vertices, len(content["features"]))
        if maps.shape != expected or maps.dtype != np.float32:
            raise ValueError(f"{MAPS} holds {maps.dtype} {list(maps.shape)} in place of float32 {list(expected)}")
        labels = {
            each["name"]: LabelMap(np.load(folder / f"labels_{number}.npy").reshape(expected[:2]), tuple(each["names"]))
            for number, each in enumerate(content.get("labels", []))
        }
        shapes = StoredMaps(folder / SHAPES) if content["provenance"]["route"] == "meshes" else None
        if shapes and shapes.shape != (*expected[:2], 3):
            raise ValueError(f"{SHAPES} holds {list(shapes.shape)} in place of {[*expected[:2], 3]}")
        return {
            **tables,
            "shapes": shapes,
            "labels": labels,
            **{key: content[key] for key in ("features", "id", "visit", "simulated", "provenance", "notes")},
            "anonymous": content.get("anonymous", False),
            "maps": maps,
            "surface": surface,
            "atlas": content["atlas"] and Atlas(np.load(folder / "atlas.npy"), tuple(content["atlas"])),
        }


def _write_array(path: Path, shape: tuple[int, ...], dtype: str, blocks: Iterable[NDArray[Any]]) -> None:
    check_space(path.parent, np.dtype(dtype).itemsize * int(np.prod(shape)))
    with path.open("wb") as file:
        write_header(file, shape, dtype)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet holds one type in a column, so a column of several becomes text."""
    mixed = [name for name in table if pd.api.types.infer_dtype(table[name]) in ("mixed", "mixed-integer")]
    return table.astype(dict.fromkeys(mixed, "string"))


def _read_table(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        table = file.read().to_pandas()
    for name in table.select_dtypes(object):
        table[name] = table[name].where(table[name].notna(), np.nan)  # Parquet gives None
    return table
