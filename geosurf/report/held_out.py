"""Predictions for people whom the predicting model never saw: all that a report may say about accuracy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.sources import observed

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row per scan in every field."""

    keys: pd.DataFrame
    outputs: NDArray[np.float64]
    """[scans, classes] probabilities in the model's order, or [scans, 1] values."""
    truth: NDArray[Any]
    """The class's number, or the value."""
    fold: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> "HeldOut":
        return HeldOut(self.keys[rows], self.outputs[rows], self.truth[rows], self.fold[rows])

    @property
    def ids(self) -> NDArray[np.str_]:
        return self.keys.iloc[:, 0].to_numpy(dtype=str)

    @property
    def firsts(self) -> NDArray[np.bool_]:
        """One scan of each person, since a person's scans are no independent trials."""
        return ~pd.Index(self.ids).duplicated()

    def rows_in(self, cohort: Cohort) -> NDArray[np.int64] | None:
        """Where these scans are in ``cohort``, if they all are."""
        ours, theirs = (pd.MultiIndex.from_frame(keys.astype(str)) for keys in (self.keys, cohort.keys))
        if ours.nlevels != theirs.nlevels or theirs.has_duplicates:
            return None
        rows = theirs.get_indexer(ours)
        return rows if rows.min() >= 0 else None


def truth_numbers(model: TrainedModel, labels: Any) -> NDArray[np.float64]:
    """Class numbers or values; NaN where there is none."""
    if not model.classes:
        return pd.Series(labels).to_numpy(dtype=float, na_value=np.nan)
    numbers = {label: number for number, label in enumerate(model.classes)}
    return np.array([numbers.get(label, np.nan) for label in labels], dtype=float)


def from_training(run: Run) -> HeldOut | None:
    """Those whom ``geosurf train`` held out."""
    table, model = run.predictions, run.model
    if table is None or table.empty:
        return None
    outputs = table[[f"p_{label}" for label in model.classes] or ["prediction"]]
    return _known(model, table.iloc[:, : table.columns.get_loc("prediction")], outputs, table.observed, table.fold)


def from_folds(model: TrainedModel, crossfit: "CrossFit | None") -> HeldOut | None:
    """Everyone, each predicted by the fold model that never saw them."""
    if crossfit is None:
        return None
    outputs = crossfit.probabilities_[list(model.classes)] if model.classes else crossfit.probabilities_
    return _known(model, crossfit.keys_, outputs, crossfit.observed_, crossfit.folds_)


def from_cohort(run: Run, cohort: Cohort) -> HeldOut | None:
    """The people of ``cohort`` who have a target and are known not to have been in training."""
    labels = observed(run.model, cohort)
    rows = np.flatnonzero(~run.saw(cohort) & labels.notna())
    if run.split is None or not len(rows):
        return None
    return _known(run.model, cohort.keys.iloc[rows], run.model.predict(cohort[rows]), labels[rows], np.zeros(len(rows)))


def _known(model: TrainedModel, keys: pd.DataFrame, outputs: Any, labels: Any, fold: Any) -> HeldOut:
    truth = truth_numbers(model, labels)
    return HeldOut(keys, np.asarray(outputs, dtype=float), truth, np.asarray(fold, dtype=int))[~np.isnan(truth)]
