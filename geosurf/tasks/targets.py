"""A cohort's targets together with the task that read them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError
from geosurf.tasks.base import TASKS, Task, Values

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort


@dataclass(frozen=True, eq=False)
class Targets:
    """``values`` [scans, ...] as ``task`` reads them. Estimators take these as ``y``. Indexing gives some scans'."""

    task: Task
    values: Values
    usable: NDArray[np.bool_]
    """[scans] False where the target is missing, or is withheld from a fit."""

    @classmethod
    def read(cls, cohort: "Cohort", y: Any, kind: str = "auto", **options: Any) -> "Targets":
        """The targets ``y`` for the task registered as ``kind``, with those of its ``options`` that are not None.

        ``auto`` is segmentation for a label map, regression for several columns or for numbers with more than 10
        values, and else classification.
        """
        from geosurf.data.targets import looks_continuous, target_table

        options = {name: value for name, value in options.items() if value is not None}
        if kind == "auto" and ((isinstance(y, str) and y in cohort.labels) or (y is None and cohort.labels)):
            kind = "segmentation"
        if kind == "auto":
            table = target_table(cohort, y)
            numbers = not options and (table.shape[1] > 1 or looks_continuous(table.iloc[:, 0]))
            kind = "regression" if numbers else "classification"
        if unknown := sorted(set(options) - set(TASKS.arguments(TASKS.get(kind).of))):
            raise InputError(f"{' and '.join(unknown)} can't be used, since the task is {kind}.")
        return cls.of(TASKS.get(kind).of(cohort, y, **options), cohort, y)

    @classmethod
    def of(cls, task: Task, cohort: "Cohort", y: Any = None) -> "Targets":
        """The targets ``y``, by default the task's own columns, as a task that is already known reads them."""
        values = task.read(cohort, y)
        return cls(task, values, task.known(values))

    def __getitem__(self, rows: Any) -> "Targets":
        return Targets(self.task, self.values[rows], self.usable[rows])

    def only(self, rows: Any) -> "Targets":
        """These targets, with all but ``rows`` withheld."""
        kept = np.zeros_like(self.usable)
        kept[rows] = True
        return replace(self, usable=self.usable & kept)

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def known(self) -> NDArray[np.int64]:
        """The rows that have a target."""
        return np.flatnonzero(self.usable)

    @property
    def strata(self) -> NDArray[Any]:
        return self.task.strata(self.values)

    @property
    def controls(self) -> NDArray[np.bool_]:
        return self.task.controls(self.values) & self.usable

    @property
    def control(self) -> Any:
        return self.task.control
