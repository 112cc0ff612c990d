"""The scans on which a model can fairly be scored, and its rivals' predictions for them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.folds import assign_folds
from geosurf.data.roster import label_text
from geosurf.data.splits import Rows, people_of, strata_of
from geosurf.errors import GeosurfError, InputError
from geosurf.estimators.loading import estimator_for
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.targets import Targets

SAME_PEOPLE, SAME_FOLDS, OWN_FOLDS = "the model's training people", "the same folds", "other folds of this cohort"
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
    training: Cohort | None = None
    """The cohort that the model was trained on, if the user has named it."""

    @classmethod
    def of(cls, run: Run, cohort: Cohort, y: object = None, *, progress: bool = False) -> "Trial":
        """Everyone with a target whom the model has not seen; or else the run's cross-validated predictions."""
        model, task = run.model, run.model.task
        cohort = model.cohort_of(cohort)
        if y is None and not task.is_in(cohort):
            raise InputError(f"The cohort has no {task.name} to score against. Name its column with --target (y=).")
        targets = Targets.of(task, cohort, y)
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
        folds, source = self.folds, SAME_FOLDS
        if folds is None and self.learned:
            return _fit(name, self.run.model, *self.learned).predict(self.cohort[self.rows]), SAME_PEOPLE
        if folds is None and not cross_validate:
            raise InputError(f"{name} needs the cohort that the model was trained on.")
        if folds is None:
            strata = strata_of(self.cohort[self.rows], self.targets[self.rows].strata)
            folds, source = assign_folds(strata, self.people, _FOLDS), OWN_FOLDS
        parts = []
        for fold in np.unique(folds):
            fitted = _fit(name, self.run.model, self.cohort, self.targets.only(self.rows[folds != fold]))
            parts.append(fitted.predict(self.cohort[self.rows[folds == fold]]))
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))], source

    @cached_property
    def learned(self) -> tuple[Cohort, Targets] | None:
        """The very scans and targets that the model learned: from :attr:`training`, this cohort, or their folder."""
        for cohort in filter(None, (self.training, self.cohort)):
            if found := _learned_in(self.run, cohort):
                return found
        with suppress(GeosurfError):
            if self.run.rosters and (folder := self.run.rosters[0].folder):
                return _learned_in(self.run, Cohort.open(folder))
        return None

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


def _learned_in(run: Run, cohort: Cohort) -> tuple[Cohort, Targets] | None:
    task = run.model.task
    if not task.is_in(cohort) or (rows := run.training_rows(cohort)) is None:
        return None
    cohort = run.model.cohort_of(cohort[rows])
    targets, scans = Targets.of(task, cohort), run.rosters[0].scans
    then, now = scans.label[scans.seen].to_numpy(), task.observed(targets.values).get("observed")
    changed = now is not None and (pd.notna(then) & (then != label_text(now))).any()
    return None if changed or not targets.usable.all() else (cohort, targets)


def _fit(name: str, like: TrainedModel, cohort: Cohort, targets: Targets) -> TrainedModel:
    """The preset ``name``, fitted to the ``targets`` that are not withheld, and adjusted as the model ``like`` is."""
    estimator = estimator_for(like.task.kind, model=name, adjust=like.settings.get("adjust"), progress=False)
    return estimator.set_params(device="cpu").fit(cohort, targets).trained_


def _same_order(model: TrainedModel, rival: TrainedModel) -> list[int] | slice:
    """The rival's outputs in the model's order."""
    ours, theirs = ([str(name).casefold() for name in each.classes or each.task.columns] for each in (model, rival))
    if model.task.kind != rival.task.kind or sorted(ours) != sorted(theirs):
        raise InputError(f"A run to compare with must predict {model.task.summary()} too; got {rival.task.summary()}.")
    return slice(None) if ours == theirs else [theirs.index(name) for name in ours]
