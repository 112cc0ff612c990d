"""The contract of a task, and the registry of them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.registry import Registry

if TYPE_CHECKING:
    import pandas as pd

    from geosurf.data.batch import Batch
    from geosurf.data.cohort import Cohort
    from geosurf.mesh.mesh import Mesh

Values = NDArray[Any]
"""[scans, ...] targets as a task reads them; NaN where one is missing."""
Predicted = NDArray[np.float64]
"""[scans, ...] predictions as a task decodes them."""


class Explained(NamedTuple):
    """The network's output ``number`` that an explanation is of, which is shown as ``offset + scale · output``."""

    number: int
    label: Any
    orientation: int = 1
    """The sign that makes negative abnormal."""
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Task:
    """All that depends on the kind of target. It is stored with the model.

    Write a task as a frozen dataclass whose fields have defaults that JSON can hold, and register it with
    :func:`register_task`. The defaults here suit a network with one real output, so only what differs must be written,
    and :meth:`scores` always. Methods that learn return a changed copy, as made by ``dataclasses.replace``.

    Parameters
    ----------
    columns
        The names of the target's columns in a cohort's table.

    Examples
    --------
    >>> import geosurf as gs
    >>> @gs.register_task("rank")
    ... class Rank(gs.Task):
    ...     main_score = "spearman"
    ...
    ...     def scores(self, values, predicted):
    ...         from scipy.stats import spearmanr
    ...
    ...         return {"spearman": spearmanr(values, predicted[:, 0]).statistic}
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> gs.SurfaceEstimator(task="rank").fit(cohort, "mmse").predict(cohort).shape
    (40,)
    """

    columns: tuple[str, ...] = ("y",)

    main_score: ClassVar[str] = ""
    """The one of :meth:`scores` that chooses epochs and settings."""
    lower_is_better: ClassVar[bool] = False
    score_names: ClassVar[Mapping[str, str]] = {}
    """Words for the scores whose own names are no words."""
    default_model: ClassVar[str | None] = None
    """The preset that is trained if the user names none, where that is not the usual default."""
    default_head: ClassVar[str] = "linear"
    """The head that goes with a backbone if the user names none, or with a preset whose own can't do this task."""
    can_mix: ClassVar[bool] = False
    """Whether a blend of two scans' encoded targets is the target of the blend of their maps, as mixup assumes."""
    per_vertex: ClassVar[bool] = False
    """Whether outputs are [B, V, K] and not [B, K]."""
    self_supervised: ClassVar[bool] = False
    """Whether the maps are their own target, so that :meth:`forward` itself measures the error."""
    baselines: ClassVar[tuple[str, ...]] = ("linear-vertices", "linear-regions", "linear-covariates")
    """The simple rivals that every benchmark includes. Differences are taken from the first."""

    # Reading targets

    @classmethod
    def of(cls, cohort: "Cohort", y: Any) -> Self:
        """The task of predicting ``y``, which is values or the names of the cohort's columns."""
        from geosurf.data.targets import target_table

        return cls(tuple(target_table(cohort, y)))

    def read(self, cohort: "Cohort", y: Any = None) -> Values:
        """[scans] or [scans, columns] the targets ``y``, by default those in this task's own columns."""
        from geosurf.data.targets import numbers_in, target_table

        values = numbers_in(target_table(cohort, self.columns if y is None else y), cohort.ids)
        return values[:, 0] if values.shape[1] == 1 else values

    def is_in(self, cohort: "Cohort") -> bool:
        """Whether the cohort holds this target."""
        return all(name in cohort.table for name in self.columns)

    def known(self, values: Values) -> NDArray[np.bool_]:
        """[scans] which have a target."""
        return np.asarray(~np.isnan(_flat(values)).all(axis=1))

    def strata(self, values: Values) -> NDArray[Any]:
        """[scans] a class or a number of which each part of a split gets its share."""
        return _flat(values)[:, 0]

    def controls(self, values: Values) -> NDArray[np.bool_]:
        """[scans] whose maps are the norm: the controls, or everyone where the task has none."""
        return self.known(values)

    def check(self, values: Values, people: NDArray[Any]) -> None:
        """Raise ``InputError`` unless these scans, which are of these ``people``, are enough to train on."""
        if (count := len(np.unique(people))) < 2:
            raise InputError(f"{self.name} has {count} person to train on, and at least 2 are needed. Add people.")

    def fit(self, values: Values) -> Self:
        """This task with what it learns from the training targets, such as their scale."""
        return self

    def on(self, surface: "Mesh") -> Self:
        """This task for a model on ``surface``. One that answers at each vertex keeps it, though it is not stored."""
        return self

    @property
    def name(self) -> str:
        """The target's name, by which ``fit`` finds its columns."""
        return ",".join(self.columns)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes whose probabilities are the predictions, if that is what they are."""
        return ()

    @property
    def control(self) -> Any:
        """The control class, if there is one."""
        return None

    # Training

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def head_task(self) -> str:
        """What a head must have among its ``tasks``."""
        return "regression"

    @property
    def head_options(self) -> dict[str, Any]:
        """Defaults for those of these options that the head has."""
        return {}

    def recipe(self, scans: int) -> dict[str, Any]:
        """Defaults for fields of the ``Recipe``, in place of the model's own, to train on this many scans."""
        return {}

    def prior(self, values: Values, *, by_place: bool) -> Tensor:
        """[1, K], or [V, K] if ``by_place``: the outputs from which a head that answers at each vertex starts."""
        return torch.zeros(1, self.num_outputs)

    def encode(self, values: Values) -> Tensor:
        """[scans, ...] the targets that :meth:`loss` gets."""
        return torch.tensor(_flat(values), dtype=torch.float32)

    def labels(self, values: Values) -> Tensor:
        """[scans] a class number, or a value with an SD near 1, for heads that are solved or choose prototypes."""
        return self.encode(values)[:, 0]

    def output_weights(self, values: Values) -> Tensor:
        """[outputs] the ``weights`` of :meth:`loss`, from the training targets."""
        return torch.ones(self.num_outputs)

    def augment(self, batch: "Batch", augmenter: Callable[..., tuple[Tensor, Tensor]]) -> "Batch":
        """A training batch of normalised maps as the network is to see it."""
        maps, targets = augmenter(batch.maps, batch.targets)
        return batch._replace(maps=maps, targets=targets)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The mean over the scans of each one's own loss. Outputs for classes are logits."""
        return functional.huber_loss(outputs, targets)

    @property
    def calibrates(self) -> bool:
        """Whether :meth:`calibrate` does anything, and so needs outputs for people whom the network has not learned."""
        return type(self).calibrate is not Task.calibrate

    def calibrate(self, outputs: Predicted, values: Values) -> Self:
        """This task with what it learns from the network's outputs [scans, K] for people whom it did not train on."""
        return self

    # Results

    def forward(self, net: Any, maps: Tensor) -> Tensor:
        """The outputs of the network for maps [B, V, C] when it predicts."""
        return net(maps)

    def decode(self, outputs: Tensor) -> Tensor:
        """The network's outputs as predictions: probabilities, or values in the target's units."""
        return outputs

    def compact(self, decoded: Tensor) -> Tensor:
        """What is kept of some scans' decoded outputs, where all of them would fill the memory."""
        return decoded

    def table(self, predicted: Predicted) -> dict[str, Any]:
        """The columns of a prediction table. The first is ``prediction``."""
        return {"prediction": predicted[:, 0]}

    def predicted_in(self, table: "pd.DataFrame") -> Predicted:
        """The predictions that :meth:`table` wrote: its last columns."""
        count = self.decode(torch.zeros(1, self.num_outputs)).shape[1]
        return table[list(self.table(np.zeros((1, count))))[-count:]].to_numpy(float)

    def observed(self, values: Values) -> dict[str, Any]:
        """The columns that show the true targets beside a prediction table."""
        if values.ndim == 1:
            return {"observed": values}
        return {f"observed_{name}": column for name, column in zip(self.columns, values.T, strict=True)}

    def tally(self, values: Values, predicted: Predicted) -> tuple[Values, Predicted]:
        """Targets and predictions as a few numbers for each scan, which give the same :meth:`scores`."""
        return values, predicted

    def scan_scores(self, values: Values, predicted: Predicted) -> dict[str, Any]:
        """The columns that score each scan by itself, beside a prediction table."""
        return {}

    def scores(self, values: Values, predicted: Predicted) -> dict[str, float]:
        """How good the predictions are, by name. NaN where a score is not defined for these scans.

        A task that has its own :meth:`resampled` gets these from it.
        """
        if type(self).resampled is Task.resampled:
            raise NotImplementedError(f"{type(self).__name__} needs a method scores(values, predicted).")
        return {name: float(v[0]) for name, v in self.resampled(values, predicted, np.ones((1, len(values)))).items()}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """[draws] each score, or at least the main one, if each row of ``weights`` [draws, scans] counts scans."""
        names = self.scores(values, predicted)
        draws = (np.repeat(np.arange(len(values)), np.rint(counts).astype(int)) for counts in weights)
        found = [self.scores(values[rows], predicted[rows]) if len(rows) else {} for rows in draws]
        return {name: np.array([each.get(name, np.nan) for each in found]) for name in names}

    def merit(self, scores: Mapping[str, float]) -> float:
        """The main score, with the sign that makes higher better."""
        return -scores[self.main_score] if self.lower_is_better else scores[self.main_score]

    def explained(self, target: Any = None) -> Explained:
        """What an explanation for ``target`` is of."""
        if target not in (None, self.name):
            raise InputError(f"This model predicts {self.name}, so it has no class {target!r} to explain.")
        return Explained(0, self.name)

    def summary(self) -> str:
        """The target in a few words."""
        return self.name

    # Storing

    @property
    def kind(self) -> str:
        """The name under which this task is registered."""
        return TASKS.name_of(type(self))

    def stored(self) -> dict[str, Any]:
        """What JSON holds of it."""
        return json.loads(json.dumps({"kind": self.kind, **asdict(self)}, default=lambda each: np.array(each).tolist()))

    @staticmethod
    def restore(stored: Mapping[str, Any]) -> "Task":
        """The inverse of :meth:`stored`."""
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
        return TASKS.get(str(fields.pop("kind")))(**fields)


def _flat(values: Values) -> Values:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


TASKS = Registry(Task, "geosurf.tasks")


def register_task(name: str, *, listed: bool = True) -> Callable[[type[Task]], type[Task]]:
    """A class decorator that makes a :class:`Task` available to estimators, commands and benchmarks.

    Parameters
    ----------
    name
        What ``task=`` then takes, and what a saved model records.
    listed
        False leaves it out of :func:`list_tasks`.

    Examples
    --------
    >>> import geosurf as gs
    >>> @gs.register_task("worst-case")
    ... class WorstCase(gs.Task):
    ...     main_score, lower_is_better = "largest_error", True
    ...     def scores(self, values, predicted):
    ...         return {"largest_error": abs(predicted[:, 0] - values).max()}
    >>> "worst-case" in gs.list_tasks()
    True
    """
    return TASKS.register(name, listed=listed)


def list_tasks() -> list[str]:
    """The names that ``task=`` takes, sorted, with those of your own.

    Examples
    --------
    >>> import geosurf as gs
    >>> "survival" in gs.list_tasks()
    True
    """
    return TASKS.names()
