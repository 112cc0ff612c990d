"""Enough rows for a mean or a picture, so that a report's time does not grow with the cohort."""

import numpy as np
from numpy.typing import NDArray

MOST_SCANS = 100


def evenly_spaced(rows: NDArray[np.int64], most: int = MOST_SCANS) -> NDArray[np.int64]:
    """At most this many of ``rows``, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]
