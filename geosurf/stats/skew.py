"""Box and Cox's powers for regional measures with a long upper tail, such as the ventricles' volumes."""

from dataclasses import replace

import numpy as np

from geosurf.stats.curves import Array
from geosurf.stats.fitting import LeastSquares
from geosurf.stats.sample import Rows, Sample

_POWERS = (0.5, 0.0)
_EVIDENCE = 5
"""The gain in log likelihood from which a feature takes a power."""
_SHIFT = 0.05
"""Values count from this share of their mean below zero, so that 0 has a logarithm."""


def choose_powers(terms: Array, sample: Sample) -> Array:
    """[2, features, 1] each feature's power and shift. The power is 1 unless another fits the controls far better."""
    values = sample.read(np.arange(len(sample))).astype(float)
    weights = sample.weights[:, None, None] * ~np.isnan(values)
    people, present = weights.sum(axis=0), np.nan_to_num(values)
    shifts = _SHIFT * (weights * present).sum(axis=0) / people.clip(1)
    positive = (present >= 0).all(axis=0) & (shifts > 0)
    shifts = np.where(positive, shifts, 1)
    log_slope = (weights * np.log1p(present.clip(0) / shifts)).sum(axis=0)
    likelihoods = []
    for power in (1.0, *_POWERS):
        sd = LeastSquares.fit(terms, powered(sample, np.array([np.full_like(shifts, power), shifts]))).sd
        likelihood = (power - 1) * log_slope - people * np.log(np.where(sd > 0, sd, np.nan))
        likelihoods.append(np.where(positive & (sd > 0), likelihood + _EVIDENCE * (power == 1), -np.inf))
    return np.array([np.array([1.0, *_POWERS])[np.argmax(likelihoods, axis=0)], shifts])


def powered(sample: Sample, powers: Array) -> Sample:
    """The sample on the scale of :func:`choose_powers`, which keeps the units and the slope at 0."""
    power, shift = powers

    def read(rows: Rows) -> Array:
        values = sample.read(rows)
        logs = np.log1p(values.clip(0) / shift)
        bent = shift * np.where(power == 0, logs, np.expm1(power * logs) / np.where(power == 0, 1, power))
        return np.where((power == 1) | (values < 0), values, bent)

    return replace(sample, read=read)


def unpowered(values: Array, powers: Array) -> Array:
    """The inverse of :func:`powered`, for ``values`` [..., features, 1]."""
    power, shift = powers
    bent = np.where(power == 1, 0, values.clip(0)) / shift
    logs = np.where(power == 0, bent, np.log1p(power * bent) / np.where(power == 0, 1, power))
    return np.where((power == 1) | (values < 0), values, shift * np.expm1(logs))
