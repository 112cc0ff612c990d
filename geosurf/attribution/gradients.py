"""Gradient methods, through Captum. They start from the mean control, not from a brain of zero thickness."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from captum.attr import GradientShap, IntegratedGradients, Saliency
from torch import Tensor

from geosurf.attribution.base import Attribution, Method, Score, reference, scans_per_pass
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel

MAX_STEPS = 2048


def integrated_gradients(
    net: SurfaceModel, target: int, baseline: Any = None, steps: int = 16, tolerance: float = 0.01
) -> Method:
    """The gradient integrated along the line from ``baseline`` to the scan (Sundararajan et al. 2017).

    A scan's ``steps`` are doubled until its map sums to the change of the output along that line, within ``tolerance``.
    """
    if not 2 <= steps <= MAX_STEPS or tolerance <= 0:
        raise InputError(f"steps must be from 2 to {MAX_STEPS} and tolerance above 0; got {steps} and {tolerance}.")
    score, start = Score(net, target), reference(net, baseline)
    captum, at_start = IntegratedGradients(score), score(start)

    def explain(x: Tensor) -> Attribution:
        output = score(x)
        change, values = output - at_start, torch.zeros_like(x)
        # The change is a difference of two rounded outputs, so no sum can be asked to match it more closely than that.
        allowed = tolerance * change.abs() + 8 * torch.finfo(x.dtype).eps * at_start.abs()
        missed, count = torch.ones_like(change, dtype=torch.bool), steps
        while missed.any() and count <= MAX_STEPS:
            size = max(scans_per_pass(net), int(missed.sum()))
            values[missed] = captum.attribute(x[missed], start, n_steps=count, internal_batch_size=size).to(x)
            missed, count = (values.sum(dim=(1, 2)) - change).abs() > allowed, 2 * count
        if missed.any():
            warnings.warn(
                f"Integrated gradients is not complete within {tolerance:.1%} after {count // 2} steps for "
                f"{int(missed.sum())} scans, whose output jumps along the path or hardly differs from the baseline's.",
                stacklevel=2,
            )
        return Attribution(values, output)

    return explain


def gradient_shap(
    net: SurfaceModel, target: int, baseline: Any = None, samples: int = 32, noise: float = 0.0, seed: int = 0
) -> Method:
    """Expected gradients (Lundberg and Lee 2017) at ``samples`` random points between a baseline and the scan.

    ``baseline`` may be several scans, such as some controls. ``noise`` is in the normalisation's standard deviations.
    Every scan gets the same random numbers, so that its map does not depend on the rest of its batch.
    """
    if samples < 1 or noise < 0:
        raise InputError(f"samples must be at least 1 and noise at least 0; got {samples} and {noise}.")
    score, starts = Score(net, target), reference(net, baseline, several=True)
    captum = GradientShap(score)
    pieces = [len(piece) for piece in torch.arange(samples).split(scans_per_pass(net))]

    def one(scan: Tensor) -> Tensor:
        with _seeded(seed, scan.device):
            parts = [n * captum.attribute(scan[None], starts, n_samples=n, stdevs=float(noise)) for n in pieces]
        return torch.cat(parts).sum(dim=0) / samples

    return lambda x: Attribution(torch.stack([one(scan) for scan in x]), score(x))


def saliency(net: SurfaceModel, target: int, signed: bool = False) -> Method:
    """The size of the output's gradient (Simonyan et al. 2014), per standard deviation of each input."""
    score = Score(net, target)
    return lambda x: Attribution(Saliency(score).attribute(x.clone().requires_grad_(), abs=not signed), score(x))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Captum draws from the global generators of NumPy and torch, whose states belong to the caller."""
    state = np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
