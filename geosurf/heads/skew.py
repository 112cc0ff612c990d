"""Fitting a skewed number y as log(1 + c · y) / c. With the curvature c = 0, that is y itself."""

import torch
from torch import Tensor, nn

from geosurf.heads.ridge import Sample


class InverseLog(nn.Module):
    """The positive factor that takes a prediction from the logarithmic scale back to the target's own."""

    bend: Tensor
    """The curvature, by its name in stored models."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bend", torch.zeros(()))

    def set_curvature(self, log_curvature: float) -> None:
        self.bend.fill_(log_curvature)

    def forward(self, logs: Tensor) -> Tensor:
        return inverse_log_factor(logs, self.bend)


def inverse_log_factor(logs: Tensor, log_curvature: Tensor | float) -> Tensor:
    """(exp(z) − 1) / z with z = ``log_curvature · logs``, which is held within ±3 for outliers."""
    z = (log_curvature * logs).clamp(-3, 3)
    safe = torch.where(z == 0, 1, z)
    return torch.where(z == 0, 1, safe.expm1() / safe)


def on_log_scale(sample: Sample, log_curvature: float) -> Sample:
    if not log_curvature:
        return sample
    return sample._replace(targets=(log_curvature * sample.targets).clamp_min(-0.9).log1p() / log_curvature)


def possible_curvatures(targets: Tensor) -> list[float]:
    """0 and, for skewed values, that of a logarithm whose pole lies beyond their short tail. Values have mean 0."""
    skew = float(targets.pow(3).mean() / targets.square().mean() ** 1.5)
    if targets.shape[1] > 1 or not abs(skew) > 0.3 or not targets.min() < 0 < targets.max():
        return [0.0]
    # Rounded, since it is stored, and would give away the value of the person at that end.
    return [0.0, float(f"{-0.7 / float(targets.min() if skew > 0 else targets.max()):.1g}")]
