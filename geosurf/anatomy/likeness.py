"""The check against the template: is this map in fsaverage's vertex order, and of the side it is given for?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.orders import change_order, cortex_mask, order_of_map
from geosurf.anatomy.templates import template
from geosurf.anatomy.wall import is_walled
from geosurf.errors import InputError
from geosurf.mesh.icosphere import icosphere, vertex_count

KINDS = ("thickness", "curv", "sulc")
_ALIKE = 0.15
"""Real maps correlate with their own side's template at 0.3 to 0.9, and maps in another order at 0 ± 0.04."""
_REGISTERED = {"thickness": 0.25, "curv": 0.25, "sulc": 0.3}
"""A sphere that is turned by 20° leaves a map's broad trends in place, but takes its detail's correlation below these.
Registered maps have about 0.5, 0.8 and 0.9."""
_SMOOTH = 0.2
SWITCH_OFF = "If the file is right, switch this check off with --no-template-check (template_check=False)."
UNREGISTERED = (
    "Its sphere is not registered to fsaverage, or is not in the map's vertex order. Give the registered sphere, such "
    f"as lh.sphere.reg and not lh.sphere. {SWITCH_OFF}"
)


@dataclass(frozen=True)
class _Pattern:
    """A map's cortex values as a unit vector with mean 0, ``whole`` and without its broad trends (``detail``)."""

    whole: NDArray[np.float32]
    detail: NDArray[np.float32]

    def correlations(self, other: "_Pattern") -> tuple[float, float]:
        return float(self.whole @ other.whole), float(self.detail @ other.detail)


def check_likeness(values: NDArray[np.float32], side: int, kind: str, *, resampled: bool = False) -> float:
    """One hemisphere's correlation with the template of its ``kind``, or NaN where there is too little to compare.

    Atrophy changes a map's broad trends but not its detail, and noise does the reverse, so either likeness will do. So
    will a smooth map with the wall in the right place. A map that was ``resampled`` through a sphere needs the detail,
    or else the very wall.
    """
    values = values[: vertex_count(5)]
    order = order_of_map(values)
    filled = np.isfinite(values) & (values != 0) & cortex_mask(order)[side]
    if order < 3 or filled.mean() < 0.5 or not np.ptp(values[filled]):
        return np.nan
    centred = np.where(filled, values - values[filled].mean(), np.float32(0))
    given = _pattern(centred, side)
    own, other = (given.correlations(_template_pattern(kind, order, source, side)) for source in (side, 1 - side))
    # HCP's files have the opposite sign for curvature and depth, which is a convention and not a fault.
    size: Callable[[float], float] = float if kind == "thickness" else abs
    likeness, walled = max(own, key=size), is_walled(values, side)
    mirrored = size(sum(other) / 2) - size(sum(own) / 2) > (0.2 if walled else 0.1)
    is_swapped = (mirrored and size(max(other, key=size)) > _ALIKE) or (is_walled(values, 1 - side) and not walled)
    if resampled and max(size(own[1]), size(other[1])) < _REGISTERED[kind] and not wall_fits(values, side):
        raise InputError(
            f"does not line up with the template after resampling: its detail correlates with fsaverage's {kind} at "
            f"{own[1]:.2f}. {UNREGISTERED}"
        )
    if is_swapped:
        name = ("left", "right")
        raise InputError(
            f"has left and right swapped: it is given as the {name[side]} hemisphere, but looks like the "
            f"{name[1 - side]} (correlation with the template {other[0]:.2f}, against {own[0]:.2f}). {SWITCH_OFF}"
        )
    if size(likeness) < _ALIKE:
        neighbours = float(centred @ (icosphere(order).adjacency @ centred) / (6 * centred @ centred))
        if neighbours < _SMOOTH or not walled:
            raise InputError(
                f"is not in fsaverage's vertex order, or is not {kind}: it correlates with the template at "
                f"{likeness:.2f}, and neighbouring vertices at {neighbours:.2f}. For a map from CIVET, dHCP or fs_LR, "
                f"give its mesh with --surface, or its sphere registered to fsaverage with --sphere. "
                f"{SWITCH_OFF}"
            )
        return np.nan
    return likeness


def wall_fits(values: NDArray[np.float32], side: int) -> bool:
    """Whether the empty vertices of one hemisphere's map are the template's medial wall, give or take its border."""
    values = values[: vertex_count(5)]
    order = order_of_map(values)
    empty, wall = ~(np.abs(values) > 0), ~cortex_mask(order)[side]
    return bool(2 * (empty & wall).sum() > 0.8 * (empty.sum() + wall.sum()))


def _pattern(values: NDArray[np.float32], side: int) -> _Pattern:
    order = 4 if len(values) >= vertex_count(4) else 3
    fine = change_order(values, side, order)
    broad = change_order(change_order(fine, side, order - 2), side, order)
    mask = cortex_mask(order)[side]
    whole, detail = (part - part.mean() for part in (fine[mask], (fine - broad)[mask]))
    return _Pattern(whole / (np.linalg.norm(whole) or 1), detail / (np.linalg.norm(detail) or 1))


@cache
def _template_pattern(kind: str, order: int, source: int, side: int) -> _Pattern:
    """The template of hemisphere ``source``, as it would look if it were given as ``side``."""
    values, mask = template(kind, order).reshape(2, -1)[source], cortex_mask(order)[source]
    return _pattern(np.where(mask, values - values[mask].mean(), np.float32(0)), side)
