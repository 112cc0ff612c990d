"""Relevance for a cross-validation on top of a cross-fit, in which no fold learns from the labels that it holds out."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from geosurf.estimators.harmonisation import harmonised
from geosurf.progress import track

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


def nested(
    usual: Array,
    parts: NDArray[np.int64],
    can_fit: Callable[[Mask], bool],
    explain: Callable[[Mask, Mask], Array],
    progress: bool,
) -> Array:
    """[parts, scans, regions] for each part, ``usual`` with the other parts' relevance made without that part.

    ``usual`` [scans, regions] is the cross-fitted relevance, and ``parts`` [scans] is −1 for scans that are never held
    out. ``explain(train, rows)`` fits a model and gives the relevance of ``rows``. One model serves each pair of parts.
    """
    count = parts.max() + 1
    tables = np.repeat(usual[None], count, axis=0)
    pairs = {pair: np.isin(parts, pair) for pair in combinations(range(count), 2)}
    if not all(can_fit(~rows) for rows in pairs.values()):
        # With too few people to leave out two parts, a model explains its own training people: less sharp, but fair.
        pairs = {}
        for part in track(range(count), "Nesting the folds", show=progress):
            rows = (parts != part) & (parts >= 0)
            tables[part, rows] = _on_scale(explain(parts != part, rows), usual[rows])
    for pair, rows in track(pairs.items(), "Nesting the folds", show=progress and bool(pairs)):
        found = explain(~rows, rows)
        for held, other in (pair, pair[::-1]):
            tables[held, parts == other] = _on_scale(found[parts[rows] == other], usual[parts == other])
    return tables


def _on_scale(values: Array, usual: Array) -> Array:
    """``values`` with the mean and spread that the same people's ``usual`` relevance has. No label enters."""
    both = np.array([values, usual])
    return harmonised(values, np.zeros(len(values), int), both.mean(axis=1), both.std(axis=1), like=[1])
