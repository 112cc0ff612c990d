"""Cross-validation among the training people, by which the psp-ridge head sets its focus and its calibration."""

from typing import NamedTuple

import torch
from torch import Tensor

from geosurf.heads.calibration import calibrating_factor
from geosurf.heads.ridge import Places, Priors, Sample, Solution, learn_priors, solve

# Exponents on the places' importance, from the most focused to an even spread over the cortex.
_FOCUS = (1.0, 0.5, 0.0)
# A more focused model is easier to read, and is taken while its error is within this of the best.
_SLACK = 0.01


class Tuning(NamedTuple):
    priors: Priors
    credit: Tensor
    token_prior: Tensor
    bend: float
    """A target y is fitted as log(1 + bend · y) / bend; with 0, as it is."""
    gain: Tensor
    shift: Tensor
    """``gain · prediction + shift`` gives calibrated logits, or bent values."""

    def solve(self, sample: Sample) -> Solution:
        return solve(with_bend(sample, self.bend), self.priors, self.token_prior)


def stretch(bent: Tensor, bend: Tensor | float) -> Tensor:
    """The factor that undoes a bend: (exp(z) − 1) / z with z = bend · bent, which is held within ±3 for outliers."""
    z = (bend * bent).clamp(-3, 3)
    safe = torch.where(z == 0, 1, z)
    return torch.where(z == 0, 1, safe.expm1() / safe)


def tune(sample: Sample, folds: Tensor, places: Places) -> Tuning:
    """The priors are learned again in each of ``folds`` [n], so that the scores that choose are honest."""
    trials = []
    for bend in possible_bends(sample.targets):
        bent, held_out = with_bend(sample, bend), sample.targets.new_empty(len(_FOCUS), *sample.targets.shape)
        for fold in folds.unique():
            inside, outside = bent.take(folds != fold), bent.take(folds == fold)
            priors = learn_priors(inside, places)
            for number, focus in enumerate(_FOCUS):
                token_prior = places.credit(priors.importance**focus * places.usable)[1]
                held_out[number, folds == fold] = solve(inside, priors, token_prior).predict(outside)
        for focus, predicted in zip(_FOCUS, held_out, strict=True):
            if sample.targets.shape[1] == 1:
                trials.append((focus, bend, *calibrate_values(predicted, sample, bend)))
            else:
                trials.append((focus, bend, *_calibrate_classes(predicted, sample)))
    good_enough = min(trial[2] for trial in trials) + _SLACK
    focus, bend, _, gain, shift = min((t for t in trials if t[2] <= good_enough), key=lambda t: (-t[0], t[2]))
    priors = learn_priors(with_bend(sample, bend), places)
    return Tuning(priors, *places.credit(priors.importance**focus * places.usable), bend, gain, shift)


def possible_bends(targets: Tensor) -> list[float]:
    """0 and, for skewed values, a logarithm whose pole lies somewhat beyond their short tail. Values have mean 0."""
    skew = float(targets.pow(3).mean() / targets.square().mean() ** 1.5)
    if targets.shape[1] > 1 or not abs(skew) > 0.3 or not targets.min() < 0 < targets.max():
        return [0.0]
    # Rounded, since it is stored, and would give away the value of the person at that end.
    return [0.0, float(f"{-0.7 / float(targets.min() if skew > 0 else targets.max()):.1g}")]


def with_bend(sample: Sample, bend: float) -> Sample:
    return sample._replace(targets=(bend * sample.targets).clamp_min(-0.9).log1p() / bend) if bend else sample


def _calibrate_classes(predicted: Tensor, sample: Sample) -> tuple[float, Tensor, Tensor]:
    """1 − AUC, and the gain and shift for classes that are equally likely beforehand."""
    centre = sample.weight @ predicted / sample.weight.sum()
    gain = calibrating_factor(predicted - centre, sample.targets.argmax(dim=1))
    return misranked(predicted, sample.targets), gain, -gain * centre


def misranked(predicted: Tensor, members: Tensor) -> float:
    """1 − AUC of ``predicted`` [n, K] for the one-hot ``members`` [n, K], averaged over the classes."""
    pairs = [column[own][:, None] < column[~own] for column, own in zip(predicted.T, members.T > 0, strict=True)]
    return float(torch.stack([wrong.float().mean() for wrong in pairs]).nanmean())


def calibrate_values(predicted: Tensor, sample: Sample, bend: float) -> tuple[float, Tensor, Tensor]:
    """The mean absolute error after a least-squares gain and a median shift, and those two."""
    targets, centred = with_bend(sample, bend).targets, predicted - predicted.mean()
    gain = ((centred * targets).sum() / centred.square().sum().clamp_min(1e-12)).clamp(0.02, 3)
    shift = (targets - gain * predicted).median()
    fitted = gain * predicted + shift
    return float((fitted * stretch(fitted, bend) - sample.targets).abs().mean()), gain, shift
