"""Cross-validation among the training people, by which the psp-mix head sets its focus and its calibration."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor

from geosurf.heads.calibration import calibrate_values, ranking_error
from geosurf.heads.mixture.scores import Groups, all_effects, find_groups, solve_scores
from geosurf.heads.ridge import Places, Sample
from geosurf.heads.skew import on_log_scale, possible_curvatures

# Exponents on the places' prior variance, from a focus on those with an effect to an even spread over the surface.
_FOCUS = (1.0, 0.0)
# For classes, the focused model is taken while its 1 − AUC is within this of the other's.
_SLACK = 0.01
# For a number it is taken unless the other's error is below this share of a constant's: else the choice is noise.
_WEAK = 0.85
_ENOUGH_HELD_OUT = 400


class Tuning(NamedTuple):
    focus: float
    log_curvature: float
    """Of the scale on which a number is fitted: see :mod:`geosurf.heads.skew`."""
    gains: Tensor
    shifts: Tensor
    """``gains · score + shifts`` gives each class's calibrated logit against the controls, or a value on that scale."""


def tune(sample: Sample, people: Tensor, folds: Tensor, groups: Groups, places: Places) -> Tuning:
    """The subtypes and their places are found again in each of ``folds`` [n], so that the scores are honest."""
    is_mixed, is_number = max(groups.counts, default=1) > 1, sample.targets.shape[1] == 1
    focuses = _FOCUS[:1] if is_mixed else _FOCUS
    used = folds.unique()[: 1 + int((folds.bincount().cumsum(0) < _ENOUGH_HELD_OUT).sum())]
    held = torch.cat([(folds == fold).nonzero()[:, 0] for fold in used])
    truth, trials = sample._replace(tokens=sample.covariates).take(held), []
    for log_curvature in possible_curvatures(sample.targets):
        logs, scores = on_log_scale(sample, log_curvature), []
        for fold in used:
            inside, outside = logs.take(folds != fold), logs.take(folds == fold)
            found = find_groups(inside, people[folds != fold], places, groups.counts, tests=False)
            effect = all_effects(inside, found, places)
            each = [solve_scores(inside, found, effect, focus, read(effect, places), places) for focus in focuses]
            scores.append(torch.stack([_pooled(one.predict(outside), found.labels) for one in each]))
        for focus, predicted in zip(focuses, torch.cat(scores, dim=1), strict=True):
            if is_number:
                error, gains, shifts = calibrate_values(predicted, truth, log_curvature)
                if not focus and error > _WEAK * (truth.targets - truth.targets.median()).abs().mean():
                    continue
            else:
                error, gains, shifts = _calibrate_classes(predicted, truth)
                error -= _SLACK * focus
            trials.append((error, Tuning(focus, log_curvature, gains, shifts)))
    return min(trials, key=lambda trial: trial[0])[1]


def kept(effect: Tensor, places: Places) -> Tensor:
    """[N] the patches that may be used: those where some subtype's ``effect`` [K, N] is strongest."""
    order = torch.where(places.usable, effect.amax(dim=0), -1).argsort(descending=True, stable=True)
    return torch.zeros_like(places.usable).index_fill_(0, order[: places.most], True)


def read(effect: Tensor, places: Places) -> Tensor:
    """[N] the tokens that touch a :func:`kept` patch."""
    return places.ring @ kept(effect, places).to(places.ring) > 0


def _pooled(scores: Tensor, labels: tuple[int, ...]) -> Tensor:
    """[n, classes] the log-sum-exp of the ``scores`` [n, K] of each class's subtypes."""
    return torch.stack([scores[:, torch.tensor(labels) == label].logsumexp(dim=1) for label in sorted(set(labels))], 1)


def _calibrate_classes(scores: Tensor, truth: Sample) -> tuple[float, Tensor, Tensor]:
    """1 − AUC, and the gains and shifts with the least cross-entropy, each class counting equally.

    Targets are softened as if each class had one more person, who is misclassified (after Platt 1999).
    """
    x, members, weight = (each.double().cpu().numpy() for each in (scores, truth.targets, truth.weight))
    weight = weight / (members @ (weight @ members))
    counts = members @ members.sum(axis=0)[:, None]
    targets = (counts * members + 2 / members.shape[1]) / (counts + 2) * weight[:, None]
    centre, spread = np.average(x, axis=0, weights=weight), x.std(axis=0).clip(1e-3)
    x = (x - centre) / spread

    def logits(parameters: np.ndarray) -> np.ndarray:
        gains, shifts = parameters.reshape(2, -1)
        return np.pad(gains * x + shifts, ((0, 0), (1, 0)))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(logits(parameters), axis=1)
        slope = (np.exp(logs) * weight[:, None] - targets)[:, 1:]
        return -(targets * logs).sum(), np.concatenate([(slope * x).sum(axis=0), slope.sum(axis=0)])

    # A score that predicts nothing keeps a small positive gain, so that evidence keeps its direction.
    bounds = [(0.05, 60)] * x.shape[1] + [(None, None)] * x.shape[1]
    start = np.repeat([1.0, 0.0], x.shape[1])
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    gains, shifts = best.reshape(2, -1)
    error = ranking_error(torch.from_numpy(special.log_softmax(logits(best), axis=1)), truth.targets.cpu())
    return error, torch.tensor(gains / spread).to(scores), torch.tensor(shifts - gains * centre / spread).to(scores)
