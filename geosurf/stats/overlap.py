"""How well labels at vertices agree with the true ones. Each scan is reduced to counts, so memory stays small."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from geosurf.anatomy.clusters import find_clusters
from geosurf.mesh.mesh import Mesh

BINS = 1024
_GREATEST_LOGIT = 16


def dice_by_label(truth: Iterable[NDArray[Any]], predicted: Iterable[NDArray[Any]], count: int) -> NDArray[np.float64]:
    """``2 |A ∩ B| / (|A| + |B|)`` for each scan and label.

    Parameters
    ----------
    truth, predicted
        [scans, V] labels from 0 to below ``count``. A vertex whose truth is −1 is left out.

    Returns
    -------
    numpy.ndarray
        [scans, count]; NaN for a label that is in neither.

    Examples
    --------
    >>> dice_by_label(np.array([[0, 1, 1, -1]]), np.array([[0, 0, 1, 1]]), 3).round(2).tolist()
    [[0.67, 0.67, nan]]
    """
    rows = []
    for true, found in zip(truth, predicted, strict=True):
        true, found = true[true >= 0], found[true >= 0].astype(np.int64)
        sizes = np.bincount(true, minlength=count) + np.bincount(found, minlength=count)
        rows.append(2 * np.bincount(true[true == found], minlength=count) / np.where(sizes, sizes, np.nan))
    return np.reshape(rows, (-1, count))


def probability_counts(truth: Iterable[NDArray[Any]], probabilities: Iterable[NDArray[Any]]) -> NDArray[np.int64]:
    """[scans, 2, bins] how many positive vertices, and how many negative ones, have each probability, highest first.

    ``truth`` [scans, V] is above 0 at positive vertices, 0 at negative ones, and −1 at those that are left out.
    """
    rows = []
    for true, probability in zip(truth, probabilities, strict=True):
        steps = BINS / 2 * (1 - logit(probability[true >= 0].astype(np.float64)) / _GREATEST_LOGIT)
        bins = steps.clip(0, BINS - 1).astype(np.int64) + BINS * (true[true >= 0] == 0)
        rows.append(np.bincount(bins, minlength=2 * BINS))
    return np.reshape(rows, (-1, 2, BINS))


def average_precision(counts: NDArray[Any]) -> NDArray[np.float64]:
    """The area under the precision-recall curve, with probabilities rounded to 1/32 of a logit.

    Parameters
    ----------
    counts
        [..., 2, bins] from :func:`probability_counts`. Their sum over scans pools the vertices of those scans.

    Returns
    -------
    numpy.ndarray
        [...]; NaN without a positive vertex.

    Examples
    --------
    >>> average_precision(probability_counts(np.array([[1, 0, 1]]), np.array([[0.9, 0.8, 0.7]]))).round(3).tolist()
    [0.833]
    """
    hits = counts[..., 0, :]
    precision = hits.cumsum(axis=-1) / counts.sum(axis=-2).cumsum(axis=-1).clip(1e-30)
    return (hits * precision).sum(axis=-1) / np.where(hits.any(axis=-1), hits.sum(axis=-1), np.nan)


def detections(truth: Iterable[NDArray[Any]], predicted: Iterable[NDArray[Any]], surface: Mesh) -> NDArray[np.int64]:
    """[scans, 3] the numbers of true lesions, of those that a predicted cluster touches, and of false clusters.

    ``truth`` and ``predicted`` [scans, V] are above 0 in lesions. A lesion is a connected cluster of such vertices.
    """
    rows = []
    for true, found in zip(truth, predicted, strict=True):
        lesions, clusters = find_clusters(true > 0, surface), find_clusters((found > 0) & (true >= 0), surface)
        both = (lesions >= 0) & (clusters >= 0)
        rows.append(
            [lesions.max() + 1, len(np.unique(lesions[both])), clusters.max() + 1 - len(np.unique(clusters[both]))]
        )
    return np.reshape(rows, (-1, 3)).astype(np.int64)
