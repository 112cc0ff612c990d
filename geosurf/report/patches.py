"""One patch of cortex: its name, where it lies, and a close-up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.hierarchy import readable
from geosurf.report.raster import VIEWS
from geosurf.report.style import VERMILION
from geosurf.report.surface import on_cortex, paint

CLOSE_UP_PIXELS = 110


def patch_name(surface: Cortex, vertices: NDArray[np.int64]) -> str:
    """The region that holds most of a patch, whose ``vertices`` may be padded with −1."""
    labels = surface.atlas.labels[vertices[vertices >= 0]]
    return (
        readable(surface.atlas.names[np.bincount(labels[labels >= 0]).argmax()]) if labels.max() >= 0 else "medial wall"
    )


def draw_place(axes: Axes, surface: Cortex, vertices: NDArray[np.int64]) -> None:
    """The patch in colour, in whichever of the four views shows most of it."""
    inside = np.zeros(surface.n_vertices, np.float32)
    inside[vertices[vertices >= 0]] = 1
    scale = ScalarMappable(Normalize(0, 1), ListedColormap(["#eeeeee", VERMILION]))
    views = np.split(paint(on_cortex(inside), scale), len(VIEWS), axis=1)
    axes.imshow(max(views, key=lambda view: np.count_nonzero(view[..., 0] != view[..., 2])))
    axes.set_axis_off()


def draw_close_up(
    axes: Axes, surface: Cortex, vertices: NDArray[np.int64], values: NDArray[np.float32], scale: ScalarMappable
) -> None:
    """The ``values`` [M] of a patch as seen from outside the sphere, each filling the cell around its vertex."""
    own, sphere = vertices[vertices >= 0], surface.part.vertices
    points = surface.vertices[own]
    centre = points.mean(axis=0) / np.linalg.norm(points.mean(axis=0))
    # A little off the pole, so that a patch on it has a right and an up too.
    right = np.cross([0.01, 0.02, 1], centre)
    plane = np.stack([right, np.cross(centre, right)]) / np.linalg.norm(right)
    flat = (points / (points @ centre)[:, None]) @ plane.T
    reach = np.ptp(flat, axis=0).max() / 2 + 0.8 * 2.0**-surface.order
    steps = np.linspace(-reach, reach, CLOSE_UP_PIXELS)
    grid = np.stack(np.meshgrid(steps, -steps), axis=-1) + (flat.min(axis=0) + flat.max(axis=0)) / 2
    rays = centre + grid @ plane
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    near = np.flatnonzero(sphere @ centre > (rays @ centre).min() - 2.0**-surface.order)
    shown = np.full(len(sphere), np.nan)
    shown[own % len(sphere)] = np.where(surface.mask[own], values[vertices >= 0], np.nan)
    image = shown[near[cKDTree(sphere[near]).query(rays)[1]]]
    axes.imshow(scale.to_rgba(image, bytes=True), interpolation="nearest")
    axes.contour(np.isfinite(image), [0.5], colors="#9aa3ad", linewidths=0.5)
    axes.set_axis_off()
