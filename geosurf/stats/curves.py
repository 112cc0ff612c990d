"""How age bends: a natural cubic spline in log age, as terms that add to the straight line one after another."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

Array = NDArray[np.float64]

_KNOT_QUANTILES = (0.05, 0.95, 0.5, 0.25, 0.75)
"""The boundary knots, then the inner ones in the order in which they join the curve."""
_PEOPLE_PER_TERM = 20


def learn_curves(ages: Array, limits: Sequence[float]) -> tuple[tuple[float, ...], tuple[tuple[float, ...], ...]]:
    """The ``knots`` and ``curves`` of as many terms as these ages allow, orthonormal to each other and to the line."""
    count = min(len(ages) // _PEOPLE_PER_TERM - 1, len(np.unique(ages)) // 2 - 1, len(_KNOT_QUANTILES) - 1)
    # On a grid, so that a stored knot is nobody's age.
    low, high = _stretched(np.array(limits), limits)
    grid = np.linspace(low, high, 65)
    nearest = np.abs(np.quantile(_stretched(ages, limits), _KNOT_QUANTILES)[:, None] - grid).argmin(axis=1)
    if count < 1 or nearest[0] == nearest[1]:
        return (), ()
    knots = tuple(grid[list(dict.fromkeys(nearest))].tolist())
    basis = _basis(ages, limits, knots)[:, : 2 + count]
    triangle = np.linalg.qr(basis / np.sqrt(len(ages))).R
    size = int(np.cumprod(np.abs(np.diag(triangle)) > 1e-6 * np.linalg.norm(triangle, axis=0)).sum())
    return knots, tuple(map(tuple, linalg.inv(triangle[:size, :size]).T[2:].tolist()))


def curve_terms(
    ages: Array, limits: Sequence[float], knots: Sequence[float], curves: Sequence[Sequence[float]]
) -> Array:
    """[rows, curves]. They stay as they are at the ``limits``, so that only the straight line is extrapolated."""
    return _basis(ages.clip(limits[0], limits[1]), limits, knots)[:, : len(curves[0])] @ np.array(curves).T


def supported_curves(straight: Array, curves: Array, values: Array, weights: Array, persons: NDArray[np.int64]) -> int:
    """How many of the ``curves`` [rows, K] the ``values`` [rows, features] support, beside the ``straight`` terms.

    It is the fewest whose leave-one-out error is within a standard error of the best, and more if a single feature,
    as the ventricles among volumes, bends beyond doubt.
    """
    root = np.sqrt(weights)[:, None]
    basis = linalg.orth(np.hstack([root, straight * root]), rcond=1e-8)
    residuals = values * root - basis @ (basis.T @ (values * root))
    squares = np.square(residuals).sum(axis=0)
    varying = squares > 1e-12 * np.square(values * root).sum(axis=0)
    if not varying.any():
        return 0
    residuals = residuals[:, varying] / np.sqrt(squares[varying])
    errors, beyond_doubt = [_left_out_error(residuals, basis, persons)], 0
    for count, curve in enumerate((curves * root).T, start=1):
        added = curve - basis @ (basis.T @ curve)
        if np.linalg.norm(added) < 1e-6 * np.linalg.norm(curve):
            break
        added /= np.linalg.norm(added)
        effects, basis = added @ residuals, np.column_stack([basis, added])
        residuals = residuals - np.outer(added, effects)
        errors.append(_left_out_error(residuals, basis, persons))
        freedom = max(len(errors[0]) - basis.shape[1], 1)
        t = np.abs(effects) / np.sqrt(np.square(residuals).sum(axis=0).clip(1e-30) / freedom)
        beyond_doubt = count if special.stdtr(freedom, -t.max()) < 1e-4 / len(t) else beyond_doubt
    excess = np.array(errors) - min(errors, key=np.sum)
    enough = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(excess.shape[1])
    return max(int(enough.argmax()), beyond_doubt)


def _left_out_error(residuals: Array, basis: Array, persons: NDArray[np.int64]) -> Array:
    """[people] the squared error of a fit without that person."""
    leverage = np.bincount(persons, np.square(basis).sum(axis=1))
    return np.bincount(persons, np.square(residuals).mean(axis=1)) / np.square(1 - leverage.clip(max=0.9))


def _stretched(ages: Array, limits: Sequence[float]) -> Array:
    """Log age, since the young change fastest. Ages that were centred, and so go below 0, are counted from there."""
    return np.log1p(ages - min(limits[0], 0))


def _basis(ages: Array, limits: Sequence[float], knots: Sequence[float]) -> Array:
    """1, age, log age, and a term for each inner knot (Hastie et al., Elements of Statistical Learning, eq. 5.4)."""
    x, (first, last, *inner) = _stretched(ages, limits), knots

    def truncated(knot: float) -> Array:
        return ((x - knot).clip(0) ** 3 - (x - last).clip(0) ** 3) / (last - knot)

    return np.column_stack([np.ones_like(x), ages, x, *(truncated(knot) - truncated(first) for knot in inner)])
