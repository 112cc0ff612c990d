"""Training the models of a cross-fit, each on some of a cohort's people."""

import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from geosurf.data.cohort import Cohort
from geosurf.data.fingerprint import fingerprint
from geosurf.data.splits import Rows
from geosurf.errors import InputError
from geosurf.models.choice import choose_network
from geosurf.models.digest import code_digest
from geosurf.models.hardware import choose_device
from geosurf.models.pretrained import with_backbone_named
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.tasks.targets import Targets

if TYPE_CHECKING:
    from geosurf.estimators.base import SurfaceEstimator


@dataclass(frozen=True, eq=False)
class FoldTrainer:
    """Fits ``template`` to rows of one cohort, whose ``people`` [scans] stay together in any further split."""

    template: "SurfaceEstimator"
    cohort: Cohort
    targets: Targets
    people: Rows
    checkpoints: Path | None
    """A folder in which finished models are kept."""

    @cached_property
    def untrained(self) -> TrainedModel:
        """The model before any training, on which to try what would otherwise fail after it."""
        task = self.targets.task.fit(self.targets.values[self.targets.known])
        settings = with_backbone_named(self.template.settings() | {"init": self.template.init})
        with torch.random.fork_rng(devices=[]):
            return TrainedModel(choose_network(settings, task, self.cohort), self.cohort.features, task)

    def shortfall(self, train: Rows) -> str | None:
        """Why the rows ``train`` are too few to learn from, if they are."""
        rows = np.intersect1d(train, self.targets.known)
        try:
            self.targets.task.check(self.targets.values[rows], self.cohort.identity().persons[rows])
        except InputError as error:
            return str(error)
        return None

    def check_pretraining(self) -> None:
        """Refuse an ``init`` that has seen people whom the folds are to hold out."""
        if (start := self.template.initial_run()) is None:
            return
        if (seen := start.saw(self.cohort)).any():
            raise InputError(
                f"The pretraining has seen {seen.sum():,} of these scans, so no fold could hold them out. Pretrain on "
                "other people, or within each fold with init={}."
            )
        if not start.knows_everyone:
            warnings.warn(
                "Whether the held-out people took part in the pretraining is unknown: init has no record of them.",
                stacklevel=3,
            )

    def fit(self, train: Rows) -> Run:
        """A model of the rows ``train``, or the checkpoint that was kept for this very job and these rows."""
        stored = self.checkpoints and self.checkpoints / f"fold-{self._name(train)}"
        if stored and stored.exists():
            run = Run.load(stored)
        else:
            run = self.template.fit(self.cohort[train], self.targets[train], self.people[train]).run_
            if stored:
                run.save(stored)
        run.model.net.to(choose_device(self.template.device))
        return run

    def _name(self, train: Rows) -> str:
        return hashlib.sha256(f"{self._job}{train.tolist()}".encode()).hexdigest()[:24]

    @cached_property
    def _job(self) -> str:
        """A digest of all that the models depend on."""
        net = self.untrained.net
        code = code_digest(type(net.backbone), type(net.head), type(self.targets.task))
        return fingerprint(self.cohort, self.template.settings(), self.targets, self.people, code)
