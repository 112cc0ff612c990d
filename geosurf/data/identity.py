"""Recognising a person whose id another table, or a scan's folder, spells differently."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.io.ids import match_key, persons_behind


def find_people(ids: Iterable[Any], known: Iterable[Any]) -> NDArray[np.int64]:
    """[ids] each one's position in ``known``, or −1. Without an exact match, sub-A1_ses-2 is the person a1."""
    wanted, listed = (pd.Series(list(each), dtype=object).map(str) for each in (ids, known))
    exact = _positions(wanted, listed)
    if (exact >= 0).all() or listed.empty:
        return exact
    return np.where(exact >= 0, exact, _positions(*(persons_behind(each).map(match_key) for each in (wanted, listed))))


def _positions(wanted: pd.Series, listed: pd.Series) -> NDArray[np.int64]:
    position = dict(zip(listed, range(len(listed)), strict=True))
    return np.array([position.get(each, -1) for each in wanted], dtype=np.int64)
