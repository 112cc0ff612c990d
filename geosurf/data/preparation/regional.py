"""A cohort without maps: which regional measures are its inputs, and which scans have them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.regional import fill_from_other_side
from geosurf.errors import InputError, some
from geosurf.mesh.atlas import Atlas
from geosurf.tables.regions import MORPHOLOGY, NAMING_HINT, UNRELIABLE, kind_of, region_of

MAX_MEASURES = 10_000
_MOST_LEFT_OUT = 0.1
"""The share of scans that may be lost to gaps before a measure is given up instead."""
_OUTLIER = 8
"""In robust SD."""
_OTHER_UNITS = 25
"""Times the median."""


@dataclass(frozen=True)
class Inputs:
    """By row: who is ``left_out`` for lack of values, who has ``faults``, and who is among the ``outliers``."""

    surface: RegionSurface
    left_out: dict[int, str]
    faults: dict[int, str]
    outliers: dict[int, str]
    notes: list[str]


def choose_inputs(regions: pd.DataFrame, kinds: Sequence[str] | None, atlas: Atlas | None) -> Inputs:
    """The measures of ``kinds`` that nearly everyone has. ``atlas`` says where on fsaverage5 the regions are drawn."""
    measures = _candidates(regions, kinds)
    values = fill_from_other_side(regions, measures)
    gaps = values.isna().to_numpy()
    measured = gaps.mean(axis=1) <= max(0.5, gaps.mean(axis=1).min())
    kept = np.ones(len(measures), dtype=bool)
    while (counts := (gaps[measured] & kept)).any(axis=1).mean() > _MOST_LEFT_OUT:
        kept[counts.sum(axis=0) >= 0.9 * counts.sum(axis=0).max()] = False
    if not kept.any():
        raise InputError(f"No regional measure has a value for nearly everyone: see {some(measures)}.")
    notes = [f"{(~kept).sum():,} measures are no inputs, as many lack them: {some(values.columns[~kept])}."]
    notes, values = notes * bool((~kept).any()), values.loc[:, kept]
    complete = values.notna().all(axis=1).to_numpy()
    left_out = {
        row: f"has no {some(values.columns[values.iloc[row].isna()]) if measured[row] else 'regional measures'}."
        for row in np.flatnonzero(~complete).tolist()
    }
    if (borrowed := regions.loc[complete, values.columns].isna().to_numpy()).any():
        notes.append(
            f"{borrowed.sum():,} missing values in {borrowed.any(axis=1).sum():,} scans are taken from the other "
            "hemisphere for models. Statistics leave them missing."
        )
    surface = RegionSurface(list(values))
    if atlas is not None:
        surface = RegionSurface(list(values), surface.places_in(atlas))
        if not surface.is_drawn.any():
            raise InputError(f"The atlas has {some(atlas.names)}, but the tables have {some(surface.regions)}.")
    return Inputs(surface, left_out, *_unusual(values[complete]), notes)


def _candidates(regions: pd.DataFrame, kinds: Sequence[str] | None) -> list[str]:
    """In one order, whichever the table has."""
    names = [name for name in regions if regions[name].notna().any()]
    present = sorted(set(map(kind_of, names)))
    if not names:
        raise InputError(
            "Nothing says where the maps are (--map, --subjects-dir or --bids), and the tables have no regional "
            f"measures to use in their place. {NAMING_HINT}"
        )
    if absent := [kind for kind in kinds or () if kind not in present]:
        raise InputError(f"The tables have no {absent[0]!r} measures. Their kinds are: {', '.join(present)}.")
    chosen = kinds or [kind for kind in present if kind in MORPHOLOGY] or present
    names = [name for name in names if kind_of(name) in chosen]
    # OASIS's share of the head that is brain comes with its demographics, and would be an input that nobody chose.
    names = [name for name in names if not UNRELIABLE.fullmatch(name) and name != "volume:brain"] or names
    if len(names) > MAX_MEASURES:
        raise InputError(f"The tables have {len(names):,} regional measures, and the limit is {MAX_MEASURES:,}.")
    return sorted(names, key=lambda name: (kind_of(name) != "thickness", kind_of(name), region_of(name)))


def _unusual(values: pd.DataFrame) -> tuple[dict[int, str], dict[int, str]]:
    """Sizes that can only be codes or other units, and those that are merely far out. Ratios suit skewed volumes."""
    sizes = values[[name for name in values if kind_of(name) in MORPHOLOGY]]
    logs = np.log(sizes)
    distance = (logs - logs.median()).abs()
    spread = (1.4826 * distance.median()).clip(lower=0.03)
    faults, outliers = {}, {}
    for row, column in zip(*np.nonzero((distance > _OUTLIER * spread).to_numpy()), strict=True):
        name = sizes.columns[column]
        said = f"{name} is {sizes.iloc[row, column]:,.7g}, where about {sizes[name].median():,.4g} is usual."
        if sizes.iloc[row, column] > _OTHER_UNITS * sizes[name].median():
            faults[int(sizes.index[row])] = f"{said} Give it in the same units, or leave it empty."
        else:
            outliers[int(sizes.index[row])] = said
    return faults, outliers
