"""Which file each map of each scan comes from. Every way of finding files ends in a :class:`Plan`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh

STANDARD_FEATURES = ("thickness", "curv", "sulc")


class Source(NamedTuple):
    """A file; the map to ``pick`` of several, by place or name; if it holds ``both`` sides; if it is everyone's."""

    path: Path
    pick: int | str | None = None
    both: bool = False
    stacked: bool = False


class ScanFiles(NamedTuple):
    """Each feature's left and right source; off fsaverage, their registered ``spheres`` and ``cortex`` labels.

    Where one hemisphere alone is wanted, its file stands in both places of a pair.
    """

    sources: Sequence[tuple[Source, Source]]
    spheres: tuple[Path, Path] | None = None
    cortex: tuple[Path, Path] | None = None


@dataclass(frozen=True)
class Plan:
    """``scans`` holds each row's files, or the reason why it has none.

    ``smoothed`` is each feature's smoothing in millimetres as its files come, or None where nothing says.
    """

    route: str
    smoothed: Mapping[str, float | None]
    scans: Sequence[ScanFiles | str]
    stats: Sequence[Path | None] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        return list(self.smoothed)


class Gathered(NamedTuple):
    """What reading a plan's files gave, besides the maps: ``outliers`` by row, and ``regions`` for the rows kept."""

    features: Sequence[str]
    surface: Mesh
    atlas: Atlas | None
    provenance: dict[str, Any]
    outliers: dict[int, str]
    remarks: list[str]
    regions: pd.DataFrame


def stated_fwhm(name: str) -> float | None:
    """The smoothing that a file's name states."""
    stated = re.search(r"fwhm[-_]?(\d+(?:\.\d+)?)", name, re.IGNORECASE)
    return float(stated[1]) if stated else None


def is_qcache(name: str) -> bool:
    """Whether a file is named as ``recon-all -qcache`` names those that it has smoothed."""
    return re.search(r"\.fwhm\d+\.fsaverage[56]?\.mg[hz]$", name) is not None


def usual_features(available: Sequence[set[str]]) -> list[str]:
    """Of thickness, curvature and sulcal depth, those that at least half of the scans with any of them have."""
    scans = [names for names in available if names & set(STANDARD_FEATURES)]
    usual = [name for name in STANDARD_FEATURES if 2 * sum(name in names for names in scans) >= max(len(scans), 1)]
    return usual or ["thickness"]
