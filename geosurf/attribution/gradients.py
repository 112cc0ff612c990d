"""Gradient methods, through Captum. They start from the mean control, not from a brain of zero thickness."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from captum.attr import GradientShap, IntegratedGradients, Saliency
from torch import Tensor

from geosurf.attribution.base import Attribution, Method, Score, reference, scans_per_pass
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel

MAX_SEGMENTS = 64


class _Segment(NamedTuple):
    """A part of the line from the baseline, at 0, to the scan, at 1."""

    start: float
    end: float
    values: Tensor
    error: float
    """By how much the sum of ``values`` exceeds the output's change over the segment."""


def integrated_gradients(
    net: SurfaceModel, target: int, baseline: Any = None, steps: int = 8, tolerance: float = 0.01
) -> Method:
    """The gradient integrated along the line from ``baseline`` to the scan (Sundararajan et al. 2017).

    Each half of the line gets ``steps`` points. The segment with the largest error is then halved, until the map sums
    to the output's change within ``tolerance``. So the points gather where the output bends, as LayerNorm does near 0.
    """
    if not 2 <= steps <= 256 or tolerance <= 0:
        raise InputError(f"steps must be from 2 to 256 and tolerance above 0; got {steps} and {tolerance}.")
    score, origin = Score(net, target), reference(net, baseline)
    captum, at_origin, size = IntegratedGradients(score), float(score(origin)), max(scans_per_pass(net), 2)

    def halves(scan: Tensor, start: float, end: float) -> list[_Segment]:
        knots = [start, (start + end) / 2, end]
        points = torch.cat([torch.lerp(origin, scan, knot) for knot in knots])
        values = captum.attribute(points[1:], points[:-1], n_steps=steps, internal_batch_size=size).detach().to(scan)
        errors = values.sum(dim=(1, 2)) - score(points).diff()
        return [_Segment(knots[half], knots[half + 1], values[half], float(errors[half])) for half in (0, 1)]

    def one(scan: Tensor, output: float) -> Tensor:
        # The change is a difference of two rounded outputs, so no sum can be asked to match it more closely than that.
        allowed = tolerance * abs(output - at_origin) + 8 * torch.finfo(scan.dtype).eps * abs(at_origin)
        segments = halves(scan, 0, 1)
        while abs(sum(segment.error for segment in segments)) > allowed:
            if len(segments) == MAX_SEGMENTS:
                warnings.warn(
                    f"Integrated gradients is not complete within {tolerance:.1%} for a scan whose output jumps on the "
                    "way from the baseline, or hardly differs from the baseline's.",
                    stacklevel=2,
                )
                break
            segments.sort(key=lambda segment: abs(segment.error))
            worst = segments.pop()
            segments += halves(scan, worst.start, worst.end)
        return torch.stack([segment.values for segment in segments]).sum(dim=0)

    def explain(x: Tensor) -> Attribution:
        output = score(x)
        return Attribution(torch.stack([one(*pair) for pair in zip(x, output.tolist(), strict=True)]), output)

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
