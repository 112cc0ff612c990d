"""One patch of a surface: its name, where it lies, and a close-up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from numpy.typing import NDArray

from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.regions import atlas_for
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.report.canvas import canvas_of
from geosurf.report.maps import are_patches
from geosurf.report.raster import rasterise
from geosurf.report.style import VERMILION
from geosurf.report.views import has_hemispheres, view_along

CLOSE_UP_PIXELS, PLACE_PIXELS = 160, 300


def patch_name(surface: Mesh, vertices: NDArray[np.int64], atlas: Atlas | None = None) -> str:
    """The region that holds most of a patch, whose ``vertices`` may be padded with −1."""
    atlas = atlas_for(surface, atlas)
    labels = atlas.labels[vertices[vertices >= 0]]
    if labels.max() < 0:
        return "medial wall" if has_hemispheres(surface) else "no region"
    return readable(atlas.names[np.bincount(labels[labels >= 0]).argmax()])


def numbered_patches(surface: Mesh, atlas: Atlas | None) -> Atlas | None:
    """The regions to outline, if they are patches: their numbers mean nothing until a reader sees where they lie."""
    atlas = atlas_for(surface, atlas)
    return atlas if are_patches(atlas) else None


def draw_place(axes: Axes, surface: Mesh, vertices: NDArray[np.int64]) -> None:
    """The patch in colour, in whichever of the usual views shows most of it."""
    inside, canvas = np.zeros(surface.n_vertices, np.float32), canvas_of(surface)
    inside[vertices[vertices >= 0]] = 1
    values = canvas.values(inside)
    best = max(canvas.rasters(canvas.views(), PLACE_PIXELS), key=lambda view: np.sum(view.interpolate @ values > 0.5))
    axes.imshow(canvas.paint(best, values, ScalarMappable(Normalize(0, 1), ListedColormap(["#eeeeee", VERMILION]))))
    axes.set_axis_off()


def draw_close_up(
    axes: Axes, surface: Mesh, vertices: NDArray[np.int64], values: NDArray[np.float32], scale: ScalarMappable
) -> None:
    """The ``values`` [M] of a patch as seen from straight above it, each filling the cell around its vertex."""
    own, shown = vertices[vertices >= 0], np.full(surface.n_vertices, np.nan)
    shown[own] = np.where(surface.mask[own], values[vertices >= 0], np.nan)
    around = surface.faces[np.isin(surface.faces, own, kind="table").any(axis=1)]
    used, corners = np.unique(around, return_inverse=True)
    points = (surface.vertices if isinstance(surface, Cortex) else canvas_of(surface).points)[used]
    faces = corners.reshape(-1, 3).astype(np.int32)
    a, b, c = points[faces.T]
    normals = np.cross(b - a, c - a)
    # A little off the axes, so that any patch has a direction and an up, be it closed or at a pole.
    eye = normals.sum(axis=0) + 1e-3 * np.abs(normals).mean() * np.array([1, 2, 3])
    screen = points @ view_along(eye, np.array([0.01, 0.02, 1])).axes.T * [1, -1, 1]
    screen = (screen - (screen.min(axis=0) + screen.max(axis=0)) / 2) / np.ptp(screen[:, :2], axis=0).max() + 0.5
    raster = rasterise((screen * CLOSE_UP_PIXELS).astype(np.float32), faces, (CLOSE_UP_PIXELS,) * 2, closed=False)
    image = np.full(raster.shape, np.nan)
    image.flat[raster.pixels] = shown[used][raster.nearest]
    axes.imshow(scale.to_rgba(image, bytes=True), interpolation="nearest")
    axes.contour(np.isfinite(image), [0.5], colors="#9aa3ad", linewidths=0.5)
    axes.set_axis_off()
