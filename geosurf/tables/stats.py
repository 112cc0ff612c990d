"""Everyone's .stats files as one table."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.templates import desikan_killiany
from geosurf.errors import InputError
from geosurf.io.files import names_in
from geosurf.io.stats import parse_stats
from geosurf.progress import track

_SEGMENTATIONS = ("aseg.stats", "aseg+DKT.stats", "aseg+DKT.VINN.stats")
_PARCELLATIONS = {
    "dk": ("aparc.stats",),
    "dkt": ("aparc.DKTatlas.stats", "aparc.DKTatlas40.stats", "aparc.DKTatlas.mapped.stats"),
}


@dataclass(frozen=True)
class GatheredStats:
    """``regions`` and ``etiv`` row for row, the ``problems`` by row, and the ``parcellation`` used for everyone.

    The ``incomplete`` rows lack a file that others have.
    """

    regions: pd.DataFrame
    etiv: list[float]
    problems: dict[int, str]
    parcellation: str | None
    incomplete: list[int]


def gather_stats(folders: Sequence[Path | None], parcellation: str | None, *, progress: bool) -> GatheredStats:
    """The two parcellations draw some regions differently, so a cohort has one: by default the one most scans have."""
    listings = [
        [name for name in names_in(folder) if name.startswith(("aseg", "lh.aparc", "rh.aparc"))] if folder else []
        for folder in folders
    ]
    counts = {
        key: sum(bool(_first(names, "lh.", endings)) for names in listings) for key, endings in _PARCELLATIONS.items()
    }
    if parcellation and not counts[parcellation]:
        raise InputError(
            f"No scan has lh.{_PARCELLATIONS[parcellation][0]}, which --parcellation {parcellation} needs."
        )
    chosen = parcellation or (max(counts, key=counts.__getitem__) if any(counts.values()) else None)
    rows, sizes, problems, found = [], [], {}, []
    for row in track(range(len(folders)), "Reading regional measures", show=progress and any(listings)):
        names = [_first(listings[row], "", _SEGMENTATIONS)]
        names += [_first(listings[row], f"{side}.", _PARCELLATIONS[chosen]) for side in HEMISPHERES if chosen]
        found.append(sum(name is not None for name in names))
        measures: dict[str, float] = {}
        size = np.nan
        for name in filter(None, names):
            try:
                stats = parse_stats(Path(str(folders[row]), name))
            except InputError as error:
                problems[row] = str(error)
                continue
            size = stats.etiv if np.isnan(size) else size
            # FastSurfer's segmentation counts cortical voxels too, which must not stand in for surface-based volumes.
            skipped = desikan_killiany(5).names if chosen and name in _SEGMENTATIONS[1:] else ()
            for kind, values in stats.columns.items():
                measures |= {
                    sys.intern(f"{kind}:{region}"): value
                    for region, value in zip(stats.regions, values, strict=True)
                    if region not in skipped
                }
        rows.append(measures)
        sizes.append(size)
    most = max(found, default=0)
    return GatheredStats(
        pd.DataFrame(rows), sizes, problems, chosen, [row for row, count in enumerate(found) if count < most]
    )


def _first(names: Sequence[str], prefix: str, endings: Sequence[str]) -> str | None:
    return next((prefix + ending for ending in endings if prefix + ending in names), None)
