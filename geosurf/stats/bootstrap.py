"""Intervals and paired tests, from drawing people again with replacement."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Weights = NDArray[np.float64]
"""[draws, scans] how often each scan counts in each draw."""

DRAWS = 1000
_BLOCK_CELLS = 200_000


def resamples(people: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Iterator[Weights]:
    """Blocks of weights: first the sample itself, then ``draws`` resamples. A person's scans are drawn together."""
    person, random = np.unique(people, return_inverse=True)[1], np.random.default_rng(seed)
    count, block = person.max() + 1, max(1, _BLOCK_CELLS // len(person))
    yield np.ones((1, len(person)))
    for start in range(0, draws, block):
        drawn = random.integers(count, size=(min(block, draws - start), count))
        yield np.array([np.bincount(each, minlength=count) for each in drawn], dtype=float)[:, person]


def bootstrap(
    score: Callable[[Weights], Mapping[Any, NDArray[np.float64]]], people: ArrayLike, draws: int = DRAWS, seed: int = 0
) -> pd.DataFrame:
    """Scores of a sample and of its resamples.

    Parameters
    ----------
    score
        From weights [draws, scans] to each score's values [draws].
    people
        [scans] the person or family of each scan.
    draws, seed
        The number of resamples. The same people and seed give the same ones, so two results can be subtracted.

    Returns
    -------
    DataFrame
        A column per score. The first row is the sample's own, and each other row a resample's.

    Examples
    --------
    >>> errors = np.array([1.0, 2.0, 3.0, 6.0])
    >>> found = bootstrap(lambda weights: {"mae": weights @ errors / weights.sum(axis=1)}, ["a", "a", "b", "c"])
    >>> float(intervals(found).value["mae"])
    3.0
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        blocks = [pd.DataFrame(score(weights)) for weights in resamples(people, draws, seed)]
    return pd.concat(blocks, ignore_index=True)


def intervals(found: pd.DataFrame) -> pd.DataFrame:
    """A row per score of :func:`bootstrap`: its ``value``, and the ``lower`` and ``upper`` end of a 95% interval."""
    lower, upper = found[1:].quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame({"value": found.iloc[0], "lower": lower, "upper": upper})


def paired_test(found: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """A row per score: the ``difference`` of ``found`` less ``other``, its 95% interval, and a two-sided ``p``.

    Both come from :func:`bootstrap` with the same people and seed.
    """
    gaps = found - other
    drawn = gaps[1:]
    tail = np.minimum((drawn <= 0).sum(), (drawn >= 0).sum())
    p = (2 * (tail + 1) / (drawn.count() + 1)).clip(upper=1).where(gaps.iloc[0].notna())
    return intervals(gaps).rename(columns={"value": "difference"}).assign(p=p)
