"""One scan, from its files to clean values on the user's own template."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.likeness import SWITCH_OFF
from geosurf.anatomy.wall import MAX_BORDER, MAX_HOLE, MAX_STRAY, filling_fronts
from geosurf.data.preparation.measures import MEASURES, Loaded, measure, sample_edges
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.recipe import Recipe
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh

_IN_ORDER = 0.4
"""Neighbouring vertices correlate at 0.8 to 0.99 on a map's own mesh, and at up to 0.25 on another of its size."""


class TemplateLoader:
    """Reads, checks the vertex order, fills along the mask's edge, and smooths."""

    def __init__(self, recipe: Recipe, reader: MapReader) -> None:
        assert recipe.template is not None
        self.recipe, self.reader = recipe, reader
        # Copies, so that what they compute does not travel with the recipe to other processes.
        names = [None] if recipe.layout.whole else recipe.template.pieces
        self._sides = [_Side(recipe.template.piece(name) if name else recipe.template.replace()) for name in names]
        self._smoothers = cache(lambda place, smoothing: smoothing.steps(self._sides[place].mesh))

    def __call__(self, scan: ScanFiles) -> Loaded:
        recipe, problems = self.recipe, []
        values = [np.empty((side.mesh.n_vertices, len(recipe.features)), np.float32) for side in self._sides]
        measures = np.full((len(recipe.features), len(values), len(MEASURES)), np.nan)
        for channel, place in np.ndindex(len(recipe.features), len(values)):
            try:
                found = self._read(scan, channel, place)
            except InputError as error:
                problems.append(str(error))
                continue
            for smoother in self._smoothers(place, recipe.smoothings[channel]):
                found = smoother(found)
            values[place][:, channel] = found
            measures[channel, place, :-1] = measure(found, self._sides[place].edges)
        return Loaded(np.concatenate(values), measures, list(dict.fromkeys(problems)))

    def _read(self, scan: ScanFiles, channel: int, place: int) -> NDArray[np.float32]:
        layout, feature, template = self.recipe.layout, self.recipe.features[channel], self._sides[place]
        source = scan.sources[channel][side := layout.sides[place]]
        values = np.array(self.reader.read(source, side, feature), np.float32)
        try:
            if len(values) != (count := template.mesh.n_vertices):
                lacks_wall = 0.8 < len(values) / count < 1
                advice = "If it leaves out the medial wall, give --mask." if lacks_wall else "Give the maps' own mesh."
                raise InputError(f"has {len(values):,} values, but the template has {count:,} vertices. {advice}")
            if self.recipe.template_check:
                template.check_order(values)
            template.fill(values, never_zero=feature_kind(feature) == "thickness")
        except InputError as error:
            which = f" ({HEMISPHERES[side]})" if source.both and not layout.whole else ""
            raise InputError(f"{source.path}{which} {error}") from None
        return values


class _Side:
    """One hemisphere of the template, or all of a template that has none."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.edges = mesh, sample_edges(mesh.edges, mesh.mask)

    def check_order(self, values: NDArray[np.float32]) -> None:
        ends = values[self.edges].astype(float)
        ends = ends[:, np.isfinite(ends).all(axis=0)]
        if not ends.size:
            return
        # A few spikes, as curvature has, would hide how alike the other neighbours are.
        ends = ends.clip(*np.quantile(ends, [0.02, 0.98]))
        if np.ptp(ends, axis=1).all() and (alike := np.corrcoef(ends)[0, 1]) < _IN_ORDER:
            raise InputError(
                f"is not in the template's vertex order: neighbouring vertices correlate at {alike:.2f}, and in a map "
                f"on its own mesh at 0.8 or more. Give --surface the mesh that it was made on. {SWITCH_OFF}"
            )

    def fill(self, values: NDArray[np.float32], *, never_zero: bool) -> None:
        """In place, set masked vertices to 0, and fill gaps along the edge of the data from their neighbours."""
        from scipy.sparse.csgraph import connected_components

        mask, adjacency = self.mesh.mask, self.mesh.adjacency
        values[~mask] = 0
        empty = np.flatnonzero(mask & (~np.isfinite(values) | ((values == 0) & never_zero)))
        if not len(empty):
            return
        gaps = connected_components(adjacency[empty][:, empty], directed=False)[1]
        at_edge = np.isin(gaps, gaps[self._edge[empty]])
        waiting, holes = empty[at_edge], empty[~at_edge]
        if len(missing := holes[~np.isfinite(values[holes])]):
            raise InputError(f"has NaN or infinite values inside the mask, at {_places(missing)}.")
        largest = np.bincount(gaps[~at_edge], minlength=1).max()
        if len(holes) > MAX_STRAY * len(values) or largest > max(3, MAX_HOLE * len(values)):
            raise InputError(f"is 0, which means no measurement, at {_places(holes)}.")
        if len(waiting) > MAX_BORDER * len(values):
            raise InputError(f"is empty far beyond the template's mask, at {_places(waiting)}. Check it, or --mask.")
        known = mask.copy()
        values[empty], known[empty] = 0, False
        for front, means in filling_fronts(adjacency, known, waiting):
            values[front], known[front] = means @ values, True
        values[waiting[~known[waiting]]] = np.median(values[known])  # specks with no data all round

    @cached_property
    def _edge(self) -> NDArray[np.bool_]:
        """[V] True beside a masked vertex, and on an open mesh's rim, where a vertex has more neighbours than faces."""
        mesh = self.mesh
        on_rim = np.diff(mesh.adjacency.indptr) > np.bincount(mesh.faces.ravel(), minlength=mesh.n_vertices)
        return on_rim | (mesh.adjacency @ ~mesh.mask > 0)


def _places(vertices: NDArray[np.int64]) -> str:
    return f"vertex {vertices[0]}" if len(vertices) == 1 else f"{len(vertices):,} vertices ({vertices[0]} is the first)"
