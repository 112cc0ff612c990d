"""What the classifier and the regressor share: parameters, fitting, explaining and saving."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from geosurf.data.adjustment import Adjustment
from geosurf.data.cohort import Cohort
from geosurf.data.splits import holdout, people_of, per_scan
from geosurf.data.targets import Targets
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.models.hardware import Precision, choose_device, uses_bf16
from geosurf.models.network import SurfaceModel, create_model
from geosurf.models.presets import DEFAULT_MODEL, recipe_for
from geosurf.models.processes import Processes
from geosurf.models.recipe import Recipe
from geosurf.models.run import Run, prototype_sources
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike
from geosurf.training.norms import learn_normalisation
from geosurf.training.scans import Scans
from geosurf.training.solve import solve

if TYPE_CHECKING:
    from geosurf.explanation.explanation import Explanation


@dataclass(eq=False, repr=False)
class SurfaceEstimator(BaseEstimator):
    """A surface network behind scikit-learn's interface. ``X`` is a cohort, or an array [subjects, vertices, channels].

    Parameters
    ----------
    model, backbone, head
        A preset, or parts by name, which replace the preset's own. ``geosurf list`` shows them.
    width, depth, options
        The size of a transformer, and any other option of the backbone or the head.
    surface
        The mesh of an array that is not on fsaverage5, 6 or 7.
    adjust
        Columns, such as ``["age", "sex", "site"]``, whose effect in the training controls is taken out of all maps.
    max_epochs, batch_size, learning_rate, weight_decay, patience, validation_fraction, augmentation
        None takes the value of the preset's :class:`~geosurf.models.recipe.Recipe`.
    device, precision
        ``auto`` trains on a GPU if there is one, and in bf16 where the hardware is fast at it. Prediction is in fp32
        unless the precision is ``bf16``.
    """

    model: str | None = None
    _: KW_ONLY
    backbone: str | None = None
    head: str | None = None
    width: int | None = None
    depth: int | None = None
    options: Mapping[str, Any] | None = None
    surface: Mesh | None = None
    adjust: Sequence[str] | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    augmentation: Mapping[str, float] | None = None
    device: str = "auto"
    precision: Precision = "auto"
    progress: bool = True
    random_state: int | None = 0

    def targets(self, cohort: Cohort, y: Any) -> Targets:
        """``y`` as this estimator would learn it."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        validation: Sequence[int] | NDArray[Any] | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn ``y``, the targets or the name of a cohort's column. Scans without a target are left out.

        ``groups`` says which scans are one person's (a cohort knows) or otherwise belong together. ``validation`` gives
        the rows that choose the epoch, in place of a stratified share. A fit that was killed goes on from its
        ``checkpoint`` file, which must come from the same data and parameters.
        """
        cohort = X if isinstance(X, Cohort) else Cohort.from_array(X, groups=groups, surface=self.surface)
        targets = self.targets(cohort, per_scan(X, y, "y"))
        processes, device = Processes.launched(), choose_device(self.device)
        if self.random_state is None and processes.count > 1:
            raise InputError("Several processes need one random_state, or each would split the people differently.")
        people, bf16 = people_of(cohort, groups), uses_bf16(self.precision, device)
        seed = int(check_random_state(self.random_state).randint(2**31))
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if device.type == "cuda" else []):
            torch.manual_seed(seed)
            net = self._create_network(cohort, targets)
            given = {each.name: getattr(self, each.name, None) for each in fields(Recipe)}
            recipe = replace(
                recipe_for(net.architecture.backbone, net.architecture.head),
                **{name: value for name, value in given.items() if value is not None},
            )
            train_rows, validation_rows = _parts(cohort, targets, people, validation, recipe.validation_fraction, seed)
            trained, numbers = self._untrained(net, cohort, targets, train_rows)
            scans = Scans(trained, cohort, train_rows, numbers, torch.tensor(people), processes)
            learn_normalisation(scans)
            if any(parameter.requires_grad for parameter in net.parameters()):
                from geosurf.training.fit import fit_network

                scans = replace(scans, bf16=bf16)
                history = fit_network(
                    scans,
                    replace(scans, rows=validation_rows),
                    recipe,
                    seed=seed,
                    device=device,
                    progress=self.progress,
                    checkpoint=None if checkpoint is None else Path(checkpoint),
                )
            else:
                if idle := [name for name, value in given.items() if value and name != "validation_fraction"]:
                    warnings.warn(
                        f"This model is solved without epochs, so {', '.join(idle)} has no effect.", stacklevel=2
                    )
                history = solve(scans, replace(scans, rows=validation_rows), device)
        part = np.full(len(cohort), "unused", dtype=object)
        part[train_rows], part[validation_rows] = "train", "validation"
        run = Run(trained, history, cohort.keys.assign(part=part), *prototype_sources(trained, cohort))
        self.run_ = run.with_seen(cohort, part != "unused", targets.labels)
        return self

    @property
    def trained_(self) -> TrainedModel:
        """The shareable model; its ``net`` is a plain ``nn.Module``."""
        check_is_fitted(self)
        return self.run_.model

    @property
    def history_(self) -> pd.DataFrame | None:
        return self.run_.history

    @property
    def split_(self) -> pd.DataFrame | None:
        return self.run_.split

    @property
    def prototypes_(self) -> pd.DataFrame | None:
        return self.run_.prototypes

    @property
    def prototype_maps_(self) -> NDArray[np.float32] | None:
        return self.run_.prototype_maps

    def explain(self, X: Any, method: str | None = None, target: Any = None, **options: Any) -> "Explanation":
        """Maps of what drove each prediction: the head's own evidence, or an attribution ``method`` such as ``lrp``.

        ``target`` is the class that the maps speak for: by default the disease, or among several the control.
        """
        from geosurf.attribution.cohort import explain_cohort

        return explain_cohort(self._placed(), X, method=method, target=target, **{"progress": self.progress, **options})

    def covariate_evidence(self, X: Any, target: Any = None) -> pd.DataFrame:
        """[scans, covariates] the parts of an explanation's remainder that whole-brain covariates add, if any."""
        from geosurf.attribution.cohort import covariate_evidence

        return covariate_evidence(self._placed(), X, target)

    def prediction_table(self, X: Any) -> pd.DataFrame:
        """A row per scan: its id, the prediction and, for classes, a probability ``p_<class>`` for each."""
        cohort = self.trained_.cohort_of(X)
        return self.trained_.prediction_table(cohort, self.outputs(cohort))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a run folder, which is private like the cohort. Its ``model/`` part can be shared alone."""
        check_is_fitted(self)
        if Processes.launched().writes:
            self.run_.save(path, overwrite=overwrite)

    def settings(self) -> dict[str, Any]:
        """The parameters that decide what is learned, as JSON holds them."""
        chosen = {k: v for k, v in self.get_params().items() if k not in ("surface", "device", "progress")}
        return _as_json(chosen)

    def outputs(self, X: Any) -> NDArray[np.float64]:
        """[scans, classes] probabilities in the network's order, the control first; or [scans, 1] values."""
        return self._placed().predict(X, bf16=self.precision == "bf16", progress=self.progress)

    def _placed(self) -> TrainedModel:
        self.trained_.net.to(choose_device(self.device))
        return self.trained_

    def _create_network(self, cohort: Cohort, targets: Targets) -> SurfaceModel:
        size = {name: value for name, value in (("width", self.width), ("depth", self.depth)) if value is not None}
        options = _as_json(dict(self.options or {}))
        net = create_model(
            self.model or (None if self.backbone else DEFAULT_MODEL),
            backbone=self.backbone,
            head=self.head,
            surface=cohort.surface,
            in_channels=len(cohort.features),
            num_classes=len(targets.classes) or 1,
            **{**options, **{name: int(value) for name, value in size.items()}},
        )
        if net.head.needs_control and targets.classes and targets.control is None:
            raise InputError(
                f"The head {net.architecture.head!r} needs to know the control class. Name one of "
                f"{', '.join(map(str, targets.classes))} with --control (control=)."
            )
        return net

    def _untrained(
        self, net: SurfaceModel, cohort: Cohort, targets: Targets, rows: NDArray[np.int64]
    ) -> tuple[TrainedModel, torch.Tensor]:
        """The model around ``net``, and every scan's target as the network learns it."""
        model = TrainedModel(
            net,
            cohort.features,
            targets.name,
            targets.classes,
            targets.control,
            simulated=cohort.simulated,
            provenance=cohort.provenance,
            adjustment=Adjustment.fit(cohort, self.adjust, targets, rows) if self.adjust else None,
            settings=self.settings(),
        )
        if targets.classes:
            return model, torch.tensor(np.nan_to_num(targets.values, nan=-1)).long()
        model.output_offset, model.output_scale = (
            float(targets.values[rows].mean()),
            float(targets.values[rows].std()) or 1,
        )
        return model, torch.tensor((targets.values - model.output_offset) / model.output_scale).float()


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values, default=lambda value: np.asarray(value).tolist()))


def _parts(
    cohort: Cohort, targets: Targets, people: NDArray[np.int64], validation: Any, fraction: float, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The training rows and the validation rows."""
    known = targets.known
    if validation is None:
        train, held = (
            known[rows] for rows in holdout(cohort[known], targets.values[known], [fraction], seed, people[known])
        )
    else:
        held = np.intersect1d(np.arange(len(cohort))[np.asarray(validation)] if len(validation) else [], known).astype(
            int
        )
        train = np.setdiff1d(known, held)
        if len(both := held[np.isin(people[held], people[train])]):
            raise InputError(
                f"{cohort.ids[both[0]]} would be in training and in validation. Keep a person's scans together."
            )
    for number, label in enumerate(targets.classes or [None]):
        members = train if label is None else train[targets.values[train] == number]
        # The mean of one person would be that person's own maps, in a model that can be shared.
        if (count := len(np.unique(cohort.ids[members]))) < 2:
            raise InputError(
                f"{targets.name} has {count} person to train on{'' if label is None else f' in the class {label!r}'}, "
                "and at least 2 are needed. Add people, or select or merge classes with --classes (classes=)."
            )
    return train, held
