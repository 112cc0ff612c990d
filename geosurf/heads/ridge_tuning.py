"""Cross-validation among the training people, by which the psp-ridge head sets its focus and its calibration."""

from typing import NamedTuple

from torch import Tensor

from geosurf.heads.calibration import calibrate_values, calibrating_factor, ranking_error
from geosurf.heads.ridge import Places, Priors, Sample, Solution, learn_priors, solve
from geosurf.heads.skew import on_log_scale, possible_curvatures

# Exponents on the places' importance, from the most focused to an even spread over the cortex.
_FOCUS = (1.0, 0.5, 0.0)
# A more focused model is easier to read, and is taken while its error is within this of the best.
_SLACK = 0.01


class Tuning(NamedTuple):
    priors: Priors
    token_shares: Tensor
    token_prior: Tensor
    log_curvature: float
    """Of the scale on which a number is fitted: see :mod:`geosurf.heads.skew`."""
    gain: Tensor
    shift: Tensor
    """``gain · prediction + shift`` gives calibrated logits, or values on that scale."""

    def solve(self, sample: Sample) -> Solution:
        return solve(on_log_scale(sample, self.log_curvature), self.priors, self.token_prior)


def tune(sample: Sample, folds: Tensor, places: Places) -> Tuning:
    """The priors are learned again in each of ``folds`` [n], so that the scores that choose are honest."""
    trials = []
    for log_curvature in possible_curvatures(sample.targets):
        logs = on_log_scale(sample, log_curvature)
        held_out = sample.targets.new_empty(len(_FOCUS), *sample.targets.shape)
        for fold in folds.unique():
            inside, outside = logs.take(folds != fold), logs.take(folds == fold)
            priors = learn_priors(inside, places)
            for number, focus in enumerate(_FOCUS):
                token_prior = places.token_shares(priors.importance**focus * places.usable)[1]
                held_out[number, folds == fold] = solve(inside, priors, token_prior).predict(outside)
        for focus, predicted in zip(_FOCUS, held_out, strict=True):
            if sample.targets.shape[1] == 1:
                trials.append((focus, log_curvature, *calibrate_values(predicted, sample, log_curvature)))
            else:
                trials.append((focus, log_curvature, *_calibrate_classes(predicted, sample)))
    good_enough = min(trial[2] for trial in trials) + _SLACK
    focus, log_curvature, _, gain, shift = min((t for t in trials if t[2] <= good_enough), key=lambda t: (-t[0], t[2]))
    priors = learn_priors(on_log_scale(sample, log_curvature), places)
    return Tuning(priors, *places.token_shares(priors.importance**focus * places.usable), log_curvature, gain, shift)


def _calibrate_classes(predicted: Tensor, sample: Sample) -> tuple[float, Tensor, Tensor]:
    """1 − AUC, and the gain and shift for classes that are equally likely beforehand."""
    centre = sample.weight @ predicted / sample.weight.sum()
    gain = calibrating_factor(predicted - centre, sample.targets.argmax(dim=1))
    return ranking_error(predicted, sample.targets), gain, -gain * centre
