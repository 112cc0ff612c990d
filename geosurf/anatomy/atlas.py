"""The bundled atlas of the cortex."""

from functools import cache
from importlib.resources import files

import numpy as np

from geosurf.mesh.atlas import Atlas


@cache
def desikan_killiany(order: int) -> Atlas:
    """The 68 Desikan-Killiany regions on both hemispheres, carried from fsaverage5 to any order."""
    with files("geosurf.anatomy").joinpath("files/desikan_killiany.npz").open("rb") as file, np.load(file) as stored:
        return Atlas(stored["labels"].astype(np.int64).ravel(), tuple(stored["names"].tolist())).at_order(order)
