"""Named regions on a surface."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from geosurf.mesh.icosphere import icosphere, vertex_count


@dataclass(frozen=True, eq=False)
class Atlas:
    """``labels`` [V] index into ``names``, such as ``lh_entorhinal``; −1 is no region."""

    labels: NDArray[np.int64]
    names: tuple[str, ...]

    def at_order(self, order: int) -> "Atlas":
        """An atlas of the cortex on another icosphere order."""
        labels = self.labels.reshape(2, -1)
        for finer in range(1, order + 1):
            if vertex_count(finer) > labels.shape[1]:
                ends = labels[:, icosphere(finer).parents]
                # A midpoint beside the medial wall is wall, so that wall values never count as cortex.
                labels = np.hstack([labels, np.where((ends < 0).any(axis=2), -1, ends[..., 0])])
        flat = labels[:, : vertex_count(order)].flatten()
        flat.flags.writeable = False
        return Atlas(flat, self.names)


@cache
def desikan_killiany(order: int) -> Atlas:
    """The 68 Desikan-Killiany regions on both hemispheres, carried from fsaverage5 to any order."""
    with files("geosurf.anatomy").joinpath("files/desikan_killiany.npz").open("rb") as file, np.load(file) as stored:
        return Atlas(stored["labels"].astype(np.int64).ravel(), tuple(stored["names"].tolist())).at_order(order)
