"""Where a disease is known to be, to score explanations against."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, Cortex
from geosurf.anatomy.orders import change_order, order_of
from geosurf.errors import InputError
from geosurf.io import read_map
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike


def read_pattern(source: NDArray[Any] | PathLike, surface: Mesh) -> NDArray[np.float64]:
    """[V] from 0 to 1: an array, a file, or a file for each ``{hemi}``, which may lie on a finer fsaverage."""
    name = "The pattern"
    if isinstance(source, str | os.PathLike):
        name, paths = f"{name} {source}", dict.fromkeys(str(source).replace("{hemi}", side) for side in HEMISPHERES)
        source = np.concatenate([read_map(path) for path in paths])
    values = np.nan_to_num(np.asarray(source, dtype=float))
    if isinstance(surface, Cortex) and values.ndim == 1 and (order_of(len(values) / 2) or 0) > surface.order:
        halves = enumerate(values.reshape(2, -1))
        values = np.concatenate([change_order(half, side, surface.order) for side, half in halves]).astype(float)
    if values.shape != (surface.n_vertices,):
        raise InputError(
            f"{name} has shape {list(values.shape)}, but {surface} has {surface.n_vertices:,} vertices. Give one "
            "file for all of them, or a path with {hemi} in place of lh and rh."
        )
    if values.min() < 0 or not np.ptp(values[surface.mask]):
        raise InputError(f"{name} must be 0 where the disease does nothing, and positive where it acts.")
    return values * surface.mask / values[surface.mask].max()
