"""One scan, from its files to clean values on fsaverage."""

from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import FSAVERAGE_NAMES, HEMISPHERES, cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.likeness import KINDS, UNREGISTERED, check_likeness
from geosurf.anatomy.orders import change_order, cortex_mask, order_of
from geosurf.anatomy.wall import clear_wall, is_walled
from geosurf.data.preparation.measures import MEASURES, Loaded, measure, sample_edges
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import ScanFiles, Source
from geosurf.data.preparation.recipe import Recipe
from geosurf.data.preparation.smoothing import Smoothing
from geosurf.data.preparation.template_loading import TemplateLoader
from geosurf.errors import InputError
from geosurf.io.atlases import read_mask
from geosurf.io.meshes import read_surface
from geosurf.mesh.icosphere import icosphere, vertex_count
from geosurf.mesh.resampling import Resampler

_NO_WALL = (
    " It seems to leave out the medial wall: say which vertices it has with --mask, such as '{hemi}.cortex.label'."
)


def loader_for(recipe: Recipe, reader: MapReader | None = None) -> "Loader | TemplateLoader":
    return (TemplateLoader if recipe.template else Loader)(recipe, reader or MapReader(recipe.layout))


class Loader:
    """Reads, resamples, checks, fills along the wall, smooths, and changes the order."""

    def __init__(self, recipe: Recipe, reader: MapReader) -> None:
        self.recipe, self.reader = recipe, reader
        self._kinds = [feature_kind(name) for name in recipe.features]
        self._groups: dict[tuple[int, Smoothing], list[int]] = defaultdict(list)
        for channel, key in enumerate(zip(recipe.source_orders, recipe.smoothings, strict=True)):
            self._groups[key].append(channel)
        # A sphere serves all of a scan's features, and everyone's if they share it.
        self._resampler, self._label = lru_cache(maxsize=2)(_resampler), lru_cache(maxsize=2)(read_mask)
        self._smoothers = cache(lambda order, smoothing: smoothing.steps(cortex(order)))

    def __call__(self, scan: ScanFiles) -> Loaded:
        recipe, sides, problems = self.recipe, self.recipe.layout.sides, []
        values = np.empty((len(sides), vertex_count(recipe.order), len(recipe.features)), np.float32)
        measures = np.full((len(recipe.features), len(sides), len(MEASURES)), np.nan)
        for (order, smoothing), channels in self._groups.items():
            maps = np.zeros((len(channels), 2, vertex_count(order)), np.float32)
            for index, place in np.ndindex(len(channels), len(sides)):
                channel, side = channels[index], sides[place]
                source = scan.sources[channel][side]
                try:
                    stored = self.reader.read(source, side, recipe.features[channel])
                    stored = self._resampled(stored, scan, channel, side) if scan.spheres else stored
                    self._check_count(len(stored), source, order)
                    maps[index, side] = stored
                    measures[channel, place, -1] = self._clean(maps[index, side], scan, side, channel)
                except InputError as error:
                    problems.append(str(error))
            if problems:
                continue
            for smoother in self._smoothers(order, smoothing):
                maps = smoother(maps.reshape(len(channels), -1)).reshape(maps.shape)
            for index, place in np.ndindex(len(channels), len(sides)):
                side = sides[place]
                measures[channels[index], place, :-1] = measure(maps[index, side], _edges(min(order, 5), side))
                values[place, :, channels[index]] = change_order(maps[index, side], side, recipe.order)
        return Loaded(values, measures, list(dict.fromkeys(problems)))

    def _resampled(self, values: NDArray[Any], scan: ScanFiles, channel: int, side: int) -> NDArray[Any]:
        assert scan.spheres
        resampler = self._resampler(scan.spheres[side], self.recipe.source_orders[channel])
        if len(values) != (count := resampler.source.n_vertices):
            raise InputError(
                f"{scan.sources[channel][side].path} has {len(values):,} values, but {scan.spheres[side]} has "
                f"{count:,} vertices. They are not of the same hemisphere of the same reconstruction."
                + (_NO_WALL if 0.85 < len(values) / count < 0.97 else "")
            )
        values, kind = values.astype(np.float32), self._kinds[channel]
        # Zeros in about the share of vertices that a medial wall takes are that wall.
        mask = values != 0 if kind == "thickness" or 0.02 < (values == 0).mean() < 0.25 else np.ones(count, bool)
        if scan.cortex:
            mask &= self._label(scan.cortex[side], "", count)
        fill = np.nan if np.isnan(values).any() else 0
        if kind != "area":
            return resampler(values, mask, fill=fill)
        # An amount per vertex depends on the vertex's size, so it is its density that is carried over.
        before, after = resampler.source.vertex_areas, resampler.target.vertex_areas
        density = values * before.sum() / before.clip(1e-3 * before.mean())
        return resampler(density, mask, fill=fill) * after / after.sum()

    def _check_count(self, count: int, source: Source, order: int) -> None:
        if count == vertex_count(order):
            return
        found = order_of(count)
        start = f"{source.path} has {count:,} values{' a side' if source.both else ''}"
        expected = f"{FSAVERAGE_NAMES.get(order, f'order {order}')} has {vertex_count(order):,}"
        if found is not None and found < 5 and not self.recipe.nested:
            raise InputError(
                f"{start}, in no stated vertex order: FreeSurfer's fsaverage{found} differs from the first vertices "
                f"of fsaverage5. If it is the latter, say --vertex-order nested; or give its --sphere. ({expected}.)"
            )
        if found is not None:
            raise InputError(f"{start}, but the other files are on one mesh, and {expected}. A cohort can't mix them.")
        if count in (32_492, 59_292, 29_696, 29_716, 29_706):
            raise InputError(
                f"{start}, but {expected}. It looks like fs_LR: give its mesh with --surface, or its sphere registered "
                f"to fsaverage with --sphere.{_NO_WALL if count < 32_492 else ''}"
            )
        native = " It looks like a native-space map: use --subjects-dir, which resamples it through its sphere.reg."
        advice = native if count > 50_000 else " For maps on another template, give its mesh with --surface."
        if any(0.89 < count / vertex_count(each) < 0.94 for each in FSAVERAGE_NAMES):
            advice = _NO_WALL + (native.replace("It looks like", "If it is") if count > 50_000 else "")
        raise InputError(f"{start}, but {expected}.{advice}")

    def _clean(self, values: NDArray[np.float32], scan: ScanFiles, side: int, channel: int) -> float:
        kind, likeness, source = self._kinds[channel], np.nan, scan.sources[channel][side]
        try:
            if self.recipe.template_check and kind in KINDS:
                likeness = check_likeness(values, side, kind, resampled=bool(scan.spheres))
            elif self.recipe.template_check and scan.spheres and _has_wall_elsewhere(values, side):
                raise InputError(f"has its medial wall in another place than the template. {UNREGISTERED}")
            clear_wall(values, side, never_zero=kind == "thickness")
            if kind and not values.any():
                raise InputError("is 0 on the whole cortex.")
        except InputError as error:
            raise InputError(f"{source.path}{f' ({HEMISPHERES[side]})' if source.both else ''} {error}") from None
        return likeness


def _has_wall_elsewhere(values: NDArray[np.float32], side: int) -> bool:
    """Whether a map is empty on about as many vertices as a wall has, but not on the wall."""
    return bool(0.04 < (~(np.abs(values) > 0)).mean() < 0.15) and not is_walled(values, side)


def _resampler(sphere: Path, order: int) -> Resampler:
    mesh = read_surface(sphere)
    try:
        return Resampler(mesh, icosphere(order))
    except InputError as error:
        raise InputError(f"{sphere}: {error}") from None


@cache
def _edges(order: int, side: int) -> NDArray[np.int64]:
    return sample_edges(icosphere(order).edges, cortex_mask(order)[side])
