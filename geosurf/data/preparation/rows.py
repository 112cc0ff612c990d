"""One scan into its row of the maps file: the work that other processes can take on."""

import os
import threading
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geosurf.data.preparation.loading import Loader, loader_for
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.recipe import Recipe
from geosurf.data.preparation.template_loading import TemplateLoader

_LOADERS: dict[str, Loader | TemplateLoader] = {}


@dataclass(frozen=True)
class Written:
    """A row that is in the file: a ``stamp`` of the files it came from, its values' ``checksum``, and its measures."""

    row: int
    stamp: int
    checksum: int
    measures: list[Any]


@dataclass(frozen=True)
class RowFile:
    """The file at ``path``, whose rows of ``size`` bytes begin at ``start``."""

    path: Path
    start: int
    size: int

    def read(self, row: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start + row * self.size)
            return file.read(self.size)

    def write(self, row: int, values: bytes | memoryview) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.start + row * self.size)
            file.write(values)


def write_row(
    loader: Loader | TemplateLoader, file: RowFile, row: int, scan: ScanFiles, earlier: Written | None
) -> Written | list[str]:
    """What is now in the row, which is what was there ``earlier`` if that still holds; or the scan's problems."""
    stamp = _stamp(scan)
    # The checksum finds rows that reached the journal but, after a power cut, not the disk.
    if earlier and earlier.stamp == stamp and earlier.checksum == zlib.crc32(file.read(row)):
        return earlier
    loaded = loader(scan)
    if loaded.problems:
        return loaded.problems
    values = loaded.values.astype("<f4", copy=False).data
    file.write(row, values)
    return Written(row, stamp, zlib.crc32(values), loaded.measures.tolist())


def write_row_in_worker(recipe: Recipe, run: str, cwd: Path, *arguments: Any) -> Written | list[str]:
    """A worker outlives a ``run``, and the spheres and stacks that it has read may change, so each has its loader."""
    os.chdir(cwd)  # joblib keeps workers between calls, and relative paths are the caller's
    if run not in _LOADERS:
        _LOADERS.clear()
        _LOADERS[run] = loader_for(recipe)
    return write_row(_LOADERS[run], *arguments)


def end_with(parent: int) -> None:
    """Make this worker end when its parent is killed, so that it can't write into the next run's file."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _stamp(scan: ScanFiles) -> int:
    """Changes when any of the scan's files does."""
    paths = [*(source.path for pair in scan.sources for source in pair), *(scan.spheres or ()), *(scan.cortex or ())]
    try:
        states = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths]
    except (OSError, ValueError):
        return -1
    return zlib.crc32(repr((states, [source.pick for pair in scan.sources for source in pair])).encode())
