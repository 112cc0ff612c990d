"""One scan, from its files to clean values at the cohort's order."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.likeness import KINDS, check_likeness
from geosurf.anatomy.orders import change_order, cortex_mask, order_of
from geosurf.anatomy.wall import clear_wall
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.plan import Plan, ScanFiles, Source
from geosurf.errors import InputError
from geosurf.io.maps import MapFile, open_maps
from geosurf.io.surfaces import read_surface
from geosurf.mesh.icosphere import MAX_ORDER, icosphere, vertex_count
from geosurf.mesh.resampling import Resampler
from geosurf.mesh.smoothing import Smoother

MEASURES = ("mean", "spread", "roughness", "likeness to the template")
DEFAULT_ORDER = 6
_TEMPLATE_NAMES = {5: "fsaverage5", 6: "fsaverage6", 7: "fsaverage"}
_SAMPLE = 7


@dataclass(frozen=True)
class Loaded:
    """``values`` [2, V, C] and ``measures`` [C, 2, MEASURES], which mean nothing if there are ``problems``."""

    values: NDArray[np.float32]
    measures: NDArray[np.float64]
    problems: list[str]


class Loader:
    """Reads, resamples, checks, fills along the wall, smooths, and changes the order. Threads can share one."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self.features, self._options = plan.features, options
        self._kinds = [feature_kind(name) for name in self.features]
        self._stacks: dict[Path, MapFile] | None = {} if plan.route == "stack" else None
        self._resampler = lru_cache(maxsize=2)(_resampler)
        scans = [scan for scan in plan.scans if isinstance(scan, ScanFiles)]
        self._own_spheres = plan.route == "native" or len({scan.spheres for scan in scans}) > 1
        self.source_orders = [self._source_order(scans, channel) for channel in range(len(self.features))]
        self.order = min(max(self.source_orders), DEFAULT_ORDER) if options.order is None else int(options.order)
        self.added_fwhm = [_added_fwhm(name, plan.smoothed[name], options.fwhm_of(name)) for name in self.features]
        self._groups: dict[tuple[int, float], list[int]] = defaultdict(list)
        for channel, key in enumerate(zip(self.source_orders, self.added_fwhm, strict=True)):
            self._groups[key].append(channel)
        self._smoothers = {(order, fwhm): Smoother(cortex(order), fwhm) for order, fwhm in self._groups if fwhm}

    def __call__(self, scan: ScanFiles) -> Loaded:
        values = np.empty((2, vertex_count(self.order), len(self.features)), np.float32)
        measures, problems = np.full((len(self.features), 2, len(MEASURES)), np.nan), []
        # A person's own sphere serves all their features and nobody else.
        resampler = cache(_resampler) if self._own_spheres else self._resampler
        read = cache(self._open)
        for (order, fwhm), channels in self._groups.items():
            maps = np.empty((len(channels), 2, vertex_count(order)), np.float32)
            for index, side in np.ndindex(len(channels), 2):
                channel = channels[index]
                source = scan.sources[channel][side]
                try:
                    stored = _picked(read(source.path), source, side, self.features[channel])
                    if scan.spheres:
                        stored = self._resampled(
                            stored, source, scan.spheres[side], resampler(scan.spheres[side], order), channel
                        )
                    self._check_count(len(stored), source, order)
                    maps[index, side] = stored
                    measures[channel, side, -1] = self._clean(maps[index, side], source, side, channel)
                except InputError as error:
                    problems.append(str(error))
            if problems:
                continue
            if fwhm:
                maps = self._smoothers[order, fwhm](maps.reshape(len(channels), -1)).reshape(maps.shape)
            for index, side in np.ndindex(len(channels), 2):
                measures[channels[index], side, :-1] = _measure(maps[index, side], side, min(order, 5))
                values[side, :, channels[index]] = change_order(maps[index, side], side, self.order)
        return Loaded(values, measures, list(dict.fromkeys(problems)))

    def _open(self, path: Path) -> MapFile:
        opened = (self._stacks or {}).get(path) or open_maps(path)
        # A memory map is opened anew for each scan, so that the pages already read are let go.
        if self._stacks is not None and len(opened.values) > 2 and not isinstance(opened.values, np.memmap):
            self._stacks[path] = opened
        return opened

    def _source_order(self, scans: list[ScanFiles], channel: int) -> int:
        """The order at which a feature is cleaned and smoothed: that of most files, or one as fine as their sphere."""
        if self._own_spheres:
            return MAX_ORDER
        counts = list(islice(filter(None, (self._count(scan, channel) for scan in scans)), _SAMPLE))
        if counts and scans[0].spheres:
            return next((order for order in (5, 6) if vertex_count(order) >= max(counts)), MAX_ORDER)
        lowest = 0 if self._options.vertex_order else 5
        orders = Counter(order for count in counts if (order := order_of(count)) is not None and order >= lowest)
        return orders.most_common(1)[0][0] if orders else 5

    def _count(self, scan: ScanFiles, channel: int) -> int | None:
        source = scan.sources[channel][0]
        try:
            return len(_picked(self._open(source.path), source, 0, self.features[channel]))
        except InputError:
            return None  # reported with all the others when that scan is loaded

    def _resampled(
        self, values: NDArray[Any], source: Source, sphere: Path, resampler: Resampler, channel: int
    ) -> NDArray[Any]:
        if len(values) != resampler.source.n_vertices:
            raise InputError(
                f"{source.path} has {len(values):,} values, but {sphere} has {resampler.source.n_vertices:,} "
                "vertices. They are not of the same hemisphere of the same reconstruction."
            )
        values, kind = values.astype(np.float32), self._kinds[channel]
        zero = values == 0
        zero_is_wall = kind == "thickness" or 0.02 < zero.mean() < 0.25
        fill = np.nan if np.isnan(values).any() else 0
        if kind != "area":
            return resampler(values, ~zero if zero_is_wall else None, fill=fill)
        # An amount per vertex depends on the vertex's size, so it is its density that is carried over.
        before, after = resampler.source.vertex_areas, resampler.target.vertex_areas
        density = values * before.sum() / before.clip(1e-3 * before.mean())
        return resampler(density, ~zero if zero_is_wall else None, fill=fill) * after / after.sum()

    def _check_count(self, count: int, source: Source, order: int) -> None:
        if count == vertex_count(order):
            return
        found = order_of(count)
        start = f"{source.path} has {count:,} values{' a side' if source.both else ''}"
        expected = f"{_TEMPLATE_NAMES.get(order, f'order {order}')} has {vertex_count(order):,}"
        if found is not None and found < 5 and not self._options.vertex_order:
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
            if kind in KINDS and self._options.template_check:
                likeness = check_likeness(values, side, kind, own_sphere=self._own_spheres)
            clear_wall(values, side, never_zero=kind == "thickness")
        except InputError as error:
            raise InputError(f"{source.path}{f' ({HEMISPHERES[side]})' if source.both else ''} {error}") from None
        return likeness


def _resampler(sphere: Path, order: int) -> Resampler:
    mesh = read_surface(sphere)
    try:
        return Resampler(mesh, icosphere(order))
    except InputError as error:
        raise InputError(f"{sphere}: {error}") from None


def _added_fwhm(feature: str, present: float | None, wanted: float | None) -> float:
    """Gaussians add in squares."""
    if wanted is None or present is None:
        return float(wanted or 0)
    if present > wanted:
        raise InputError(
            f"The {feature} maps are already smoothed by {present:g} mm, which is more than {wanted:g} mm."
        )
    return float(np.sqrt(wanted**2 - present**2))


def _picked(file: MapFile, source: Source, side: int, feature: str) -> NDArray[Any]:
    """One hemisphere's values of the map that is meant."""
    place = 0 if source.pick is None and len(file.values) == 1 else source.pick
    if not isinstance(place, int):
        wanted, names = (place or feature).casefold(), [name.casefold() for name in file.names]
        fitting = [index for index, name in enumerate(names) if (name == wanted if wanted in names else wanted in name)]
        place = fitting[0] if len(fitting) == 1 else -1
    if not 0 <= place < len(file.values):
        named = f" ({', '.join(file.names[:8])})" if any(file.names) else ""
        raise InputError(
            f"{source.path} holds {len(file.values):,} maps{named}, and it is not clear which is {feature}. "
            "End the path with #NAME or #NUMBER, counted from 1."
        )
    values = file.values[place]
    if not source.both and file.hemisphere not in (None, HEMISPHERES[side]):
        cause = (
            "holds both hemispheres"
            if file.hemisphere == "both"
            else f"says it is {file.hemisphere}: left and right are swapped"
        )
        raise InputError(f"{source.path} is given as {HEMISPHERES[side]}, but {cause}.")
    if (
        source.both
        and file.hemisphere != "both"
        and (file.hemisphere or len(values) % 2 or order_of(len(values)) is not None)
    ):
        raise InputError(f"{source.path} holds one hemisphere. Put {{hemi}} into the path where it says lh or rh.")
    return values.reshape(2, -1)[side] if source.both else values


def _measure(values: NDArray[np.float32], side: int, order: int) -> tuple[float, float, float]:
    """A map's mean, standard deviation, and root mean square difference between neighbours on fsaverage5."""
    start, end = (values.take(vertices) for vertices in _sample_edges(order, side))
    mean = start.mean()
    return float(mean), *(float(np.linalg.norm(gap) / np.sqrt(len(gap))) for gap in (start - mean, start - end))


@cache
def _sample_edges(order: int, side: int) -> NDArray[np.int64]:
    edges = icosphere(order).edges
    edges = edges[cortex_mask(order)[side][edges].all(axis=1)]
    return np.array(edges[:: max(1, len(edges) // 5000)].T, order="C")
