"""Scaling a head's outputs to what held-out people bear out, and the errors by which its settings are chosen."""

import torch
from torch import Tensor
from torch.nn import functional

from geosurf.heads.ridge import Sample
from geosurf.heads.skew import inverse_log_factor, on_log_scale


def calibrating_factor(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor on held-out ``logits`` [n, K] with the least cross-entropy, each class counting equally.

    Targets are softened as if each class had one more person, who is misclassified (after Platt 1999), since a few
    people who all happen to be classified rightly would otherwise ask for an infinite factor.
    """
    classes = logits.shape[1]
    members = functional.one_hot(labels, classes).to(logits)
    counts = members.sum(dim=0)[labels, None]
    targets = (counts * members + 2 / classes) / (counts + 2) / counts
    spread = (logits - logits.mean(dim=1, keepdim=True)).square().mean().sqrt().clamp_min(1e-12)
    factors = torch.logspace(-1.5, 1.5, 301).to(logits) / spread
    return factors[torch.einsum("fnk,nk->f", (factors[:, None, None] * logits).log_softmax(dim=2), targets).argmax()]


def calibrate_values(predicted: Tensor, sample: Sample, log_curvature: float) -> tuple[float, Tensor, Tensor]:
    """The mean absolute error after a least-squares gain and a median shift, and those two."""
    targets, centred = on_log_scale(sample, log_curvature).targets, predicted - predicted.mean()
    gain = ((centred * targets).sum() / centred.square().sum().clamp_min(1e-12)).clamp(0.02, 3)
    shift = (targets - gain * predicted).median()
    fitted = gain * predicted + shift
    return float((fitted * inverse_log_factor(fitted, log_curvature) - sample.targets).abs().mean()), gain, shift


def ranking_error(predicted: Tensor, members: Tensor) -> float:
    """1 − AUC of ``predicted`` [n, K] for the one-hot ``members`` [n, K], averaged over the classes."""
    pairs = [column[own][:, None] < column[~own] for column, own in zip(predicted.T, members.T > 0, strict=True)]
    return float(torch.stack([wrong.float().mean() for wrong in pairs]).nanmean())
