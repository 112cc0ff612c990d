"""Predictions for people whom the predicting model never saw: all that a report may say about accuracy."""

from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.sources import targets_in
from geosurf.stats.bootstrap import bootstrap, intervals
from geosurf.tables.identity import rows_by_key
from geosurf.tasks.base import Task, Values

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row per scan in every field."""

    outputs: NDArray[np.float64]
    """As the task decodes them."""
    truth: Values
    """As the task reads it."""
    fold: NDArray[np.int64]
    person: NDArray[np.int64]
    group: NDArray[np.int64]
    """The person with their relatives: the unit that is resampled."""
    rows: NDArray[np.int64]
    """Where these very scans are in the cohort that is reported on, or −1."""

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> "HeldOut":
        return HeldOut(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def firsts(self) -> NDArray[np.bool_]:
        """One scan of each person, since a person's scans are no independent trials."""
        return ~pd.Index(self.person).duplicated()

    def resampled(self, task: Task, outputs: NDArray[np.float64] | None = None) -> pd.DataFrame:
        """The scores of these or of other ``outputs``, and of resamples of the people: see :func:`bootstrap`."""
        return bootstrap(partial(task.resampled, self.truth, self.outputs if outputs is None else outputs), self.group)

    def main_score(self, task: Task) -> tuple[float, float, float]:
        """With its 95% interval."""
        value, lower, upper = intervals(self.resampled(task)).loc[task.main_score]
        return value, lower, upper


def held_out_values(model: TrainedModel, observed: pd.DataFrame | pd.Series) -> Values:
    """The task's values from the columns that its ``observed`` wrote, beside which a table may have others."""
    table = pd.DataFrame(observed)
    if model.classes:
        numbers = {label: number for number, label in enumerate(model.classes)}
        return np.array([numbers.get(label, np.nan) for label in table.observed], dtype=float)
    values = table.filter(regex="^observed(_|$)").apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if not values.shape[1]:  # a task that needs no labels
        return np.zeros(len(table))
    return values[:, 0] if values.shape[1] == 1 else values


def from_training(run: Run) -> HeldOut | None:
    """Those whom ``geosurf train`` held out, with the targets that it had."""
    table, model = run.predictions, run.model
    if table is None or table.empty:
        return None
    scans = run.rosters[0].scans.iloc[run.predicted_rows]
    return _known(model, model.task.predicted_in(table), held_out_values(model, table), table.fold, scans)


def from_folds(model: TrainedModel, crossfit: "CrossFit | None", cohort: Cohort | None = None) -> HeldOut | None:
    """Everyone, each predicted by the fold model that never saw them. With ``cohort``, only if it has them all."""
    if crossfit is None:
        return None
    outputs = crossfit.probabilities_[list(model.classes)] if model.classes else crossfit.probabilities_
    rows = None
    if cohort is not None:
        rows = rows_by_key(crossfit.keys_, cohort.keys)
        if rows.min() < 0 or crossfit.rows_of(cohort[rows]).min() < 0:
            return None
    return _known(
        model, outputs, held_out_values(model, crossfit.observed_), crossfit.folds_, crossfit.roster_.scans, rows
    )


def from_cohort(run: Run, cohort: Cohort) -> HeldOut | None:
    """The people of ``cohort`` who have a target and are known not to have been seen by the model that predicts them.

    That is the saved model, or else one of the run's cross-validation.
    """
    model, values, identity = run.model, targets_in(run.model, cohort), cohort.identity()
    if values is None:
        return None
    scans = pd.DataFrame({"person": identity.persons, "group": identity.groups})
    if len(rows := np.flatnonzero((run.familiarity(cohort) == "no") & model.task.known(values))):
        return _known(model, model.predict(cohort[rows]), values[rows], np.zeros(len(rows)), scans.iloc[rows], rows)
    if run.predictions is None or (held := run.held_out_rows(cohort)) is None:
        return None
    outputs = model.task.predicted_in(run.predictions)
    return _known(model, outputs, values[held], run.predictions.fold, scans.iloc[held], held)


def of_others(scan: Cohort, run: Run, crossfit: "CrossFit | None") -> HeldOut | None:
    """One held-out scan of each person but the one in ``scan`` and their relatives."""
    if (found := from_folds(run.model, crossfit)) and crossfit:
        roster, row = crossfit.roster_, crossfit.find(scan)[0]
    elif found := from_training(run):
        roster, row = run.rosters[0], run.rosters[0].find(scan).near[0]
    else:
        return None
    return found[found.firsts & ((found.group != roster.scans.group.iloc[row]) | (row < 0))]


def of_scan(run: Run, scan: Cohort) -> NDArray[np.float64] | None:
    """What was predicted for this very scan when ``geosurf train`` held it out, if it did."""
    if run.predictions is None or run.predictions.empty:
        return None
    row = run.rosters[0].find(scan).same[:1]
    found = np.flatnonzero(run.predicted_rows == row)
    if not len(found) or not run.rosters[0].holds(row, scan):
        return None
    return np.asarray(run.model.task.predicted_in(run.predictions), float)[found[0]]


def _known(
    model: TrainedModel, outputs: Any, truth: Values, fold: Any, scans: pd.DataFrame, rows: Any = None
) -> HeldOut:
    about = (fold, scans.person, scans.group, np.full(len(truth), -1) if rows is None else rows)
    return HeldOut(np.asarray(outputs, float), truth, *(np.asarray(each, int) for each in about))[
        model.task.known(truth)
    ]
