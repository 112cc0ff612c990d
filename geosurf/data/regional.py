"""A table of regional measures as the maps of a :class:`RegionSurface`."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.errors import InputError, some
from geosurf.tables.regions import MORPHOLOGY

_OTHER_UNITS = 8
"""Just below the 10 between millimetres and centimetres, and beyond what disease does even to a ventricle."""
_OTHER_SIDE = {"l": "r", "r": "l"}


def fill_from_other_side(regions: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """The ``measures``, with a gap taken from the person's other hemisphere: nobody else's values enter a row."""
    mirrored = [re.sub(r":([lr])h_", lambda side: f":{_OTHER_SIDE[side[1]]}h_", name) for name in measures]
    own, other = (regions.reindex(columns=names).to_numpy(float) for names in (measures, mirrored))
    return pd.DataFrame(np.where(np.isnan(own), other, own), regions.index, measures)


def as_maps(regions: pd.DataFrame, surface: RegionSurface, labels: Sequence[str]) -> NDArray[np.float32]:
    """[scans, regions, kinds] the surface's measures. ``labels`` are what a message calls the rows."""
    if absent := [name for name in surface.measures if name not in regions]:
        raise InputError(
            f"The cohort lacks {len(absent):,} of the {len(surface.measures):,} regional measures that were fitted: "
            f"{some(absent)}. Join the table that has them with --table, or fit again on those that both have."
        )
    values = fill_from_other_side(regions, surface.measures)
    if (gaps := values.isna()).any(axis=None):
        rows = np.flatnonzero(gaps.any(axis=1)).tolist()
        lacking = [f"{labels[row]}: has no {some(values.columns[gaps.iloc[row]])}." for row in rows]
        raise InputError(f"{InputError.listing(lacking)}\nFill those in, or leave these scans out with --where.")
    maps = np.zeros((len(regions), surface.n_vertices, len(surface.kinds)), np.float32)
    maps[:, surface.cells[0], surface.cells[1]] = values.to_numpy()
    return maps


def check_units(
    maps: NDArray[np.float32], usual: NDArray[np.float32], surface: RegionSurface, ids: Sequence[str]
) -> None:
    """Raise if someone's sizes of one kind are many times larger or smaller than the ``usual`` [regions, kinds]."""
    for channel, kind in enumerate(surface.kinds):
        own = surface.cells[0][surface.cells[1] == channel]
        if kind in MORPHOLOGY and (usual[own, channel] > 0).all():
            factors = np.median(maps[:, own, channel] / usual[own, channel], axis=1)
            if (wrong := np.abs(np.log(factors)) > np.log(_OTHER_UNITS)).any():
                raise InputError(
                    f"The {kind} of {some(np.asarray(ids)[wrong])} is {factors[wrong][0]:.3g} times that of the people "
                    "whom the model was trained on. Give it in the same units."
                )
