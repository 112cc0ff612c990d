"""The one estimator, which a task specialises: parameters, predicting, explaining and saving."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from geosurf.backbones.base import BACKBONES
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.estimators.fitting import fit_run
from geosurf.heads.base import HEADS
from geosurf.mesh.mesh import Mesh
from geosurf.models.adaptation import adapt_run
from geosurf.models.export import export_model
from geosurf.models.hardware import Precision, choose_device
from geosurf.models.pretrained import initial_run, weights_name
from geosurf.models.processes import Processes
from geosurf.models.registration import with_registered_model
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike
from geosurf.tasks.targets import Targets

if TYPE_CHECKING:
    from geosurf.explanation.explanation import Explanation


@dataclass(eq=False, repr=False)
class SurfaceEstimator(BaseEstimator):
    """A surface network for any task, behind scikit-learn's interface.

    ``X`` is always a cohort, or an array [subjects, vertices, channels]. :class:`SurfaceClassifier` and the other
    estimators are this one with their task chosen.

    Parameters
    ----------
    model, backbone, head
        A preset, or parts by name, which replace the preset's own. ``geosurf list`` shows them.
    task
        The name of a registered :class:`Task`. ``auto`` is regression for numbers with more than 10 values, and else
        classification.
    width, depth, options
        The size of a transformer, and any other option of the backbone or the head.
    surface
        The mesh of an array that is not on fsaverage5, 6 or 7.
    adjust
        Columns, such as ``["age", "sex", "site"]``, whose effect in the training controls is taken out of all maps.
    adjust_method
        ``norms`` is the model of :class:`~geosurf.stats.Norms`: age is a curve, and the spread is adjusted as well as
        the level. ``linear`` takes out straight lines and levels alone, as a model of format 1 did.
    covariates
        Columns, such as ``["age", "sex"]``, that are inputs beside the maps. :meth:`covariate_evidence` gives their
        share of each prediction. An empty value counts as the average.
    init
        A fitted estimator, such as a :class:`SurfaceEncoder`, or its folder. It supplies the backbone and its weights,
        and its people count as seen. A dict of an encoder's parameters, which may be empty, pretrains one on the
        training people first.
    freeze
        Whether the backbone of ``init`` stays as it is, so that only the head learns.
    recipe
        With None, a network's size, epochs and augmentation are chosen from the cohort, and it learns from everyone.
        ``"published"`` has the papers' sizes and holds out 15% to choose the epoch. A dict has fields of ``Recipe``.
    max_epochs, batch_size, learning_rate, weight_decay, patience, validation_fraction, augmentation
        Each replaces the recipe's own, unless it is None.
    device, precision
        ``auto`` trains on a GPU if there is one, and in bf16 where the hardware is fast at it. Prediction is in fp32
        unless the precision is ``bf16``.
    progress
        Whether long work shows a bar.
    random_state
        On a CPU, the same seed gives the same model.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> model = gs.SurfaceEstimator(task="regression").fit(cohort[:30], "mmse")
    >>> list(model.prediction_table(cohort[30:]))[:2]
    ['participant_id', 'prediction']
    """

    model: str | None = None
    _: KW_ONLY
    task: str = "auto"
    backbone: str | None = None
    head: str | None = None
    width: int | None = None
    depth: int | None = None
    options: Mapping[str, Any] | None = None
    surface: Mesh | None = None
    adjust: Sequence[str] | None = None
    adjust_method: str = "norms"
    covariates: Sequence[str] | None = None
    init: Any = None
    freeze: bool = False
    recipe: str | Mapping[str, Any] | None = None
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
    random_state: int | np.random.RandomState | None = 0

    def targets(self, cohort: Cohort, y: Any) -> Targets:
        """``y`` as this estimator would learn it."""
        return y if isinstance(y, Targets) else Targets.read(cohort, y, self.task, **self._task_options())

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        validation: Sequence[int] | NDArray[Any] | None = None,
        checkpoint: PathLike | None = None,
        callbacks: Any = None,
        logger: Any = None,
    ) -> Self:
        """Learn ``y`` from ``X``. Scans without a target are left out.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].
        y
            The targets, or the names of the cohort's columns that hold them.
        groups
            [subjects] which scans are one person's (a cohort knows) or otherwise belong together.
        sample_weight
            [subjects] or a column's name: how much each scan counts. A weight of 0 leaves it out.
        validation
            The rows that choose the epoch, in place of a stratified share.
        checkpoint
            A file from which a killed fit goes on, if it was written for the same data and parameters.
        callbacks, logger
            Lightning's, as its ``Trainer`` takes them. After each epoch they are given the columns of ``history_``,
            such as ``loss`` and ``validation_loss``. In a callback the network is ``pl_module.net``.
        """
        cohort = X if isinstance(X, Cohort) else Cohort.from_array(X, groups=groups, surface=self.surface)
        targets, start = self.targets(cohort, y), self.initial_run()
        if isinstance(self.init, Mapping):
            shared = {name: getattr(self, name) for name in ("device", "precision", "progress", "random_state")}
            start = SurfaceEstimator(task="reconstruction", **{**shared, **self.init}).fit(cohort[targets.known]).run_
        self.run_: Run = fit_run(
            self.settings(),
            cohort,
            targets,
            start=start,
            groups=groups,
            sample_weight=sample_weight,
            validation=validation,
            checkpoint=checkpoint,
            callbacks=callbacks,
            logger=logger,
            device=choose_device(self.device),
            progress=self.progress,
        )
        return self

    def adapt(self, controls: Any, y: Any = None) -> Self:
        """A copy of this fitted model for a new site or scanner, with no retraining.

        The copy brings that site's maps to the level, scale and spread of the training controls before the network
        sees them. A model that adjusts for site gains the sites in the controls' ``site`` column and keeps its others.
        Any other takes every scan to be from the new site. The controls count as seen.

        Parameters
        ----------
        controls
            A cohort or an array of at least five healthy people of that site, and better 30. If it has the target's
            column, only the control class is used. Columns of age and sex keep those from being taken for the site.
        y
            Their targets, if those are not in the cohort. A model without a control class needs them for that reason.

        Examples
        --------
        >>> import geosurf as gs
        >>> cohort = gs.simulate({"CN": 40, "AD": 20}, order=2).cohort
        >>> maps, ill = cohort.read(), cohort.table["diagnosis"].to_numpy() == "AD"
        >>> clf = gs.SurfaceClassifier(surface=cohort.surface).fit(maps, ill)
        >>> clf.adapt(1.2 * maps[~ill]).predict(1.2 * maps).shape
        (60,)
        """
        check_is_fitted(self)
        adapted = copy.copy(self)
        adapted.run_ = adapt_run(self.run_, controls, y)
        return adapted

    def initial_run(self) -> Run | None:
        """The run that ``init`` names, if it names one."""
        return initial_run(self.init)

    def __sklearn_clone__(self) -> Self:
        """scikit-learn would clone a fitted ``init`` too, which takes its weights away."""
        without = copy.copy(self)
        without.init = None
        new = BaseEstimator.__sklearn_clone__(without)
        for name in without._fields().keys() - new.get_params(deep=False).keys():
            setattr(new, name, clone(getattr(without, name), safe=False))
        new.init = self.init
        return new

    def set_params(self, **params: Any) -> Self:
        """Change parameters. ``options__keep=0.1`` changes one option, as ``GridSearchCV`` asks."""
        prefixes = ("options__", "augmentation__", "recipe__")
        nested = {name: params.pop(name) for name in list(params) if name.startswith(prefixes)}
        super().set_params(**params)
        for name, value in nested.items():
            parameter, _, key = name.partition("__")
            if isinstance(getattr(self, parameter), str):
                raise InputError(f"{name} sets an entry of a dict, but {parameter} is {getattr(self, parameter)!r}.")
            setattr(self, parameter, {**(getattr(self, parameter) or {}), key: value})
        return self

    @property
    def trained_(self) -> TrainedModel:
        """The shareable model. Its ``net`` and its ``predictor`` are plain modules."""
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

    def predict(self, X: Any) -> NDArray[Any]:
        """[scans] the ``prediction`` column of :meth:`prediction_table`, or [scans, targets] for several."""
        predicted = self.outputs(X)
        table = self.trained_.task.table(predicted)
        return np.asarray(table["prediction"]) if "prediction" in table else predicted

    def outputs(self, X: Any) -> NDArray[np.float64]:
        """[scans, ...] as the task decodes them: probabilities with the control first, or values in their units."""
        return self._placed().predict(X, bf16=self.precision == "bf16", progress=self.progress)

    def prediction_table(self, X: Any) -> pd.DataFrame:
        """A row per scan: its id, the prediction and, for classes, a probability ``p_<class>`` for each.

        ``seen_in_training`` is ``yes``, ``related``, ``no`` or, with a ``model/`` folder alone, ``unknown``.
        """
        cohort = self.trained_.cohort_of(X)
        return self.run_.prediction_table(cohort, self.outputs(cohort))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The task's main score over the scans that have a target, with the sign that makes higher better."""
        task, (values, predicted, weights) = self.trained_.task, self._scored(X, y, sample_weight)
        return task.merit({name: float(v[0]) for name, v in task.resampled(values, predicted, weights[None]).items()})

    def explain(self, X: Any, method: str | None = None, target: Any = None, **options: Any) -> "Explanation":
        """Maps of what drove each prediction.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].
        method
            One of ``attribution.list_methods()``, such as ``lrp``. By default the head's own evidence, if it has any.
        target
            The class that the maps speak for: by default the disease, or among several the control. For several numbers
            it is one of their names, by default the first.
        **options
            The method's own, and ``batch_size``.

        Returns
        -------
        Explanation
            Its ``maps`` are [scans, vertices], in the units of the explained logit, probability or number.
        """
        from geosurf.attribution.cohort import explain_cohort

        return explain_cohort(self._placed(), X, method=method, target=target, **{"progress": self.progress, **options})

    def covariate_evidence(self, X: Any, target: Any = None) -> pd.DataFrame:
        """[scans, covariates] what ``covariates`` and a head's whole-brain measures add to an explanation's output."""
        from geosurf.attribution.cohort import covariate_evidence

        return covariate_evidence(self._placed(), X, target)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a run folder, which is private like the cohort. Its ``model/`` part can be shared alone."""
        check_is_fitted(self)
        if Processes.launched().writes:
            self.run_.save(path, overwrite=overwrite)

    def export(self, path: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
        """Write the predictor as one file that ``torch.export.load`` runs without geosurf, on any number of scans.

        It takes float32 maps [scans, vertices, features] and, if the model adjusts for covariates or reads them, those
        as [scans, columns]. It gives what ``predict_proba`` gives, or else :meth:`outputs`. It names no participant.

        Parameters
        ----------
        path
            A file name that ends in ``.pt2``.
        overwrite
            Whether an earlier file is replaced.

        Returns
        -------
        dict
            What the file also holds as ``model.json``, such as its ``features``, ``covariates`` and ``outputs``. A
            covariate with ``levels`` is given as a position among them.

        Examples
        --------
        >>> import torch
        >>> import geosurf as gs
        >>> cohort = gs.simulate({"CN": 10, "AD": 10}, order=2).cohort
        >>> gs.SurfaceClassifier().fit(cohort, "diagnosis").export("model.pt2")["outputs"]
        ['AD', 'CN']
        >>> torch.export.load("model.pt2").module()(torch.tensor(cohort.read())).shape
        torch.Size([20, 2])
        """
        return export_model(self.trained_, path, overwrite=overwrite)

    def settings(self) -> dict[str, Any]:
        """The parameters that decide what is learned, as JSON holds them."""
        ours, others = self._fields(), self.get_params(deep=False)
        chosen = {k: v for k, v in (ours | others).items() if k not in ("surface", "device", "progress")}
        if (start := self.initial_run()) is not None:
            chosen["init"] = weights_name(start.model)
        for registry, part in ((BACKBONES, self.backbone), (HEADS, self.head)):
            if part is not None:
                registry.get(part)  # refuses a class in place of its name
        if isinstance(self.random_state, np.random.RandomState):
            chosen["random_state"] = int(self.random_state.randint(2**31))
        return with_registered_model(json.loads(json.dumps(chosen, default=_as_json)))

    def _fields(self) -> dict[str, Any]:
        """Every parameter, also those that a subclass's own ``__init__`` hides from scikit-learn."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def _task_options(self) -> dict[str, Any]:
        return {}

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[Any]]:
        """The targets, predictions and weights of the scans that have a target."""
        cohort = self.trained_.cohort_of(X)
        targets = Targets.of(self.trained_.task, cohort, y)
        weights = np.ones(len(cohort)) if sample_weight is None else np.asarray(sample_weight, float)
        return targets.values[targets.known], self.outputs(cohort)[targets.known], weights[targets.known]

    def _placed(self) -> TrainedModel:
        self.trained_.net.to(choose_device(self.device))
        return self.trained_


def _as_json(value: Any) -> Any:
    """Arrays and the like as lists, and any other object of a subclass by its name alone, which is not private."""
    listed = np.asarray(value).tolist()
    return getattr(value, "__qualname__", type(value).__name__) if listed is value else listed
