"""What can be drawn on a surface, brought to one value at each vertex, and its colour scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from numpy.typing import NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.hierarchy import CHILDREN, leaves
from geosurf.anatomy.names import region_name
from geosurf.anatomy.orders import order_of
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.errors import InputError, some
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.report.canvas import TEMPLATE_ORDER, Canvas, canvas_of
from geosurf.report.style import MEASURED, RISING, SIGNED

if TYPE_CHECKING:
    from geosurf.explanation.explanation import Explanation

MM2_A_CM2 = 100


@dataclass(frozen=True, eq=False)
class DrawnMap:
    canvas: Canvas
    values: NDArray[np.float32]
    """On the canvas's mesh."""
    atlas: Atlas | None
    """Of the canvas's surface, if one was given."""
    smooth: bool = True
    units: str = ""
    simulated: bool = False
    unplaced: Mapping[str, float] = field(default_factory=dict)
    """The values of a table's regions that have no place on the cortex."""

    @classmethod
    def of(cls, given: Any, surface: Mesh | None, atlas: Atlas | None = None) -> "DrawnMap":
        """From an array [V], an explanation, or values by region."""
        if hasattr(given, "maps") and hasattr(given, "surface"):
            drawn = cls.of(density(given).mean(axis=0), surface or given.surface, atlas or given.atlas)
            return replace(drawn, units=density_units(given), simulated=given.simulated)
        if is_regional(given) and isinstance(surface, RegionSurface):
            given = _by_vertex(given, regions_of(surface, None))
        if is_regional(given):
            surface = surface or (_cortex_with(np.shape(atlas.labels)) if atlas else cortex(TEMPLATE_ORDER))
            canvas = canvas_of(surface)
            if atlas is None and isinstance(surface, Cortex):
                canvas = canvas_of(canvas.mesh)
            return cls(canvas, canvas.values(_by_vertex(given, regions_of(canvas.surface, atlas))), atlas, smooth=False)
        shape = np.shape(given)
        surface = surface or _cortex_with(shape)
        if shape != (surface.n_vertices,):
            raise InputError(f"A map to draw on {surface} has {surface.n_vertices:,} values; got shape {list(shape)}.")
        canvas = canvas_of(surface)
        if isinstance(surface, RegionSurface):
            others = zip(surface.regions, np.asarray(given, float), surface.is_drawn, strict=True)
            unplaced = {name: value for name, value, is_drawn in others if np.isfinite(value) and not is_drawn}
            regions = Atlas(np.arange(surface.n_vertices), surface.regions)
            return cls(canvas, canvas.values(given), regions, smooth=False, unplaced=unplaced)
        return cls(canvas, canvas.values(given), atlas)

    def outlines(self, given: Any) -> NDArray[np.int64]:
        """[V] labels on the canvas's mesh, from True for the regions, an atlas, or a mask or labels of the surface."""
        canvas = self.canvas
        if given is True and self.atlas is None:
            return regions_of(canvas.mesh, None).labels
        labels = getattr(self.atlas if given is True else given, "labels", given)
        if np.shape(labels) != (canvas.surface.n_vertices,):
            raise InputError(
                f"outlines is True for the regions, an Atlas, or a mask or label for each of the "
                f"{canvas.surface.n_vertices:,} vertices; got shape {list(np.shape(labels))}."
            )
        return canvas.labels(labels)

    def numbers(self, given: Any) -> dict[int, str]:
        """The number of each outlined region, by its label from :meth:`outlines`, if they are numbered patches."""
        atlas = regions_of(self.canvas.surface, self.atlas) if given is True else given
        if not (isinstance(atlas, Atlas) and are_patches(atlas)):
            return {}
        labels, first = np.unique(self.outlines(given), return_index=True)
        own = atlas.labels[first] if self.canvas.mesh is self.canvas.surface else np.full(len(first), -1)
        return {label: atlas.names[k].rpartition("_")[2] for label, k in zip(labels, own, strict=True) if k >= 0}


def are_patches(atlas: Atlas) -> bool:
    return all("patch_" in name for name in atlas.names)


def is_regional(given: Any) -> bool:
    """Whether this is a series or a mapping from names to single numbers."""
    return hasattr(given, "items") and all(isinstance(name, str) and np.isscalar(each) for name, each in given.items())


def regions_of(surface: Mesh, atlas: Atlas | None) -> Atlas:
    from geosurf.anatomy.regions import atlas_for  # it brings pandas, which a plain map does without

    return atlas_for(surface, atlas)


def density(explanation: "Explanation") -> NDArray[np.float32]:
    """[scans, V] the maps for each cm² of a cortex or each 1% of another surface, whatever its number of vertices."""
    surface = explanation.surface
    if isinstance(surface, RegionSurface):
        return explanation.maps
    count = MM2_A_CM2 / surface.vertex_areas.mean() if isinstance(surface, Cortex) else surface.mask.sum() / 100
    return explanation.maps * np.float32(count)


def density_units(explanation: "Explanation", target: str | None = None) -> str:
    area = "cm²" if isinstance(explanation.surface, Cortex) else "1% of the surface"
    area = "region" if isinstance(explanation.surface, RegionSurface) else area
    method = "" if explanation.method == "evidence" else f" ({explanation.method})"
    return f"evidence for {target or explanation.target} per {area}{method}"


def colour_scale(
    maps: Sequence[NDArray[np.float32]],
    *,
    signed: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | Colormap | None = None,
    threshold: float = 0,
) -> ScalarMappable:
    """Blue to red around zero for signed maps, pale to red for those that rise from zero, viridis for the rest."""
    if limits is not None and not (np.shape(limits) == (2,) and np.isfinite(limits).all() and limits[0] < limits[1]):
        raise InputError(f"limits are the lowest and the highest value of the colour scale, in order; got {limits!r}.")
    if isinstance(cmap, str) and cmap not in colormaps:
        raise InputError(f"matplotlib has no colour map {cmap!r}. Try RdBu_r, viridis or magma.")
    # Zeros are left out, so that a small lesion on an empty map still sets the scale.
    values = np.concatenate([values[np.isfinite(values)] for values in maps])
    coloured = values[(values != 0) & (np.abs(values) >= threshold)]
    low, high = np.quantile(coloured, [0.01, 0.99]) if len(coloured) else (0, 2 * threshold or 1)
    if signed or (signed is None and (limits[0] if limits is not None else values.min(initial=0)) < 0):
        reach = max(-low, high)
        usual, span = SIGNED, (-reach, reach)
    elif low >= 0 and (low == high or values.min(initial=high) <= 0.1 * high):
        usual, span = RISING, (0, high)
    else:
        usual, span = MEASURED, (low, high) if low < high else (low, 0)
    low, high = span if limits is None else limits
    return ScalarMappable(Normalize(float(low), float(high)), cmap or usual)


def _cortex_with(shape: tuple[int, ...]) -> Cortex:
    if len(shape) != 1 or (order := order_of(shape[0] / 2)) is None:
        raise InputError(
            "A map to draw has one value for each vertex of both hemispheres, left before right, such as 20,484 for "
            f"fsaverage5 or 81,924 for fsaverage6; got shape {list(shape)}. For any other mesh give surface=, such as "
            "cohort.surface or gs.Cortex(5).piece('lh')."
        )
    return cortex(order)


def _by_vertex(given: Mapping[str, float], atlas: Atlas) -> NDArray[np.float32]:
    """A lobe or other concept colours those of its regions that have no value of their own."""
    places = {region_name(name): place for place, name in enumerate(atlas.names)}
    values, named = np.full(len(atlas.names) + 1, np.nan, np.float32), {}
    for name, value in given.items():
        region = region_name(name if name in atlas.names else name.rpartition(":")[2])
        if region in named:
            raise InputError(
                f"The region {region} has several values. Choose one kind, as with .filter(like='volume:')."
            )
        named[region] = value
    drawn = {region: [region] if region in places else [*places.keys() & leaves(region)] for region in named}
    # Those of the hierarchy that the surface lacks, such as the hippocampus, are no typing errors.
    unknown = [region for region in named if not drawn[region] and region not in {*CHILDREN, *leaves()}]
    if unknown or not any(drawn.values()):
        raise InputError(f"The atlas has no region {some(unknown or named)}. Its names are like {some(atlas.names)}.")
    for region in sorted(named, key=lambda region: (region in places, -len(drawn[region]))):
        values[[places[each] for each in drawn[region]]] = named[region]
    return values[atlas.labels]
