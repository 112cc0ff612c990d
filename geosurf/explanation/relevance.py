"""Relevance at each vertex and in each region: the values of an explanation, which its files are written from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.regions import region_sums
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh


@dataclass(frozen=True, eq=False, repr=False)
class RelevanceMaps:
    """The values of an :class:`~geosurf.Explanation`."""

    maps: NDArray[np.float32]
    """[subjects, vertices] positive where a vertex speaks for the target; 0 on the medial wall."""
    output: NDArray[np.float32]
    """[subjects] what is explained: the target's logit or probability, as the head gives it, or the predicted value."""
    target: Any
    """The class that the maps speak for, or the name of the predicted quantity."""
    method: str
    surface: Mesh
    channels: NDArray[np.float32] | None = None
    """[subjects, vertices, channels] which sum to ``maps``, where the method tells channels apart."""
    orientation: int = -1
    """The sign that makes negative abnormal: −1 for a disease; 1 for the control class, and for regression."""
    features: tuple[str, ...] = ()
    """The names of the channels."""
    keys: pd.DataFrame | None = None
    """Each scan's person and, where there is one, visit."""
    simulated: bool = False
    atlas: Atlas | None = None
    """The cohort's own regions, which replace Desikan-Killiany's as the default."""

    def __len__(self) -> int:
        return len(self.maps)

    def __repr__(self) -> str:
        return f"Explanation({self.title}, {len(self):,} scans on {self.surface})"

    def __getitem__(self, rows: Any) -> Self:
        picked = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self,
            maps=self.maps[picked],
            output=self.output[picked],
            channels=None if self.channels is None else self.channels[picked],
            keys=None if self.keys is None else self.keys.iloc[picked].reset_index(drop=True),
        )

    @property
    def title(self) -> str:
        return f"{self.method} for {self.target}{' (simulated)' if self.simulated else ''}"

    @property
    def remainder(self) -> NDArray[np.float64]:
        """[subjects] the part of the output that belongs to no vertex: that of biases, positions or the baseline."""
        return self.output - self.maps.sum(axis=1, dtype=np.float64)

    @property
    def oriented(self) -> NDArray[np.float32]:
        """[subjects, vertices] the maps with the analysis's sign: negative is abnormal."""
        return self.maps * np.float32(self.orientation)

    def regions(self, atlas: Atlas | None = None, *, parents: bool = True) -> pd.DataFrame:
        """Relevance density, a region's signed sum per mm², in columns ``relevance:region`` with the sign of the maps.

        ``parents`` adds the lobes, hemispheres and other concepts above the regions that the hierarchy knows.
        """
        sums = region_sums(self.maps, self.surface, atlas or self.atlas)
        return (sums.with_parents() if parents else sums).density("relevance")

    def relevance(self, atlas: Atlas | None = None) -> pd.DataFrame:
        """The table for ``geosurf.analysis``: density in the atlas's own regions, and negative is abnormal."""
        return self.orientation * self.regions(atlas, parents=False)
