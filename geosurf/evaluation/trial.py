"""The scans on which a model can fairly be scored, and its rivals' predictions for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.folds import assign_folds
from geosurf.data.splits import people_of, strata_of
from geosurf.errors import InputError
from geosurf.estimators.rivals import fit_baseline
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.targets import Targets

Rows = NDArray[np.int64]
SAME_PEOPLE, OWN_FOLDS = "the model's training people", "other folds of this cohort"
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Trial:
    """Predictions for ``rows`` of a cohort, each by a model that never saw that person, as far as is known."""

    run: Run
    cohort: Cohort
    targets: Targets
    """Of the whole cohort. What follows is of ``rows``."""
    rows: Rows
    predicted: Predicted
    folds: Rows | None = None
    """Where the predictions are not the saved model's, but those of the run's cross-validation."""

    @classmethod
    def of(cls, run: Run, cohort: Cohort, y: object = None, *, progress: bool = False) -> "Trial":
        """Everyone with a target whom the model has not seen; or else the run's cross-validated predictions."""
        model, task = run.model, run.model.task
        cohort = model.cohort_of(cohort)
        if y is None and not task.is_in(cohort):
            raise InputError(f"The cohort has no {task.name} to score against. Name its column with --target (y=).")
        values = task.read(cohort, y)
        targets = Targets(task, values, task.known(values))
        if not len(targets.known):
            raise InputError(f"No scan of the cohort has a value of {task.summary()}. Check how it is spelled.")
        rows = np.flatnonzero(targets.usable & ~run.saw(cohort))
        if len(rows):
            return cls(run, cohort, targets, rows, model.predict(cohort[rows], progress=progress))
        if run.predictions is None or (held := run.held_out_rows(cohort)) is None or not run.predictions.fold.any():
            raise InputError(
                f"All {len(targets.known):,} labelled scans are of people whom the model has seen, or of their "
                "relatives. Evaluate it on other people, or train with --folds 5, which scores everyone once."
            )
        kept = targets.usable[held]
        stored = run.predictions[kept]
        return cls(run, cohort, targets, held[kept], task.predicted_in(stored), stored.fold.to_numpy())

    @cached_property
    def familiarity(self) -> NDArray[np.str_]:
        """[rows of the cohort] see :meth:`Run.familiarity`."""
        return self.run.familiarity(self.cohort)

    @property
    def values(self) -> Values:
        return self.targets.values[self.rows]

    @cached_property
    def people(self) -> Rows:
        """The units that are resampled: people, with their relatives."""
        return people_of(self.cohort)[self.rows]

    def baseline(self, name: str, *, cross_validate: bool = True) -> tuple[Predicted, str]:
        """A preset's predictions for these scans, and whom it learned from: the model's own people if possible."""
        if self.folds is None and name in self.run.baselines:
            return self.run.baselines[name].predict(self.cohort[self.rows]), SAME_PEOPLE
        learned, parts = self._training_rows(), []
        if learned is None and not cross_validate:
            raise InputError(f"{name} needs the cohort that the model was trained on.")
        for train, test in self._splits(learned):
            fitted = fit_baseline(name, self.run.model, self.cohort, self.targets.only(train))
            parts.append((np.flatnonzero(test), fitted.predict(self.cohort[self.rows[test]])))
        order, predicted = map(np.concatenate, zip(*parts, strict=True))
        return predicted[np.argsort(order)], OWN_FOLDS if learned is None else SAME_PEOPLE

    def of_rival(self, rival: Run) -> tuple[NDArray[np.bool_], Predicted]:
        """Which of these scans another run can predict without having seen the person, and those predictions."""
        model, predicted = rival.model, np.full_like(self.predicted, np.nan)
        order = _same_order(self.run.model, model)
        fair = ~rival.saw(self.cohort)[self.rows]
        if fair.any():
            predicted[fair] = model.predict(self.cohort[self.rows[fair]])[..., order]
        if rival.predictions is not None and (held := rival.held_out_rows(self.cohort)) is not None:
            stored = np.full(len(self.cohort), -1)
            stored[held] = np.arange(len(held))
            crossed = ~fair & (stored[self.rows] >= 0) & bool(rival.predictions.fold.any())
            predicted[crossed] = model.task.predicted_in(rival.predictions)[stored[self.rows[crossed]]][..., order]
            fair |= crossed
        return fair, predicted[fair]

    def _training_rows(self) -> Rows | None:
        """The rows that the model learned from, if the cohort has them all."""
        if self.folds is not None:
            return self.rows
        rows = self.run.training_rows(self.cohort)
        return rows if rows is not None and self.targets.usable[rows].all() else None

    def _splits(self, learned: Rows | None) -> Iterator[tuple[Rows, NDArray[np.bool_]]]:
        """The cohort's rows to train on, and which of the trial's scans they are to predict."""
        folds = self.folds
        if folds is None and learned is not None:
            yield learned, np.ones(len(self.rows), dtype=bool)
            return
        if folds is None:
            folds = assign_folds(strata_of(self.cohort[self.rows], self.targets[self.rows].strata), self.people, _FOLDS)
        yield from ((self.rows[folds != fold], folds == fold) for fold in np.unique(folds))


def _same_order(model: TrainedModel, rival: TrainedModel) -> list[int] | slice:
    """The rival's outputs in the model's order."""
    ours, theirs = ([str(name).casefold() for name in each.classes or each.task.columns] for each in (model, rival))
    if model.task.kind != rival.task.kind or sorted(ours) != sorted(theirs):
        raise InputError(f"A run to compare with must predict {model.task.summary()} too; got {rival.task.summary()}.")
    return slice(None) if ours == theirs else [theirs.index(name) for name in ours]
