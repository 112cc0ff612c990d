"""How far people scatter around their expected values, by age, site and the other covariates.

The logarithm of the variance is linear in the terms, and is fitted to the squared residuals as a gamma regression.
Most of it is shared by all features, and so is well known. What a single feature adds to that is shrunk by empirical
Bayes, as ComBat does (Johnson et al. 2007).
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.curves import Array
from geosurf.stats.sample import Rows, Sample

Squares = Callable[[Rows], NDArray[np.float32]]
"""[rows, V, C] squared residuals that average about 1, and NaN where there is none."""
_CACHED_VALUES = 40_000_000
_AGE_TERMS = 3
_OWN_EVIDENCE = 8
"""A single feature keeps an effect of its own as far as its square exceeds this many times its sampling variance."""


def term_bounds(terms: Array, is_level: NDArray[np.bool_], sample: Sample) -> Array:
    """[2, terms] within which the spread follows a number: it is not extrapolated, and the extremes are nobody's."""
    means = np.sort(sample.by_person(terms * sample.weights[:, None]), axis=0)
    place = min(FEWEST_PEOPLE, len(means) // 2) - 1
    bounds = np.array([np.floor(10 * means[place]), np.ceil(10 * means[-1 - place])]) / 10
    return np.where(is_level, [[0.0], [1.0]], bounds)


def fit_spread(
    squares: Squares, sample: Sample, terms: Array, groups: Sequence[Rows], age: Rows, site: Rows, shrink_sites: bool
) -> tuple[Array, Array, Array]:
    """The log of the SD: its value where all terms are 0 [V, C], and its slopes [terms, V, C]; and the excess kurtosis.

    ``groups`` are the positions of terms that are shrunk together, such as a category's levels. Those at ``age`` and
    ``site`` may also differ from feature to feature. Without ``shrink_sites``, what all features share of a site's
    spread is taken as it is.
    """
    squares = _cached(squares, sample)
    overall = np.vstack([_mean(squares(rows), axis=1) for rows in sample.batches()])
    free = site[: 0 if shrink_sites else None]
    shared = np.stack([_shared(each, terms, sample.weights, groups, free) for each in overall.T], axis=1)
    slopes = np.repeat(shared[1:, None], sample.shape[0], axis=1)
    level = np.repeat(shared[:1], sample.shape[0], axis=0)

    def remaining(rows: Rows) -> NDArray[np.float32]:
        fitted = np.tensordot(terms[rows].astype(np.float32), slopes.astype(np.float32), 1)
        return squares(rows) * np.exp(-fitted - level.astype(np.float32))

    if len(age := age[:_AGE_TERMS]):
        slopes[age] += _own_slopes(remaining, sample, terms[:, age])
    mean, variance, _ = (each[0].clip(1e-6) for each in moments(remaining, sample, np.ones((1, len(sample)))))
    level += np.log(mean)
    if len(site) > 1:
        slopes[site] += own_ratios(remaining, sample, terms[:, site].T)
    return level / 2, slopes / 2, variance / mean**2 - 2


def own_ratios(squares: Squares, sample: Sample, members: Array, error: float = 0.0) -> Array:
    """[groups, V, C] the log of each feature's variance in each group of ``members`` [groups, scans], shrunk.

    It is relative to the group's average feature. ``error`` is 1 / the number of people behind the expected variance,
    where its sampling error is not to be taken for the group's.
    """
    means, variances, counts = moments(squares, sample, members)
    known = counts >= FEWEST_PEOPLE
    average = _mean(np.where(known, means, np.nan), axis=1)[:, None].clip(1e-12)
    ratios = np.where(known, means / average, 1)
    noise = _mean(np.where(known, variances * (1 / (counts - 1).clip(1) + error), np.nan), axis=1)[:, None] / average**2
    common = 1 - noise / _mean(np.where(known, np.square(ratios - 1), np.nan), axis=1)[:, None].clip(1e-12)
    logs = np.log(ratios.clip(1e-6))
    own = 1 - _OWN_EVIDENCE * noise.clip(2 / counts.clip(1)) / np.square(logs.clip(0)).clip(1e-12)
    return np.log1p(np.maximum(common.clip(0, 1 - 1 / counts.clip(2)), own) * (ratios - 1))


def moments(squares: Squares, sample: Sample, members: Array) -> tuple[Array, Array, Array]:
    """[groups, V, C] the mean and variance of the squares, and the number of people who have one, in each group."""
    sums = np.zeros((3, len(members), *sample.shape))
    for rows, values, present in _present(squares, sample):
        weights = (members[:, rows] * sample.weights[rows]).astype(np.float32)
        for total, part in zip(sums, (present, values, np.square(values)), strict=True):
            total += np.tensordot(weights, part, 1)
    counts = sums[0].round(3)
    means = np.where(counts > 0, sums[1] / counts.clip(1e-9), 1)
    return means, (sums[2] / counts.clip(1e-9) - means**2).clip(0), counts


def _shared(overall: Array, terms: Array, weights: Array, groups: Sequence[Rows], unshrunk: Rows) -> Array:
    """[1 + terms] for each person's mean square. An effect is kept as far as it exceeds its sampling error."""
    x, penalty = np.column_stack([np.ones(len(terms)), terms]), np.r_[0, np.full(terms.shape[1], 1e-4)]
    free = _gamma_regression(overall, x, weights, penalty)
    gram = x.T @ (x * weights[:, None])
    inverse = np.linalg.inv(gram + np.diag(penalty))
    hat = inverse @ gram
    dispersion = weights @ np.square(overall / np.exp(x @ free) - 1) / max(weights.sum() - np.trace(hat), 1)
    errors = dispersion * np.diag(hat @ inverse)
    penalty[1:] = 1e9
    for group in groups:
        between = np.mean(np.square(free[group + 1]) - errors[group + 1] * (2 if len(group) == 1 else 1))
        penalty[group + 1] = np.clip(dispersion / max(between, 1e-12), 1e-4, 1e9)
    penalty[unshrunk + 1] = 1e-4
    return _gamma_regression(overall, x, weights, penalty)


def _gamma_regression(y: Array, x: Array, weights: Array, penalty: Array) -> Array:
    """Fisher scoring with a log link and a ridge, in steps that change no fitted value by more than a factor e."""
    inverse, fit = np.linalg.inv(x.T @ (x * weights[:, None]) + np.diag(penalty)), np.zeros(x.shape[1])
    for _ in range(100):
        step = inverse @ (x.T @ (weights * (y.clip(1e-6) / np.exp(x @ fit) - 1)) - penalty * fit)
        fit += step / max(size := np.abs(x @ step).max(), 1)
        if size < 1e-5:
            break
    return fit


def _own_slopes(squares: Squares, sample: Sample, terms: Array) -> Array:
    """[terms, V, C] each feature's own change of log variance with age, shrunk."""
    weights = sample.weights / sample.n_people
    centred = terms - weights @ terms
    power, directions = np.linalg.eigh(centred.T @ (centred * weights[:, None]))
    if not (power > 1e-3).all():
        return np.zeros((terms.shape[1], *sample.shape))
    whiten = np.linalg.inv(np.linalg.cholesky((directions * power) @ directions.T)).T
    x = np.column_stack([np.ones(len(terms)), centred @ whiten]).astype(np.float32)
    fit = np.zeros((x.shape[1], *sample.shape), np.float32)
    for _ in range(5):
        sums, fourth, counts = np.zeros_like(fit), np.zeros(sample.shape), np.zeros(sample.shape)
        for rows, values, present in _present(squares, sample):
            excess, share = values * np.exp(-np.tensordot(x[rows], fit, 1)) - present, sample.weights[rows]
            sums += np.tensordot((x[rows].T * share).astype(np.float32), excess, 1)
            fourth += np.tensordot(share.astype(np.float32), np.square(excess), 1)
            counts += np.tensordot(share.astype(np.float32), present, 1)
        step = sums / counts.clip(1)
        fit += step / np.abs(step[1:]).sum(axis=0).clip(0.5) * 0.5
    noise = np.where(counts > 0, (fourth / counts.clip(1)).clip(2) / counts.clip(1), np.nan)
    own = np.where(counts > 0, fit[1:], np.nan)
    own = own - _mean(own, axis=1)[:, None]  # what all share has been weighed already
    size = np.square(own)
    common = 1 - _mean(noise[None], axis=1)[:, None] / _mean(size, axis=1)[:, None].clip(1e-12)
    keep = np.nan_to_num(np.maximum(common, 1 - _OWN_EVIDENCE * noise / size.clip(1e-12))).clip(0)
    return np.tensordot(whiten, keep * np.nan_to_num(own), 1)


def _present(squares: Squares, sample: Sample) -> Iterator[tuple[Rows, NDArray[np.float32], NDArray[np.float32]]]:
    """Batches of rows, their squares with 0 for NaN, and 1 where there was a value."""
    for rows in sample.batches():
        present = ~np.isnan(values := squares(rows))
        yield rows, np.where(present, values, 0), present.astype(np.float32)


def _mean(values: NDArray[np.floating], axis: int) -> Array:
    """The mean of what is not NaN, and 1 of nothing."""
    counts = (present := ~np.isnan(values)).sum(axis=axis)
    return np.where(counts > 0, values.sum(axis=axis, where=present, dtype=float) / counts.clip(1), 1)


def _cached(squares: Squares, sample: Sample) -> Squares:
    if len(sample) * sample.shape[0] * sample.shape[1] > _CACHED_VALUES:
        return squares
    return np.concatenate([squares(rows) for rows in sample.batches()]).__getitem__
