"""The one dealer of folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError


def assign_folds(
    strata: pd.DataFrame, groups: ArrayLike, folds: int | Sequence[float], seed: int | None = 0, *, shuffle: bool = True
) -> NDArray[np.int64]:
    """Deal rows into folds, so that each group stays whole and each stratum is split in proportion.

    Parameters
    ----------
    strata
        A row for each row to deal, and a column for each thing to balance, the most important first. A last column
        of floats, such as age, is balanced by rank. The others are categories.
    groups
        [rows] the person or family of each.
    folds
        Their number, or each one's share of the groups.
    seed
        The same seed gives the same folds.
    shuffle
        False draws nothing: the groups are sorted by their strata, and dealt out in turn into equal folds.

    Returns
    -------
    [rows] the fold of each, from 0.

    Examples
    --------
    >>> strata = pd.DataFrame({"diagnosis": ["CN", "CN", "CN", "AD", "AD"]})
    >>> folds = assign_folds(strata, ["ann", "ann", "bo", "cy", "di"], 2)
    >>> bool(folds[0] == folds[1] != folds[2] and folds[3] != folds[4])
    True
    """
    shares = np.full(folds, 1 / folds) if isinstance(folds, int | np.integer) else np.asarray(folds, dtype=float)
    random, group = np.random.default_rng(seed), np.unique(groups, return_inverse=True)[1]
    traits = [column for _, column in strata.reset_index(drop=True).groupby(group).last().items()]
    count = group.max(initial=-1) + 1
    if count < np.count_nonzero(shares):
        joined = " Relatives, and scans with the same maps, count as one." * (count < len(group))
        raise InputError(f"{count} people can't be split into {np.count_nonzero(shares)} parts.{joined}")
    if not shuffle:
        return (np.lexsort(traits[::-1]).argsort() % len(shares))[group]
    ranks = traits.pop().rank(pct=True).fillna(0.5).to_numpy() if traits[-1].dtype.kind == "f" else 0.5
    # Blurring the ranks lets seeds differ, while neighbours in the line are still alike.
    keys = [ranks + random.normal(scale=0.05, size=count)]
    for column in reversed(traits):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        keys.append(random.permutation(codes.max() + 1)[codes])
    part = np.empty(count, dtype=np.int64)
    owed = np.where(shares > 0, random.uniform(0, shares.min(where=shares > 0, initial=1), len(shares)), -np.inf)
    for each in np.lexsort(keys):
        owed += shares
        part[each] = owed.argmax()
        owed[part[each]] -= 1
    # A small class can miss a small part, which could then not be scored.
    for members in pd.Series(part).groupby(keys[-1] if traits else np.zeros(count)).indices.values():
        for empty in np.setdiff1d(np.flatnonzero(shares), part[members]):
            counts = np.bincount(part[members])
            if counts.max() > 2 or (not np.any(part == empty) and counts.max() > 1):
                part[random.choice(members[part[members] == counts.argmax()])] = empty
    return part[group]
