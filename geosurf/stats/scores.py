"""Scores of class probabilities, for many weightings of the scans at once.

``truth`` [scans] holds class numbers, with the control class at 0. ``probabilities`` are [scans, classes], ``weights``
are [draws, scans], and each score is [draws].
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.stats.bootstrap import Weights

Array = NDArray[np.float64]
BINS = 10


def positives(probabilities: Array) -> Sequence[int]:
    """The classes that are scored against the rest: the disease, or among several every class."""
    return [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])


def rankings(truth: NDArray[Any], probabilities: Array, weights: NDArray[Any]) -> Iterator[tuple[Array, Array]]:
    """For each of :func:`positives` against the rest: the pairs that are ranked rightly, and all pairs."""
    for label in positives(probabilities):
        own, score = truth == label, probabilities[:, label]
        others = np.flatnonzero(~own)[np.argsort(score[~own])]
        below = np.pad(weights[:, others].cumsum(axis=1), ((0, 0), (1, 0)))
        lower, upper = np.searchsorted(score[others], score[own]), np.searchsorted(score[others], score[own], "right")
        beaten = (below[:, lower] + below[:, upper]) / 2
        yield (weights[:, own] * beaten).sum(axis=1), weights[:, own].sum(axis=1) * below[:, -1]


def classification(truth: NDArray[Any], probabilities: Array, weights: Weights) -> dict[str, Array]:
    """The balanced accuracy over the classes that are present, and F1 and AUC as means over :func:`positives`."""
    classes = np.arange(probabilities.shape[1])
    members, chosen = truth[:, None] == classes, probabilities.argmax(axis=1)[:, None] == classes
    drawn, called, right = (weights @ each for each in (members, chosen, members & chosen))
    return {
        "balanced_accuracy": _ratio(np.nansum(_ratio(right, drawn), axis=1), (drawn > 0).sum(axis=1)),
        "f1": np.nan_to_num(_ratio(2 * right, drawn + called))[:, positives(probabilities)].mean(axis=1),
        "auc": np.mean([_ratio(*each) for each in rankings(truth, probabilities, weights)], axis=0),
    }


def within_site_auc(truth: NDArray[Any], probabilities: Array, weights: Weights, sites: ArrayLike) -> Array:
    """The AUC over pairs from one site, which knowing the site can't raise. NaN if no site has two classes."""
    totals, codes = np.zeros((2, len(weights))), pd.factorize(np.asarray(sites))[0]
    for site in range(codes.max() + 1):
        rows = codes == site
        totals += np.sum(list(rankings(truth[rows], probabilities[rows], weights[:, rows])), axis=0)
    return _ratio(*totals)


def detection(truth: NDArray[Any], probabilities: Array, weights: Weights) -> dict[str, Array]:
    """The shares of the patients and of the controls who are given their own class."""
    right = probabilities.argmax(axis=1) == truth
    members = {"sensitivity": truth > 0, "specificity": truth == 0}
    return {name: _ratio(weights @ (right & own), weights @ own) for name, own in members.items()}


def predictive_values(truth: NDArray[Any], probabilities: Array, weights: Weights) -> dict[str, Array]:
    """The shares that are right among those who are called patients, and among those who are called controls."""
    chosen = probabilities.argmax(axis=1)
    called = {"ppv": chosen > 0, "npv": chosen == 0}
    return {name: _ratio(weights @ (own & (chosen == truth)), weights @ own) for name, own in called.items()}


def calibration(truth: NDArray[Any], probabilities: Array, weights: Weights) -> dict[str, Array]:
    """The Brier score, and the expected calibration error of the chosen class in ten bins.

    With two classes the Brier score is the usual one, which is 0.25 for an answer of 0.5.
    """
    errors = np.square(probabilities - np.eye(probabilities.shape[1])[truth.astype(int)]).sum(axis=1) / 2
    confidence, total = probabilities.max(axis=1), weights.sum(axis=1)
    gaps = weights @ (_bins(confidence) * ((probabilities.argmax(axis=1) == truth) - confidence)[:, None])
    return {"brier": _ratio(weights @ errors, total), "ece": _ratio(np.abs(gaps).sum(axis=1), total)}


def reliability(own: NDArray[np.bool_], probability: Array, weights: Weights) -> tuple[Array, Array]:
    """Each [draws, bins], for each tenth of one class's ``probability``: its mean, and the share in the class."""
    bins = _bins(probability)
    total = weights @ bins
    return _ratio(weights @ (bins * probability[:, None]), total), _ratio(weights @ (bins * own[:, None]), total)


def as_population(truth: NDArray[Any], weights: Weights, shares: Array) -> Weights:
    """``weights`` under which the classes have these ``shares`` [classes] in every draw."""
    labels = truth.astype(int)
    totals = weights @ np.eye(len(shares))[labels]
    return weights * np.nan_to_num(_ratio(shares, totals))[:, labels]


def at_prevalence(probabilities: Array, shares: ArrayLike) -> Array:
    """Probabilities for a population in which the classes are not equally common, by Bayes' rule.

    Parameters
    ----------
    probabilities
        [scans, classes] for equally common classes, as geosurf's classifiers give them.
    shares
        [classes] each class's share of the population.

    Returns
    -------
    [scans, classes]

    Examples
    --------
    >>> at_prevalence(np.array([[0.1, 0.9]]), [0.9, 0.1]).round(2).tolist()
    [[0.5, 0.5]]
    """
    odds = probabilities * np.asarray(shares, dtype=float)
    return odds / odds.sum(axis=1, keepdims=True)


def _bins(probability: Array) -> Array:
    return np.eye(BINS)[np.minimum(probability * BINS, BINS - 1).astype(int)]


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.nan)
