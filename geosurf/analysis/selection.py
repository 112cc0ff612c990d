"""Feature selection by mutual information with the diagnosis."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import digamma

from geosurf.analysis.features import Array

NEIGHBOURS = 3


def mutual_information(features: Any, labels: Any, random_state: int = 0) -> Array:
    """Each feature's mutual information with ``labels``, in nats: the paper's eq. 2. Missing values are skipped.

    This is the estimator of scikit-learn's ``mutual_info_classif`` (Ross 2014), with the same values. On a line,
    sorting finds the neighbours for which that builds a tree per feature and class, which is what lets the selection
    be repeated inside every fold.

    Parameters
    ----------
    features
        [people, features], as a table or an array.
    labels
        [people] their classes.
    random_state
        The seed that breaks ties.

    Returns
    -------
    numpy.ndarray
        [features], from 0.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> labels = np.repeat([0, 1], 50)
    >>> features = np.random.default_rng(0).normal(size=(100, 1)) + 20 * labels[:, None]
    >>> gs.analysis.mutual_information(features, labels).round(1)  # log 2
    array([0.7])
    """
    classes = pd.factorize(np.asarray(labels))[0]
    psi = digamma(np.arange(len(classes) + 1).clip(min=1))
    rng = np.random.default_rng(random_state)
    columns = np.asarray(features, dtype=float).T
    information = np.zeros(len(columns))
    for index, column in enumerate(columns):
        rows = ~np.isnan(column) & (classes >= 0)
        rows[rows] = np.bincount(classes[rows])[classes[rows]] > 1  # a class of one has no neighbour
        values = column[rows]
        if len(values) and (spread := values.std()) > 0:
            # The estimator needs distinct values, so ties are broken at random.
            values = (values - values.mean()) / spread + 1e-10 * rng.standard_normal(len(values))
            order = np.argsort(values)
            information[index] = _ross(values[order], classes[rows][order], psi)
    return information.clip(min=0)


def passing(information: Array, threshold: float) -> NDArray[np.bool_]:
    """Above the threshold. The estimate is cut off at 0, so a threshold of 0 lets everything pass. NaN never does."""
    return information > threshold if threshold > 0 else information >= 0


def _ross(values: Array, classes: NDArray[np.int64], psi: Array) -> float:
    """ψ(N) + ⟨ψ(k) − ψ(size of own class) − ψ(points nearer than its k-th neighbour)⟩, on sorted values."""
    radius, total = np.empty(len(values)), 0.0
    for code in np.flatnonzero(np.bincount(classes)):
        own = values[members := np.flatnonzero(classes == code)]
        count, k = len(own), min(NEIGHBOURS, len(own) - 1)
        padded = np.concatenate([np.full(k, -np.inf), own, np.full(k, np.inf)])
        # A point and its k nearest are one of the k + 1 runs of adjoining points that hold it.
        runs = [np.maximum(own - padded[at : at + count], padded[at + k : at + k + count] - own) for at in range(k + 1)]
        radius[members] = np.min(runs, axis=0)
        total += count * (psi[k] - psi[count])
    inside = radius - 1e-14  # so that rounding can't count the k-th neighbour itself
    nearer = np.searchsorted(values, values + inside, "right") - np.searchsorted(values, values - inside, "left")
    return psi[len(values)] + (total - psi[nearer.clip(min=1)].sum()) / len(values)
