"""A surface as it is drawn: its shape, its views at one scale, and a map painted on them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from matplotlib.cm import ScalarMappable
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.templates import template
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.report.raster import Raster, rasterise
from geosurf.report.views import View, ViewName, choose_views

TEMPLATE_ORDER = 5
NO_VALUE, BARE = (172, 172, 172), (228, 228, 228)
_MARGIN = 1.07


class Canvas:
    """``mesh`` is the surface itself or, for a coarse cortex and for regions, fsaverage5. It is drawn at ``points``."""

    def __init__(self, surface: Mesh) -> None:
        self.surface = self.mesh = surface
        self.shade: NDArray[np.floating] | float = 1.0
        if isinstance(surface, Cortex | RegionSurface):
            own = surface.order if isinstance(surface, Cortex) else 0
            order = max(own, TEMPLATE_ORDER)
            self.mesh = surface if order == own else cortex(order)
            self.shade = 0.965 - 0.035 * np.tanh(4 * template("sulc", order))
            self.points = side_by_side(template("inflated", order), self.mesh)
        else:
            self.points = side_by_side(surface.geometry("inflated").vertices, surface)

    def views(self, names: ViewName | Sequence[ViewName] | None = None) -> list[View]:
        return choose_views(self.mesh, self.points, names)

    def extent(self, views: Sequence[View]) -> NDArray[np.float32]:
        """The width and height, in the mesh's units, of a picture that holds any one of the views."""
        sizes = [np.ptp(view.axes[:2] @ self.points[self.vertices_in(view)].T, axis=1) for view in views]
        return _MARGIN * np.maximum(np.max(sizes, axis=0), 0.1 * np.max(sizes) or 1)

    def rasters(self, views: Sequence[View], width: int) -> list[Raster]:
        """The views at one scale, each ``width`` pixels wide."""
        across, down = self.extent(views).tolist()
        shape = (max(1, round(width * down / across)), width)
        return [_raster(self, view, width / across, shape) for view in views]

    def values(self, values: ArrayLike) -> NDArray[np.float32]:
        """A map of the surface on ``mesh``, with NaN outside the mask and wherever it is not finite."""
        if isinstance(self.surface, RegionSurface):
            return np.append(values, np.nan).astype(np.float32)[self.surface.places]
        known = _with_weights(np.where(self.surface.mask, np.asarray(values, dtype=np.float32), np.nan))
        if self.mesh is not self.surface and isinstance(self.surface, Cortex):
            sphere = icosphere(self.surface.order)
            known = np.concatenate([sphere.upsample(side, TEMPLATE_ORDER) for side in np.split(known, 2)])
        return np.where(self.mesh.mask, _weighted(known), np.nan)

    def labels(self, labels: ArrayLike) -> NDArray[np.int64]:
        """Labels of the surface's vertices on ``mesh``, as numbers that are equal where they are."""
        codes = np.unique(np.asarray(labels), return_inverse=True)[1]
        if isinstance(self.surface, RegionSurface):
            return np.append(codes, -1)[self.surface.places]
        return codes if self.mesh is self.surface else Atlas(codes, ()).at_order(TEMPLATE_ORDER).labels

    def paint(
        self,
        raster: Raster,
        values: NDArray[np.float32],
        scale: ScalarMappable,
        threshold: float = 0,
        smooth: bool = True,
    ) -> NDArray[np.uint8]:
        """[rows, columns, 4] a lit view of a map from :meth:`values`, bare where it is below ``threshold`` in size."""
        seen = _weighted(raster.interpolate @ _with_weights(values)) if smooth else values[raster.nearest]
        low, high = scale.get_clim()
        level = ((seen - low) / (high - low)).clip(0, 1) * 255 + 0.5
        index = np.where(np.isnan(seen), 256, np.where(np.abs(seen) < threshold, 257, level)).astype(np.int16)
        table = np.vstack([scale.cmap(np.linspace(0, 1, 256), bytes=True)[:, :3], NO_VALUE, BARE]).astype(np.float32)
        # Without sulci to show it, a shape needs deeper shadows.
        ambient = 0.76 if isinstance(self.mesh, Cortex) else 0.62
        light = raster.interpolate @ ((ambient + (1 - ambient) * raster.facing) * self.shade)
        image = np.full((raster.shape[0] * raster.shape[1], 4), 255, np.uint8)
        image[raster.pixels, :3] = table.take(index, axis=0) * light[:, None]
        image[:, 3], image[raster.pixels, 3] = 0, 255
        return image.reshape(*raster.shape, 4)

    def vertices_in(self, view: View) -> slice:
        return slice(0, len(self.points)) if view.piece is None else self.mesh.pieces[view.piece]


@lru_cache(maxsize=4)
def canvas_of(surface: Mesh) -> Canvas:
    return Canvas(surface)


def side_by_side(points: ArrayLike, mesh: Mesh) -> NDArray[np.float32]:
    """``points`` [V, 3] around the origin, with a left and a right piece moved apart if each was centred on it."""
    moved = np.array(points, dtype=np.float64)
    moved -= (moved.min(axis=0) + moved.max(axis=0)) / 2
    if set(mesh.pieces) == {"lh", "rh"}:
        left, right = moved[mesh.pieces["lh"], 0], moved[mesh.pieces["rh"], 0]
        shift = max(0, left.max() - right.min() + 0.04 * np.ptp(left)) / 2
        left -= shift
        right += shift
    return moved.astype(np.float32)


@lru_cache(maxsize=24)
def _raster(canvas: Canvas, view: View, zoom: float, shape: tuple[int, int]) -> Raster:
    run, faces = canvas.vertices_in(view), canvas.mesh.faces
    screen = (view.axes * np.array([[zoom], [-zoom], [zoom]], np.float32)) @ canvas.points.T
    screen[:2] += (np.array(shape[::-1]) - screen[:2, run].min(axis=1) - screen[:2, run].max(axis=1))[:, None] / 2
    own = faces.compress((faces[:, 0] >= run.start) & (faces[:, 0] < run.stop), axis=0).astype(np.int32)
    return rasterise(screen.T, own, shape, closed=isinstance(canvas.mesh, Cortex))


def _with_weights(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """[V, 2] values and whether they are known, to be interpolated together so that gaps neither grow nor bleed."""
    known = np.isfinite(values)
    return np.stack([np.where(known, values, 0), known], axis=1, dtype=np.float32)


def _weighted(pairs: NDArray[np.float32]) -> NDArray[np.float32]:
    total, weight = pairs.T
    return total / np.where(weight >= 0.5, weight, np.float32(np.nan))
