"""A cohort and the steps around gradient descent, for a training loop of one's own."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from geosurf.data.batch import Batch
from geosurf.data.cohort import Cohort
from geosurf.data.splits import people_of
from geosurf.errors import InputError
from geosurf.heads.base import Head
from geosurf.models.network import SurfaceModel, create_model
from geosurf.models.processes import Processes
from geosurf.models.trained import TrainedModel
from geosurf.tasks.base import Task, Values
from geosurf.tasks.targets import Targets
from geosurf.training.normalisation import learn_normalisation
from geosurf.training.scans import Scans
from geosurf.training.scoring import finish

_MOST_PROJECTIONS = 30


class CohortDataset(Dataset[Batch]):
    """The scans of a cohort that have a target, as a torch ``Dataset``. Maps are read when they are asked for.

    An item is a :class:`Batch` without its first axis, so a ``DataLoader`` gives a :class:`Batch`. Its ``maps`` are in
    their own units. Its ``targets`` are as the task's loss takes them: one-hot with the control class first, or
    standardised numbers. What that needs is learned from these scans, so make the training set first, and the others
    with :meth:`like`.

    Parameters
    ----------
    cohort
        The training scans. ``Cohort.from_array`` makes one of an array.
    y
        The targets, or the names of the cohort's columns that hold them.
    task
        The name of a registered task, or ``auto``, as for an estimator. A :class:`Task` itself is used as it is.
    **options
        The task's own, such as ``control`` and ``classes``.

    Attributes
    ----------
    cohort
        The cohort, in which a batch's ``rows`` count. Shapes are aligned to the training scans' mean.
    task
        It has the ``classes`` in the order of the outputs, and can ``decode`` outputs into the target's units.
    output_weights
        [outputs] the last argument of a head's ``loss``, such as inverse class frequencies.

    Examples
    --------
    >>> import geosurf as gs
    >>> import torch
    >>> cohort = gs.simulate({"CN": 10, "AD": 10}, order=2).cohort
    >>> data = gs.CohortDataset(cohort, "diagnosis")
    >>> batch = next(iter(torch.utils.data.DataLoader(data, batch_size=8, shuffle=True)))
    >>> batch.maps.shape[:2], batch.targets.shape, data.task.classes
    (torch.Size([8, 324]), torch.Size([8, 2]), ('CN', 'AD'))
    """

    def __init__(self, cohort: Cohort, y: Any = None, *, task: str | Task = "auto", **options: Any) -> None:
        _check_cohort(cohort)
        if isinstance(task, Task):
            if options:
                raise InputError(f"A Task is used as it is, so {' and '.join(options)} can't be given with it.")
            values = task.read(cohort, y)
        else:
            targets = Targets.read(cohort, y, task, **options)
            values = targets.values
            task = targets.task.fit(values[targets.known]) if len(targets.known) else targets.task
        self._hold(cohort, task, values)
        self.cohort = cohort.aligned(self.rows)
        self.task = task.on(self.cohort.surface)
        self.output_weights = self.task.output_weights(values[self.rows])

    def like(self, cohort: Cohort, y: Any = None) -> Self:
        """Other scans, such as those for validation, with these ones' classes, scale, features and reference shape.

        Parameters
        ----------
        cohort
            The other scans, on the same surface.
        y
            Their targets, if those are not in the same columns.

        Returns
        -------
        CohortDataset
        """
        _check_cohort(cohort)
        own, other = self.cohort, copy.copy(self)
        cohort = cohort.aligned_to(own.surface, own.provenance, own.features)
        if cohort.features != own.features or not np.array_equal(cohort.surface.faces, own.surface.faces):
            raise InputError(
                f"These scans have {', '.join(cohort.features)} on {cohort.surface}, but the training scans have "
                f"{', '.join(own.features)} on {own.surface}. Prepare both alike."
            )
        other._hold(cohort, self.task, self.task.read(cohort, y))
        return other

    def create_model(self, model: str | None = None, **options: Any) -> SurfaceModel:
        """An untrained network for this surface, these features and this task.

        Parameters
        ----------
        model, **options
            As for :func:`geosurf.create_model`.

        Returns
        -------
        SurfaceModel
        """
        sizes: dict[str, Any] = {"in_channels": len(self.cohort.features), "num_classes": self.task.num_outputs}
        return create_model(model, surface=self.cohort.surface, task=self.task.head_task, **sizes, **options)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[Batch]:
        """A ``DataLoader`` reads a whole batch through this."""
        rows = self.rows[np.asarray(indices)]
        maps, targets = torch.tensor(self.cohort.read(rows)), self.task.encode(self.values[rows])
        fields = maps, torch.empty(len(rows), 0), targets, torch.ones(len(rows)), torch.from_numpy(rows)
        return [Batch(*scan) for scan in zip(*fields, strict=True)]

    def _hold(self, cohort: Cohort, task: Task, values: Values) -> None:
        self.cohort, self.values = cohort, values
        self.rows: NDArray[np.int64] = np.flatnonzero(task.known(values))
        if not len(self.rows):
            raise InputError(f"{task.name} has no values in this cohort, so the dataset would be empty.")


def prepare_network(net: SurfaceModel, training: CohortDataset) -> None:
    """Learn, in place, all that a network takes from its training scans before gradient descent.

    That is its normalisation (the mean control and each vertex's SD), a backbone's fixed statistics, and a head's
    starting point, such as its first prototypes. The head also gets the task, whose loss it then uses.

    Parameters
    ----------
    net
        From :func:`create_model`, on any device.
    training
        The training scans alone.

    Examples
    --------
    >>> import geosurf as gs
    >>> data = gs.CohortDataset(gs.simulate({"CN": 10, "AD": 10}, order=2).cohort, "diagnosis")
    >>> net = data.create_model("gcn", channels=[4])
    >>> gs.prepare_network(net, data)
    >>> bool(net.normalisation.mean.any())
    True
    """
    scans = scans_of(net, training)
    with evaluating(net):
        learn_normalisation(scans)
        net.head.before_training(scans)


def solve_head(net: SurfaceModel, training: CohortDataset, validation: CohortDataset | None = None) -> None:
    """Bring a network's head, in place, into the form in which it is scored and saved.

    A head with prototypes projects them onto the nearest training patches, a head with a closed form is solved for the
    backbone as it now is, and any other stays as it is. Call it every few epochs, and after the last.

    Parameters
    ----------
    net
        After :func:`prepare_network`.
    training
        The training scans.
    validation
        Other people, on whom a head that needs it calibrates its probabilities.

    Examples
    --------
    >>> import geosurf as gs
    >>> data = gs.CohortDataset(gs.simulate({"CN": 10, "AD": 10}, order=2).cohort, "diagnosis")
    >>> net = data.create_model("xsit-local")
    >>> gs.prepare_network(net, data)
    >>> gs.solve_head(net, data)
    >>> net.head.prototypes() is not None
    True
    """
    scans = scans_of(net, training)
    with evaluating(net):
        _settle(scans)
        finish(scans, scans.take(torch.arange(0)) if validation is None else scans_of(net, validation))


@torch.no_grad()
def _settle(scans: Scans) -> None:
    """Project until that changes nothing. A prototype that is a mean of patches has others nearest to it at first."""
    head = scans.model.net.head
    if head.is_solved or type(head).prototypes is Head.prototypes:
        return
    for _ in range(_MOST_PROJECTIONS):
        before = [each.clone() for each in head.parameters()]
        head.before_scoring(scans)
        if all(map(torch.allclose, before, head.parameters())):
            return


def scans_of(net: SurfaceModel, data: CohortDataset) -> Scans:
    """The dataset as the network's hooks take it."""
    check_network(net)
    if not isinstance(data, CohortDataset):
        raise InputError(
            f"The scans are a geosurf.CohortDataset; got a {type(data).__name__}. For some of them, make a dataset of "
            "cohort[rows]."
        )
    cohort, task, parts = data.cohort, data.task, net.architecture
    if not np.array_equal(net.surface.faces, cohort.surface.faces) or parts.in_channels != len(cohort.features):
        raise InputError(
            f"The network takes {parts.in_channels} channels on {net.surface}, but the scans have "
            f"{len(cohort.features)} on {cohort.surface}. Build it with the dataset's create_model."
        )
    if (parts.task, parts.num_outputs) != (task.head_task, task.num_outputs):
        raise InputError(
            f"The network has {parts.num_outputs} outputs for {parts.task}, but {task.summary()} needs "
            f"{task.num_outputs} for {task.head_task}. Build it with the dataset's create_model."
        )
    if cohort.has_shapes and not np.allclose(net.surface.vertices, cohort.surface.vertices):
        raise InputError("The network's surface is not the training scans' mean shape. Use the dataset's create_model.")
    if net.head.needs_control and task.classes and task.control is None:
        raise InputError(f"The head {parts.head!r} needs to know the control class. Give the dataset control=.")
    model = TrainedModel(net, cohort.features, task, simulated=cohort.simulated, provenance=cohort.provenance)
    people, weights = torch.tensor(people_of(cohort, None)), torch.ones(len(cohort))
    return Scans(model, cohort, data.rows, data.values, people, weights, model.input_terms(cohort), Processes())


def check_network(net: Any) -> None:
    if not isinstance(net, SurfaceModel):
        raise InputError(
            f"The network must come from geosurf.create_model, so that it can be built again; got a "
            f"{type(net).__name__}. Unwrap a compiled or distributed one, and register your own layers with "
            "register_backbone and register_head."
        )


def _check_cohort(cohort: Any) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(f"A dataset takes a cohort; got a {type(cohort).__name__}. Use geosurf.Cohort.from_array.")


@contextmanager
def evaluating(net: SurfaceModel) -> Iterator[None]:
    """Without gradients or dropout. Each module then gets its own mode back."""
    modes = {module: module.training for module in net.modules()}
    try:
        with torch.no_grad():
            net.eval()
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
