"""Attribution methods side by side on one model: which of them say what the model really does."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from geosurf.attribution.base import scans_per_pass
from geosurf.attribution.methods import Explainer, list_methods
from geosurf.attribution.metrics import Deletion, deletion, mass, match, rank_correlations, soft_patches
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel
from geosurf.models.trained import TrainedModel
from geosurf.progress import track


@dataclass(frozen=True, eq=False)
class Faithfulness:
    """How far each method's maps can be trusted for one model.

    Attributes
    ----------
    table
        A row per method. ``unexplained``: the part of the output's departure from the mean control's that the map's sum
        misses; 0 is best. ``deletion``: :attr:`Deletion.gain`; above 0 beats a random order. ``beats_random``: the
        share of scans that do. ``random_head``, ``random_weights``: the size of the rank correlation with the map after
        shuffling the head's weights, or all; near 0 is best. ``other_class``: the rank correlation with another class's
        map; 1 ignores the class. With a pattern, ``mass`` and ``match``.
    curves
        The mean deletion curves: ``method``, ``fraction`` deleted, and the ``ordered`` and ``random`` output.
    skipped
        The methods that do not apply to this model, and why.
    n_scans
        How many scans were measured.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> gs.attribution.faithfulness(clf, cohort, ["evidence"], scans=2).n_scans
    2
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    skipped: dict[str, str]
    n_scans: int


def faithfulness(
    model: Any,
    data: Any,
    methods: Sequence[str] | None = None,
    target: Any = None,
    *,
    pattern: ArrayLike | None = None,
    scans: int = 16,
    seed: int = 0,
    progress: bool = False,
) -> Faithfulness:
    """Measure how far each method's maps show what a model really uses.

    Parameters
    ----------
    model, data
        A fitted estimator or its trained model, with a cohort or an array; or a network, with its input [scans, V, C].
    methods
        Their names; by default all that apply.
    target
        The class that the maps speak for, as in ``explain``.
    pattern
        [V] where the disease is known to be. With one, a cohort's controls are left out.
    scans, seed
        The most scans to measure, and the seed by which they are chosen.
    progress
        Whether to show a bar.

    Returns
    -------
    Faithfulness
        Its ``table`` has a row per method.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> "deletion" in gs.attribution.faithfulness(clf, cohort, ["evidence"], scans=2).table
    True
    """
    if scans < 1:
        raise InputError(f"scans must be at least 1; got {scans}.")
    model = getattr(model, "trained_", model)
    if isinstance(model, TrainedModel):
        cohort = model.cohort_of(data)
        cohort = cohort if pattern is None else _patients(model, cohort)
        net, target = model.net, model.task.explained(target).number
        x = model.read(cohort, _some(cohort, scans, seed))
    else:
        net, x = model, torch.as_tensor(data[_some(data, scans, seed)])
    rows, curves, skipped = {}, {}, {}
    for method in track(
        [methods] if isinstance(methods, str) else methods or list_methods(), "Comparing methods", show=progress
    ):
        try:
            rows[method], curves[method] = _measure(Explainer(net, method, target), net, x, pattern, seed)
        except InputError as error:
            # Every network can be explained by its gradient, so an error there is one of the input.
            if methods or method == "saliency":
                raise
            skipped[method] = str(error)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    long = pd.concat(curves, names=["method"]).reset_index("method").reset_index(drop=True)
    return Faithfulness(table, long, skipped, len(x))


def network_deletion(net: SurfaceModel, target: int, x: torch.Tensor, maps: NDArray[Any], seed: int = 0) -> Deletion:
    """:func:`deletion` for a network in evaluation mode, whose patches are replaced by the mean control's."""
    control = net.normalisation.mean

    @torch.no_grad()
    def output(scans: NDArray[Any]) -> NDArray[Any]:
        batches = torch.from_numpy(scans).split(scans_per_pass(net))
        return torch.cat([net(batch.to(control))[:, target] for batch in batches]).cpu().numpy()

    parts = soft_patches(net.backbone.layout)
    return deletion(output, x.detach().cpu().numpy(), maps, control.cpu().numpy(), parts=parts, seed=seed)


def _measure(
    explainer: Explainer, net: SurfaceModel, x: torch.Tensor, pattern: ArrayLike | None, seed: int
) -> tuple[dict[str, float], pd.DataFrame]:
    method, target, mask = explainer.method, explainer.target, net.surface.mask
    found = explainer(x)
    located = {} if pattern is None else {"mass": mass(found.maps, pattern), "match": match(found.maps, pattern)}
    at_control = explainer(net.normalisation.mean[None])

    def likeness(other: SurfaceModel, output: int = target) -> NDArray[np.float64]:
        return rank_correlations(found.maps[:, mask], Explainer(other, method, output)(x).maps[:, mask])

    deleted = network_deletion(copy.deepcopy(net).eval(), target, x, found.maps, seed)
    departure = np.linalg.norm(found.output - at_control.output)
    row = {
        "unexplained": np.linalg.norm(found.remainder - at_control.remainder) / departure if departure else np.nan,
        "deletion": deleted.gain,
        "beats_random": np.mean(deleted.areas > 0),
        "random_head": np.abs(likeness(_shuffled(net, ("head",), seed))).mean(),
        "random_weights": np.abs(likeness(_shuffled(net, ("backbone", "head"), seed))).mean(),
        "other_class": likeness(net, int(not target)).mean() if net.architecture.num_outputs > 1 else np.nan,
    }
    curves = {"fraction": deleted.fractions, "ordered": deleted.ordered.mean(0), "random": deleted.random.mean(0)}
    return {name: float(value) for name, value in (row | located).items()}, pd.DataFrame(curves)


@torch.no_grad()
def _shuffled(net: SurfaceModel, parts: tuple[str, ...], seed: int) -> SurfaceModel:
    """A copy with the entries of each learned tensor of ``parts`` in random order: the same sizes, and no knowledge.

    A tensor is learned if it differs from a new network's, which also finds those of a head that is solved for.
    """
    shuffled, generator = copy.deepcopy(net), torch.Generator().manual_seed(seed)
    with torch.random.fork_rng(devices=[]):
        new = SurfaceModel(net.architecture, net.surface).state_dict()
    for name, values in shuffled.state_dict().items():
        if name.startswith(parts) and values.is_floating_point() and not torch.equal(values.cpu().float(), new[name]):
            values.copy_(values.flatten()[torch.randperm(values.numel(), generator=generator)].view(values.shape))
    return shuffled


def _some(data: Any, count: int, seed: int) -> NDArray[np.int64]:
    if not len(data):
        raise InputError("There are no scans to measure on.")
    return np.sort(np.random.default_rng(seed).permutation(len(data))[:count])


def _patients(model: TrainedModel, cohort: Cohort) -> Cohort:
    """The scans of the model's diseases, if the cohort says which those are."""
    task = model.task
    if task.control is None or not task.is_in(cohort):
        return cohort
    values = task.read(cohort)
    return cohort[task.known(values) & ~task.controls(values)]
