"""The maps of all scans into one file: in parallel, and taking up where an interrupted run stopped."""

import json
import os
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from geosurf.data.preparation.loading import Loader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.rows import RowFile, Written, end_with, write_row, write_row_in_worker
from geosurf.data.preparation.template_loading import TemplateLoader
from geosurf.data.store import MAPS, check_space, write_header
from geosurf.progress import track

_JOURNAL = "journal.jsonl"
_MAX_DEFAULT_JOBS = 8
_WORTH_WORKERS = 3.0
"""Seconds of work left. Workers take about one to start."""


class MapWriter:
    """Rows of ``maps.npy`` in a staging ``folder``, with a journal of those that are done."""

    def __init__(self, folder: Path, loader: Loader | TemplateLoader, n_scans: int, n_vertices: int) -> None:
        path, self._journal, self._loader = folder / MAPS, folder / _JOURNAL, loader
        self._shape = n_vertices, len(loader.recipe.features)
        size = 4 * self._shape[0] * self._shape[1]
        path.touch()
        self._journal.touch()
        check_space(folder, n_scans * size - path.stat().st_size)
        with path.open("r+b") as file:
            self._file = RowFile(path.resolve(), write_header(file, (n_scans, *self._shape)), size)
        lines = self._journal.read_text(errors="replace").splitlines()
        entries = (Written(**json.loads(line)) for line in lines if line.startswith("{") and line.endswith("}"))
        self._earlier = {entry.row: entry for entry in entries}
        self.resumed = 0

    def write(
        self, scans: Mapping[int, ScanFiles], jobs: int | None, *, progress: bool
    ) -> tuple[dict[int, Written], dict[int, list[str]]]:
        """By row, what was written, and the problems of the rest."""
        written, failed = {}, {}
        outcomes = track(self._outcomes(scans, jobs), "Reading maps", total=len(scans), show=progress)
        with self._journal.open("a", buffering=1) as journal:
            journal.write("\n")  # ends a line that a kill cut short
            for row, outcome in zip(scans, outcomes, strict=True):
                if not isinstance(outcome, Written):
                    failed[row] = outcome
                    continue
                written[row], earlier = outcome, self._earlier.get(row)
                if earlier and (earlier.stamp, earlier.checksum) == (outcome.stamp, outcome.checksum):
                    self.resumed += 1
                else:
                    journal.write(json.dumps(vars(outcome)) + "\n")
        return written, failed

    def keep(self, rows: Sequence[int]) -> None:
        """Close the gaps between ``rows``, and finish the file."""
        for place, row in enumerate(rows):
            if place != row:
                self._file.write(place, self._file.read(row))
        with self._file.path.open("r+b") as file:
            file.truncate(self._file.start + len(rows) * self._file.size)
            write_header(file, (len(rows), *self._shape))
        self._journal.unlink()

    def _outcomes(self, scans: Mapping[int, ScanFiles], jobs: int | None) -> Iterator[Written | list[str]]:
        """Unless ``jobs`` says otherwise, work alone until the pace shows that workers would pay."""
        tasks = deque((self._file, row, scan, self._earlier.get(row)) for row, scan in scans.items())
        recent = deque([0.0], maxlen=2)  # the quicker of two, since the first scan also builds the operators
        while tasks:
            # Each worker would unpack a compressed stack for itself.
            is_slow = min(recent) * len(tasks) > _WORTH_WORKERS and not self._loader.reader.stacks
            if (jobs or 1) > 1 or (jobs is None and is_slow):
                break
            started = time.perf_counter()
            outcome = write_row(self._loader, *tasks.popleft())
            recent.append(time.perf_counter() - started)
            yield outcome
        if tasks:
            from joblib import Parallel, cpu_count, delayed

            workers, run = min(jobs or min(cpu_count(), _MAX_DEFAULT_JOBS), len(tasks)), uuid.uuid4().hex
            pool = Parallel(workers, "loky", return_as="generator", initializer=end_with, initargs=(os.getpid(),))
            yield from pool(delayed(write_row_in_worker)(self._loader.recipe, run, Path.cwd(), *task) for task in tasks)
