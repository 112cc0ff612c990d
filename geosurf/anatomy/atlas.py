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


@cache
def desikan_killiany(order: int) -> Atlas:
    """The 68 Desikan-Killiany regions on both hemispheres, carried from fsaverage5 to any order."""
    with files("geosurf.anatomy").joinpath("files/desikan_killiany.npz").open("rb") as file, np.load(file) as stored:
        labels, names = stored["labels"].astype(np.int64), tuple(stored["names"].tolist())
    for finer in range(6, order + 1):
        ends = labels[:, icosphere(finer).parents]
        # A midpoint beside the medial wall is wall, so that wall values never count as cortex.
        labels = np.hstack([labels, np.where((ends < 0).any(axis=2), -1, ends[..., 0])])
    labels = labels[:, : vertex_count(order)].flatten()
    labels.flags.writeable = False
    return Atlas(labels, names)
