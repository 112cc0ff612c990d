"""The parts of the reports that depend on the task, in a form that suits any task, and the registry of better ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.targets import thirds
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.held_out import HeldOut
from geosurf.report.page import Block, Image, Table, Text, interval
from geosurf.report.surface import plot_surface
from geosurf.tasks.base import Predicted, Task, Values

Output = NDArray[np.float64]
"""One scan's prediction."""
Rows = NDArray[np.bool_]
Sections = dict[str, list[Block]]
Kind = TypeVar("Kind", bound=type["TaskPages"])

LEVEL = 0.9
FEWEST_ALIKE = 10
MOST_GROUPS = 6
HOW_SURE = "How sure that is"
_PAGES: dict[type[Task], type["TaskPages"]] = {}


@dataclass(frozen=True)
class TaskPages:
    """Built from a task's scores and its prediction table alone. ``others`` are held-out people, one scan each."""

    model: TrainedModel

    @property
    def task(self) -> Any:
        return self.model.task

    # One person

    def headline(self, output: Output) -> str:
        value = next(iter(self.task.table(output[None]).values()))[0]
        return f"Predicted {self.task.name}: {_shown(value)}"

    def sureness(self, output: Output, others: HeldOut) -> str:
        """What the model's record on ``others`` says of this prediction."""
        name = self.task.main_score
        return (
            f"Among {len(others):,} people whom the model had not seen, its {self.task.score_names.get(name, name)} "
            f"was {interval(*others.main_score(self.task))}, where {'lower' if self.task.lower_is_better else 'higher'}"
            " is better. That is for the model as a whole, not for this person."
        )

    def cautions(self, output: Output) -> list[str]:
        """What a reader must know about any such prediction."""
        return []

    def details(self, output: Output) -> list[Block]:
        """The whole prediction."""
        columns = self.task.table(output[None])
        if len(columns) == 1:
            return []
        rows = pd.DataFrame({"Result": list(columns), "Value": [_shown(each[0]) for each in columns.values()]})
        return [Table(rows, "All that the model gives, as `geosurf predict` writes it.")]

    def explained(self, output: Output) -> list[Any]:
        """The targets whose evidence is shown."""
        return [None]

    def effect(self, target: Any) -> str:
        """What positive evidence does, as a verb and its object."""
        return f"raises the predicted {target}"

    def leans_against(self, output: Output, target: Any) -> bool:
        """Whether it is the negative evidence that accounts for this prediction."""
        return False

    @property
    def own_cautions(self) -> list[str]:
        """What a reader of :meth:`own_person_sections` must know."""
        return []

    def own_person_sections(self, run: Run, scan: Cohort) -> Sections | None:
        """The whole report on one scan, for a task that has no single answer to explain; otherwise None."""
        if not self.task.per_vertex:
            return None
        maps = {f"Output {k + 1}": each for k, each in enumerate(self.model.predict(scan)[0].T[:MOST_GROUPS])}
        figure = plot_surface(maps, self.model.net.surface)
        headline = Text(f"Predicted {self.task.name}, at each vertex", "headline")
        return {"Prediction": [headline, Image(figure, "The model's outputs.")]}

    # A cohort

    def groups(self, cohort: Cohort, values: Values) -> dict[Any, Rows]:
        """The scans of each group that the cohort is described by: the task's strata, or their thirds."""
        known = self.task.known(values)
        if self.task.per_vertex or not known.any():
            return {}
        strata = pd.Series(self.task.strata(values[known]), np.flatnonzero(known)).reindex(range(len(values)))
        if strata.nunique() <= MOST_GROUPS:
            observed = next(iter(self.task.observed(values).values()))
            members = [(strata == each).to_numpy() for each in np.sort(strata.dropna().unique())]
            return {f"{self.task.columns[0]} {_span(np.asarray(observed)[rows])}": rows for rows in members}
        parts = thirds(strata, self.task.columns[0])
        return {name: rows for name in parts.cat.categories if (rows := (parts == name).to_numpy()).any()}

    def evidence_groups(self, cohort: Cohort, values: Values) -> dict[Any, tuple[Rows, Any]]:
        """The scans over which evidence is averaged, and the target that it is for."""
        return {name: (rows, None) for name, rows in self.groups(cohort, values).items()}

    def rightly_predicted(self, cohort: Cohort, target: Any) -> Rows | None:
        """Which scans are, where a prediction is either right or wrong."""
        return None

    def results(self, name: str, trial: HeldOut, outputs: Mapping[str, Predicted]) -> Sections:
        """Figures and tables beside the scores of the ``trial``, by section. ``outputs`` has the baselines' too."""
        return {}

    def example(self, values: Values, predicted: Predicted) -> int:
        """The row of the scan that makes the best example: by default the one with the median prediction."""
        return int(np.argsort(predicted.reshape(len(predicted), -1)[:, 0])[len(predicted) // 2])

    def own_cohort_sections(self, run: Run, cohort: Cohort) -> Sections | None:
        """The scores and maps of the cohort's report, as for :meth:`own_person_sections`."""
        if not self.task.per_vertex:
            return None
        return {"Held-out performance": [Text("The scores of this task are in the run's metrics.json.", "note")]}


def pages_of(task: type[Task]) -> Callable[[Kind], Kind]:
    """Register a subclass of :class:`TaskPages` for a task and for those derived from it."""

    def register(pages: Kind) -> Kind:
        _PAGES[task] = pages
        return pages

    return register


def pages_for(model: TrainedModel) -> TaskPages:
    package = import_module("geosurf.report.tasks")
    for module in iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return next((_PAGES[kind] for kind in type(model.task).__mro__ if kind in _PAGES), TaskPages)(model)


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def _span(values: NDArray[Any]) -> str:
    return " to ".join(dict.fromkeys(map(_shown, (min(values), max(values)))))
