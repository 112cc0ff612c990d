"""One scan, from its files to clean values at the cohort's order."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.likeness import KINDS, check_likeness
from geosurf.anatomy.orders import change_order, cortex_mask, order_of
from geosurf.anatomy.wall import clear_wall
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import ScanFiles, Source
from geosurf.errors import InputError
from geosurf.io.meshes import read_surface
from geosurf.io.surfaces import read_label
from geosurf.mesh.icosphere import icosphere, vertex_count
from geosurf.mesh.resampling import Resampler
from geosurf.mesh.smoothing import Smoother

MEASURES = ("mean", "spread", "roughness", "likeness to the template")
_TEMPLATE_NAMES = {5: "fsaverage5", 6: "fsaverage6", 7: "fsaverage"}


@dataclass(frozen=True)
class Recipe:
    """Each feature is cleaned and smoothed at its source order, and then brought to ``order``."""

    features: tuple[str, ...]
    source_orders: tuple[int, ...]
    added_fwhm: tuple[float, ...]
    order: int
    own_spheres: bool
    nested: bool
    template_check: bool


@dataclass(frozen=True)
class Loaded:
    """``values`` [2, V, C] and ``measures`` [C, 2, MEASURES], which mean nothing if there are ``problems``."""

    values: NDArray[np.float32]
    measures: NDArray[np.float64]
    problems: list[str]


class Loader:
    """Reads, resamples, checks, fills along the wall, smooths, and changes the order."""

    def __init__(self, recipe: Recipe, reader: MapReader | None = None) -> None:
        self.recipe, self.reader = recipe, reader or MapReader()
        self._kinds = [feature_kind(name) for name in recipe.features]
        self._groups: dict[tuple[int, float], list[int]] = defaultdict(list)
        for channel, key in enumerate(zip(recipe.source_orders, recipe.added_fwhm, strict=True)):
            self._groups[key].append(channel)
        # A sphere serves all of a scan's features, and everyone's if they share it.
        self._resampler, self._label = lru_cache(maxsize=2)(_resampler), lru_cache(maxsize=2)(read_label)
        self._smoother = cache(lambda order, fwhm: Smoother(cortex(order), fwhm))

    def __call__(self, scan: ScanFiles) -> Loaded:
        recipe, problems = self.recipe, []
        values = np.empty((2, vertex_count(recipe.order), len(recipe.features)), np.float32)
        measures = np.full((len(recipe.features), 2, len(MEASURES)), np.nan)
        for (order, fwhm), channels in self._groups.items():
            maps = np.empty((len(channels), 2, vertex_count(order)), np.float32)
            for index, side in np.ndindex(len(channels), 2):
                channel = channels[index]
                source = scan.sources[channel][side]
                try:
                    stored = self.reader.read(source, side, recipe.features[channel])
                    stored = self._resampled(stored, scan, channel, side) if scan.spheres else stored
                    self._check_count(len(stored), source, order)
                    maps[index, side] = stored
                    measures[channel, side, -1] = self._clean(maps[index, side], source, side, channel)
                except InputError as error:
                    problems.append(str(error))
            if problems:
                continue
            if fwhm:
                maps = self._smoother(order, fwhm)(maps.reshape(len(channels), -1)).reshape(maps.shape)
            for index, side in np.ndindex(len(channels), 2):
                measures[channels[index], side, :-1] = _measure(maps[index, side], side, min(order, 5))
                values[side, :, channels[index]] = change_order(maps[index, side], side, recipe.order)
        return Loaded(values, measures, list(dict.fromkeys(problems)))

    def _resampled(self, values: NDArray[Any], scan: ScanFiles, channel: int, side: int) -> NDArray[Any]:
        assert scan.spheres
        resampler = self._resampler(scan.spheres[side], self.recipe.source_orders[channel])
        if len(values) != (count := resampler.source.n_vertices):
            raise InputError(
                f"{scan.sources[channel][side].path} has {len(values):,} values, but {scan.spheres[side]} has "
                f"{count:,} vertices. They are not of the same hemisphere of the same reconstruction."
            )
        values, kind = values.astype(np.float32), self._kinds[channel]
        # Zeros in about the share of vertices that a medial wall takes are that wall.
        mask = values != 0 if kind == "thickness" or 0.02 < (values == 0).mean() < 0.25 else np.ones(count, bool)
        if scan.cortex:
            mask &= self._label(scan.cortex[side], count)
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
        expected = f"{_TEMPLATE_NAMES.get(order, f'order {order}')} has {vertex_count(order):,}"
        if found is not None and found < 5 and not self.recipe.nested:
            raise InputError(
                f"{start}, in no stated vertex order: FreeSurfer's fsaverage{found} differs from the first vertices "
                f"of fsaverage5. If it is the latter, say --vertex-order nested; or give its --sphere. ({expected}.)"
            )
        if found is not None:
            raise InputError(f"{start}, but the other files are on one mesh, and {expected}. A cohort can't mix them.")
        if count in (32_492, 59_292):
            raise InputError(
                f"{start}, but {expected}. It looks like fs_LR: give its sphere registered to fsaverage with --sphere."
            )
        advice = " It looks like a native-space map: use --subjects-dir, which resamples it through its sphere.reg."
        raise InputError(f"{start}, but {expected}.{advice if count > 50_000 else ''}")

    def _clean(self, values: NDArray[np.float32], source: Source, side: int, channel: int) -> float:
        kind, likeness = self._kinds[channel], np.nan
        try:
            if kind in KINDS and self.recipe.template_check:
                likeness = check_likeness(values, side, kind, own_sphere=self.recipe.own_spheres)
            clear_wall(values, side, never_zero=kind == "thickness")
            if kind and not values.any():
                raise InputError("is 0 on the whole cortex.")
        except InputError as error:
            raise InputError(f"{source.path}{f' ({HEMISPHERES[side]})' if source.both else ''} {error}") from None
        return likeness


def _resampler(sphere: Path, order: int) -> Resampler:
    mesh = read_surface(sphere)
    try:
        return Resampler(mesh, icosphere(order))
    except InputError as error:
        raise InputError(f"{sphere}: {error}") from None


def _measure(values: NDArray[np.float32], side: int, order: int) -> tuple[float, ...]:
    """A map's mean, standard deviation, and root mean square difference between neighbours on fsaverage5."""
    start, end = (values.take(vertices) for vertices in _sample_edges(order, side))
    mean = start.mean()
    return float(mean), *(float(np.linalg.norm(gap) / np.sqrt(len(gap))) for gap in (start - mean, start - end))


@cache
def _sample_edges(order: int, side: int) -> NDArray[np.int64]:
    edges = icosphere(order).edges
    edges = edges[cortex_mask(order)[side][edges].all(axis=1)]
    return np.array(edges[:: max(1, len(edges) // 5000)].T, order="C")
