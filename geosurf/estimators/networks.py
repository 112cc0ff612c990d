"""An estimator around a network that was trained elsewhere."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from geosurf.errors import InputError
from geosurf.estimators.loading import estimator_for, restore
from geosurf.heads.base import Head
from geosurf.models.adaptation import control_norms
from geosurf.models.network import SurfaceModel
from geosurf.models.run import Run, prototype_sources
from geosurf.models.trained import TrainedModel
from geosurf.tasks.base import Task
from geosurf.tasks.classification import Classification
from geosurf.tasks.regression import Regression
from geosurf.training.calibration import calibrate
from geosurf.training.dataset import CohortDataset, check_network, scans_of
from geosurf.training.scans import Scans
from geosurf.training.subtypes import subtype_means


def from_network(
    net: SurfaceModel,
    training: CohortDataset | None = None,
    validation: CohortDataset | None = None,
    *,
    complete: bool = False,
    features: Sequence[str] | None = None,
    target: str | Sequence[str] | Task | None = None,
    classes: Sequence[Any] | None = None,
) -> Any:
    """A fitted estimator around a copy of a network that you trained, to predict, explain, save and report with.

    The network is left as it is, so call :func:`solve_head` first if it has prototypes or a closed form.

    Parameters
    ----------
    net
        From :func:`create_model`. It takes maps in their own units.
    training, validation
        The scans that it learned from, and those that chose its epoch or its settings. Their people count as seen.
    complete
        Whether it has seen nobody else, not in pretraining either. Unless you say so, everyone else counts as unknown.
    features, target, classes
        Only without ``training``: the names of the input's channels, the target's column or columns, and the labels in
        the order of the outputs, the control first. Numbers are taken to be in the target's units. For any other
        kind of output, ``target`` is a :class:`Task`.

    Returns
    -------
    SurfaceEstimator
        Of the class that suits the task. Fitting it again, as cross-fitting does, trains this architecture by geosurf's
        own recipe.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> data = gs.CohortDataset(cohort[:30], "diagnosis")
    >>> net = data.create_model("xsit-local")
    >>> gs.prepare_network(net, data)
    >>> gs.solve_head(net, data)
    >>> clf = gs.from_network(net, data, complete=True)
    >>> clf.run_.familiarity(cohort[[0, 39]]).tolist()
    ['yes', 'no']
    """
    check_network(net)
    net = copy.deepcopy(net).to("cpu", torch.float32).eval()
    net.zero_grad()
    if training is None:
        if complete or validation is not None:
            raise InputError("complete and validation add to the record of the training scans, so give those too.")
        run = Run(_without_scans(net, features, target, classes))
    else:
        if not (features is None and target is None and classes is None):
            raise InputError("The training scans give the features, the target and the classes, so leave those out.")
        run = replace(_with_scans(net, training, validation), complete=complete)
    if not net.normalisation.mean.any():
        warnings.warn(
            "The network's normalisation was never learned (see prepare_network). It will get maps in their own units, "
            "and explanations will be relative to a map of zeros in place of the mean control.",
            stacklevel=2,
        )
    parts, task = net.architecture, run.model.task
    settings = {"backbone": parts.backbone, "head": parts.head, "options": parts.options, "control": task.control}
    settings["classes"] = getattr(task, "selection", None)
    run.model.settings = estimator_for(task.kind, **settings).settings() | {"trained_elsewhere": True}
    return restore(run)


def _with_scans(net: SurfaceModel, training: CohortDataset, validation: CohortDataset | None) -> Run:
    scans = scans_of(net, training)
    model, cohort, own = scans.model, scans.cohort, scans.cohort[scans.rows]
    held = scans.take(torch.arange(0)) if validation is None else replace(scans_of(net, validation), model=model)
    if validation is not None and validation.task != training.task:
        raise InputError("The validation scans encode the target otherwise. Make them with training.like(cohort).")
    model.task.check(scans.values, own.identity().persons)
    model.learn_value_range(own)
    if net.normalisation.mean.any():
        model.control_norms = control_norms(model, own, scans.values)
    calibrate(scans, held)
    with torch.no_grad():
        model.subtypes = subtype_means(scans)
    part = np.where(np.isin(np.arange(len(cohort)), scans.rows), "train", "unused").astype(object)
    sources = prototype_sources(model, cohort) if _has_prototypes_of(scans) else (None, None)
    run = Run(model, None, cohort.keys.assign(part=part), *sources)
    run = run.with_seen(cohort, part == "train", model.task.observed(training.values).get("observed"))
    return run if validation is None else run.with_seen(held.cohort, held.rows)


@torch.no_grad()
def _has_prototypes_of(scans: Scans) -> bool:
    """Whether the head's prototypes are patches of these scans: then projecting again finds the same ones."""
    head = scans.model.net.head
    if type(head).prototypes is Head.prototypes:
        return False
    again = copy.deepcopy(head)
    again.before_scoring(scans)
    if again.prototypes() is None:
        return False
    tokens, _, _ = next(iter(scans))
    own, found = (each.logits(each(tokens)).ravel() for each in (head, again))
    # A calibration may have rescaled the outputs since.
    if torch.allclose(own, found * (own @ found) / (found @ found), rtol=1e-4, atol=1e-5):
        # The rows that it holds may count in another cohort with these scans.
        head.load_state_dict({k: v for k, v in again.state_dict().items() if not v.is_floating_point()}, strict=False)
        return True
    warnings.warn(
        "The head's prototypes are not patches of these training scans, so reports will not show them. Call "
        "solve_head(net, training) after the last step of training.",
        stacklevel=4,
    )
    return False


def _without_scans(net: SurfaceModel, features: Any, target: Any, classes: Any) -> TrainedModel:
    parts = net.architecture
    features = [features] if isinstance(features, str) else features
    names = tuple(features or (f"feature_{channel}" for channel in range(parts.in_channels)))
    count = parts.num_outputs
    if isinstance(target, Task):
        task = target
    elif parts.task == "regression":
        columns = [target] if isinstance(target, str) else target or ["y", *(f"y{n + 1}" for n in range(1, count))]
        task = Regression(tuple(columns), offsets=(0.0,) * count, scales=(1.0,) * count)
    else:
        labels = tuple(range(count)) if classes is None else tuple(np.array(classes, object).tolist())
        task = Classification((target or "y",), names=labels, has_control=True)
    if len(names) != parts.in_channels or (task.head_task, task.num_outputs) != (parts.task, count):
        raise InputError(
            f"The network has {parts.in_channels} channels and {count} outputs for {parts.task}; got {len(names)} "
            f"features and {task.num_outputs} outputs for {task.head_task}. Correct them, or give the training scans."
        )
    return TrainedModel(net, names, task)
