"""Arrays as a source of maps, treated as files are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import HEMISPHERES, Cortex, cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.orders import order_of
from geosurf.anatomy.wall import clear_wall
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh


def read_array(
    X: ArrayLike, groups: ArrayLike | None, surface: Mesh | None, features: Sequence[str] | None, smoothing_check: bool
) -> dict[str, Any]:
    """The arguments of the :class:`Cohort` that :meth:`Cohort.from_array` makes."""
    maps, surface = _checked_maps(X, surface)
    names = [f"feature_{channel}" for channel in range(maps.shape[2])] if features is None else list(features)
    if len(names) != maps.shape[2] or len(set(names)) < len(names):
        raise InputError(f"The array has {maps.shape[2]} channels, each of which needs its own name; got {names}.")
    people = np.arange(len(maps)) if groups is None else np.asarray(groups)
    if people.shape != (len(maps),) or pd.isna(people).any():
        raise InputError(f"groups must name a person for each of the {len(maps):,} rows, with no gaps.")
    _clean(maps, surface, names)
    table = pd.DataFrame({"id": people.astype(str).astype(object)})
    provenance = _provenance(maps, surface, names) | ({} if smoothing_check else {"smoothing_check": False})
    return {"table": table, "maps": maps, "features": names, "surface": surface, "id": "id", "provenance": provenance}


def _checked_maps(X: ArrayLike, surface: Mesh | None) -> tuple[NDArray[np.float32], Mesh]:
    """A float32 copy [S, V, C] of ``X``, and the surface that it lies on."""
    try:
        maps = np.array(X, dtype=np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"Maps must be a Cohort or an array of numbers ({error}).") from None
    if maps.ndim not in (2, 3) or not maps.size:
        raise InputError(f"Maps have shape [subjects, vertices] or [subjects, vertices, channels]; got {maps.shape}.")
    if not isinstance(surface, Mesh | None):
        raise InputError(
            f"surface must be a geosurf.Mesh; got a {type(surface).__name__}. Convert it with Mesh.from_trimesh, "
            "from_pyg or from_nilearn, or make it as Mesh(vertices, faces)."
        )
    count = maps.shape[1]
    if surface is None:
        order = order_of(count / 2)
        if order is None:
            raise InputError(
                f"The array of shape {maps.shape} has {count:,} vertices. Both hemispheres, left before right, have "
                "20,484 on fsaverage5, 81,924 on fsaverage6 and 327,684 on fsaverage. For another mesh, pass surface=."
            )
        if order < 5:
            raise InputError(
                f"{count // 2:,} vertices a side may be in FreeSurfer's fsaverage{order} order or in the nested order "
                f"of fsaverage5's first vertices. If they are nested, pass surface=Cortex({order})."
            )
        surface = cortex(order)
    if count != surface.n_vertices:
        raise InputError(f"The array has {count:,} vertices, but {surface} has {surface.n_vertices:,}.")
    return maps.reshape(len(maps), count, -1), surface


def _clean(maps: NDArray[np.float32], surface: Mesh, features: Sequence[str]) -> None:
    """Clear the medial wall of a cortex in place, and refuse missing values elsewhere."""
    problems = []
    if isinstance(surface, Cortex):
        sides = maps.reshape(len(maps), 2, -1, len(features))
        never_zero = [feature_kind(name) == "thickness" for name in features]
        for row, side, channel in np.ndindex(len(maps), 2, len(features)):
            try:
                clear_wall(sides[row, side, :, channel], side, never_zero=never_zero[channel])
            except InputError as error:
                problems.append(f"Row {row}: {HEMISPHERES[side]} {features[channel]} {error}")
    else:
        maps[:, ~surface.mask] = 0
        problems = [
            f"Row {row} has NaN or infinite values." for row in range(len(maps)) if not np.isfinite(maps[row]).all()
        ]
    if problems:
        raise InputError.listing(problems)


def _provenance(maps: NDArray[np.float32], surface: Mesh, features: Sequence[str]) -> dict[str, Any]:
    """The provenance of an array: little more than the scale of its sulcal depth."""
    spreads = {
        name: float(np.median([row[surface.mask, channel].std() for row in maps]))
        for channel, name in enumerate(features)
        if feature_kind(name) == "sulc"
    }
    return {"route": "array", "features": {name: {"spread": float(f"{sd:.2g}")} for name, sd in spreads.items() if sd}}
