"""A suite's task made ready: its cohort, its targets and its splits."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError, validate_call

from geosurf.attribution.patterns import read_pattern
from geosurf.benchmark.config import Suite, TaskConfig
from geosurf.benchmark.protocols import Split, draw_splits
from geosurf.data.cohort import Cohort
from geosurf.data.fingerprint import fingerprint
from geosurf.data.splits import people_of
from geosurf.errors import GeosurfError, InputError
from geosurf.io import find_column
from geosurf.simulation import simulate
from geosurf.tasks.targets import Targets


@dataclass(frozen=True, eq=False)
class Problem:
    """What every model of one task is given."""

    name: str
    config: TaskConfig
    cohort: Cohort
    targets: Targets
    splits: list[Split]
    pattern: NDArray[np.float64] | None
    """[V] the true explanation, at most 1."""
    digest: str
    """Changes with anything that would make two results of this task incomparable."""
    description: dict[str, Any]
    """What the tables need to know of the task, as JSON holds it."""
    own_patterns: NDArray[np.floating] | None
    """[scans, V] each scan's own true change, positive where the disease acts."""

    @property
    def has_pattern(self) -> bool:
        """Whether explanations can be scored against a truth."""
        return self.pattern is not None or self.own_patterns is not None

    @property
    def baselines(self) -> tuple[str, ...]:
        """The task's and, where the truth about a disease is known, the maps that anyone would draw of it."""
        task = self.targets.task
        return task.baselines + ("t-map", "z-map") * (self.has_pattern and task.head_task == "binary")

    def scans(self, split: Split, rows: NDArray[np.int64]) -> tuple[Cohort, Targets]:
        """Some rows as a cohort, and their targets."""
        return self.cohort[rows], replace(self.targets, values=split.values)[rows]

    def rows_table(self, rows: NDArray[np.int64], truth: NDArray[Any]) -> pd.DataFrame:
        """For some rows, what scoring needs. People are numbered, so that results hold no id."""
        site = find_column(self.cohort.table, self.description["site"])
        sites = self.cohort.table[site].astype("string").to_numpy(object, na_value=None)[rows] if site else None
        table = pd.DataFrame({"row": rows, "person": people_of(self.cohort)[rows], "site": sites})
        return table.assign(truth=truth) if truth.ndim == 1 else table.join(pd.DataFrame(truth).add_prefix("truth_"))


def prepare(name: str, suite: Suite) -> Problem:
    """Open or simulate a task's cohort, and split it."""
    try:
        return _prepare(name, suite.tasks[name], suite)
    except GeosurfError as error:
        raise InputError(f"Task {name}: {error}") from error


def _prepare(name: str, config: TaskConfig, suite: Suite) -> Problem:
    cohort, planted = _cohort(config)
    cohort = cohort if config.order is None else cohort.at_order(config.order)
    targets = Targets.read(cohort, config.target, config.task, control=config.control, classes=config.classes)
    classes = targets.task.classes
    protocol = config.protocol or suite.protocol
    splits = draw_splits(protocol, cohort, targets, config.shuffle)

    pattern = config.pattern
    if pattern is None and not config.shuffle and len(classes) == 2 and targets.name == "diagnosis":
        pattern = planted.get(classes[1])
    pattern = None if pattern is None else read_pattern(pattern, cohort.surface)
    arrays: list[Any] = [pattern, cohort.atlas and cohort.atlas.labels, *(part for split in splits for part in split)]
    own = None if config.own_patterns is None else _own_patterns(config.own_patterns, cohort)
    arrays += [] if own is None else [own]
    contents = [each if np.ndim(each) == 0 else hashlib.sha256(np.array(each).data).hexdigest() for each in arrays]
    digest = fingerprint(
        cohort, targets.task.stored(), config.adjust, suite.budget, suite.explain, suite.deletion, contents
    )
    by_site = protocol.kind == "leave-site-out"
    description = {
        "target": targets.name,
        "task": targets.task.fit(targets.values[targets.known]).stored(),
        "classes": classes,
        "control": targets.control,
        "counts": np.bincount(targets.values[targets.known].astype(int)).tolist() if classes else [],
        "scans": len(targets.known),
        "people": len(set(cohort.ids[targets.known])),
        "persons_numbered": len(set(cohort.ids)),
        "surface": repr(cohort.surface),
        "features": cohort.features,
        "simulated": cohort.simulated,
        "shuffled": config.shuffle,
        "adjust": config.adjust,
        "protocol": protocol.kind,
        "folds": len(splits) // protocol.repeats,
        "repeats": protocol.repeats,
        "budget": suite.budget,
        "site": (protocol.column if by_site else None) or "site",
        "chance_mass": None if pattern is None else float(pattern[cohort.surface.mask].mean()),
    }
    return Problem(name, config, cohort, targets, splits, pattern, digest, description, own)


def _own_patterns(source: Any, cohort: Cohort) -> NDArray[np.floating]:
    try:
        values = source if isinstance(source, np.ndarray) else np.load(source, mmap_mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"own_patterns must be a .npy file, and {source} can't be read as one: {error}") from error
    if np.shape(values) != cohort.shape[:2] or not np.isfinite(values).all():
        raise InputError(
            f"own_patterns needs a number for each of the cohort's scans and vertices: {list(cohort.shape[:2])}."
        )
    return values


def _cohort(config: TaskConfig) -> tuple[Cohort, Any]:
    """The cohort and, if it is simulated here, its true patterns."""
    if config.simulate is None:
        return config.cohort if isinstance(config.cohort, Cohort) else Cohort.open(str(config.cohort)), {}
    try:
        simulation = validate_call(simulate)(**config.simulate)
    except ValidationError as error:
        problems = [f"simulate.{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()]
        raise InputError.listing(problems) from None
    return simulation.cohort, simulation.patterns
