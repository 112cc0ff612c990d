"""One scale for the regional relevance of models that were trained apart."""

import numpy as np
from numpy.typing import NDArray

MAX_REGIONAL_GAIN = 4


def harmonised(
    values: NDArray[np.float64],
    folds: NDArray[np.int64],
    means: NDArray[np.float64],
    spreads: NDArray[np.float64],
    like: slice | list[int] = slice(None),
) -> NDArray[np.float64]:
    """``values`` [scans, regions], each from the model ``folds`` [scans], with the average model's mean and spread.

    ``means`` and ``spreads`` [models, regions] describe each model's relevance in its own training controls. Nobody
    whom a model explains is among those, so held-out people and new ones are treated exactly alike. The average is of
    the models ``like``.

    A model is first scaled as a whole, then region by region. The second gain is capped, so that a region which one
    model all but ignores does not have its rounding errors raised to the size of the others' signal.
    """
    overall = np.sqrt(np.mean(spreads**2, axis=1, keepdims=True))
    gain = _ratio(overall[like].mean(), overall)
    scaled = gain * spreads
    regional = np.minimum(_ratio(np.sqrt(np.mean(scaled[like] ** 2, axis=0)), scaled), MAX_REGIONAL_GAIN)
    return (values - means[folds]) * (gain * regional)[folds] + np.mean((gain * means)[like], axis=0)


def _ratio(wanted: NDArray[np.float64], spread: NDArray[np.float64]) -> NDArray[np.float64]:
    """What has no spread is left at its size."""
    return np.divide(wanted, spread, out=np.ones_like(spread), where=spread > 0)
