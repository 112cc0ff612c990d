"""The rows for a mean or a picture: few enough to be quick, and of enough people to be shared."""

import numpy as np
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.privacy import FEWEST_PEOPLE

MOST_SCANS = 100


def evenly_spaced(rows: NDArray[np.int64], most: int = MOST_SCANS) -> NDArray[np.int64]:
    """At most this many of ``rows``, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def hides_each_person(cohort: Cohort, rows: NDArray[np.int64] | slice = slice(None)) -> bool:
    """Whether a mean of these rows covers enough people to be shared."""
    return len(cohort) >= FEWEST_PEOPLE and len(set(cohort.identity().persons[rows])) >= FEWEST_PEOPLE
