"""The maps of all scans into one file: in parallel, and taking up where an interrupted run stopped."""

import json
import os
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from geosurf.data.preparation.loading import Loader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.store import MAPS, check_space, write_header
from geosurf.mesh.icosphere import vertex_count
from geosurf.progress import track

_JOURNAL = "journal.jsonl"
_MAX_DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Written:
    """A row that is in the file: a ``stamp`` of the files it came from, its values' ``checksum``, and its measures."""

    row: int
    stamp: int
    checksum: int
    measures: list[Any]


class MapWriter:
    """Rows of ``maps.npy`` in a staging ``folder``, with a journal of those that are done."""

    def __init__(self, folder: Path, loader: Loader, n_scans: int) -> None:
        self._path, self._journal, self._loader = folder / MAPS, folder / _JOURNAL, loader
        self._shape = 2 * vertex_count(loader.order), len(loader.features)
        self._row_bytes, self._lock = 4 * self._shape[0] * self._shape[1], threading.Lock()
        self._path.touch()
        self._journal.touch()
        check_space(folder, n_scans * self._row_bytes - self._path.stat().st_size)
        with self._path.open("r+b") as file:
            self._start = write_header(file, (n_scans, *self._shape))
        self.resumed = 0

    def write(
        self, scans: Mapping[int, ScanFiles], jobs: int | None, *, progress: bool
    ) -> dict[int, Written | list[str]]:
        """By row, what was written, or the problems that prevented it."""
        earlier = self._earlier()
        with self._path.open("r+b") as file, self._journal.open("a", buffering=1) as journal:
            journal.write("\n")  # ends a line that a kill cut short

            def work(row: int) -> Written | list[str]:
                stamp, done = _stamp(scans[row]), earlier.get(row)
                # The checksum finds rows that reached the journal but, after a power cut, not the disk.
                if done and done.stamp == stamp and done.checksum == zlib.crc32(self._read(file, row)):
                    return done
                loaded = self._loader(scans[row])
                if loaded.problems:
                    return loaded.problems
                values = loaded.values.astype("<f4", copy=False).data
                written = Written(row, stamp, zlib.crc32(values), loaded.measures.tolist())
                with self._lock:
                    file.seek(self._start + row * self._row_bytes)
                    file.write(values)
                    journal.write(json.dumps(vars(written)) + "\n")
                return written

            with ThreadPoolExecutor(threads := jobs or _default_jobs()) as pool:
                outcomes = track(_in_order(pool, work, scans, threads), "Reading maps", total=len(scans), show=progress)
                results = dict(zip(scans, outcomes, strict=True))
        self.resumed = sum(result is earlier.get(row) for row, result in results.items())
        return results

    def keep(self, rows: Sequence[int]) -> None:
        """Close the gaps between ``rows``, and finish the file."""
        with self._path.open("r+b") as file:
            for place, row in enumerate(rows):
                if place != row:
                    values = self._read(file, row)
                    file.seek(self._start + place * self._row_bytes)
                    file.write(values)
            file.truncate(self._start + len(rows) * self._row_bytes)
            write_header(file, (len(rows), *self._shape))
        self._journal.unlink()

    def _read(self, file: BinaryIO, row: int) -> bytes:
        with self._lock:
            file.seek(self._start + row * self._row_bytes)
            return file.read(self._row_bytes)

    def _earlier(self) -> dict[int, Written]:
        lines = self._journal.read_text(errors="replace").splitlines()
        entries = (Written(**json.loads(line)) for line in lines if line.startswith("{") and line.endswith("}"))
        return {entry.row: entry for entry in entries}


def _stamp(scan: ScanFiles) -> int:
    """Changes when any of the scan's files does."""
    paths = [*(source.path for pair in scan.sources for source in pair), *(scan.spheres or ())]
    try:
        states = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths]
    except (OSError, ValueError):
        return -1
    return zlib.crc32(repr((states, [source.pick for pair in scan.sources for source in pair])).encode())


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_DEFAULT_JOBS)


def _in_order(pool: ThreadPoolExecutor, work: Callable[[int], Any], rows: Iterable[int], threads: int) -> Iterator[Any]:
    """Like ``pool.map``, but only a few rows ahead, so that an interrupt ends the work at once."""
    pending: deque[Future[Any]] = deque()
    for row in rows:
        pending.append(pool.submit(work, row))
        if len(pending) > 2 * threads:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)
