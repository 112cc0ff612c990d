"""What is done to every scan, decided once from the plan, the options and a few of the files."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from geosurf import __version__
from geosurf.anatomy.cortex import HEMISPHERES, cortex
from geosurf.anatomy.orders import order_of
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.picking import FileLayout, MapReader
from geosurf.data.preparation.plan import Plan, ScanFiles, is_qcache
from geosurf.data.preparation.smoothing import Smoothing, plan_smoothing
from geosurf.data.preparation.template import read_masks, read_template
from geosurf.errors import InputError
from geosurf.mesh.icosphere import MAX_ORDER, vertex_count
from geosurf.mesh.mesh import Mesh
from geosurf.tables.people import People

DEFAULT_ORDER = 6
_SAMPLE = 7


@dataclass(frozen=True, eq=False)
class Recipe:
    """On fsaverage, each feature is cleaned and smoothed at its source order, and then brought to ``order``.

    On the user's own ``template`` there are no orders.
    """

    features: tuple[str, ...]
    smoothings: tuple[Smoothing, ...]
    template_check: bool
    layout: FileLayout = field(repr=False)
    template: Mesh | None = None
    source_orders: tuple[int, ...] = ()
    order: int = 0
    nested: bool = False

    def surface(self) -> Mesh:
        """The mesh that the prepared maps lie on."""
        if self.template is not None:
            return self.template
        if len(self.layout.sides) == 2:
            return cortex(self.order)
        return cortex(self.order).piece(HEMISPHERES[self.layout.sides[0]]).replace(name=f"fsaverage{self.order}")

    def digest(self) -> str:
        """Equal for two recipes that make the same rows of the same files."""
        digest = hashlib.sha256(repr((__version__, self, self.layout.sides)).encode())
        mesh = (self.template.vertices, self.template.faces, self.template.mask) if self.template else ()
        for array in (*mesh, *self.layout.masks.values()):
            digest.update(array.tobytes())
        return digest.hexdigest()


def recipe_for(plan: Plan, people: People, options: Options, home: Path) -> tuple[Recipe, MapReader]:
    """The recipe, and a reader for it that may hold the stacks already."""
    scans = [scan for scan in plan.scans if isinstance(scan, ScanFiles)]

    def smoothing(channel: int, surface: Mesh) -> Smoothing:
        name = plan.features[channel]
        by_freesurfer = bool(scans) and is_qcache(scans[0].sources[channel][0].path.name)
        return plan_smoothing(name, plan.smoothed[name], by_freesurfer, surface, options)

    features, channels = tuple(plan.features), range(len(plan.features))
    if options.surface is not None:
        template, reader = read_template(scans, features, people, options, home)
        smoothings = tuple(smoothing(channel, template) for channel in channels)
        return Recipe(features, smoothings, options.template_check, reader.layout, template), reader

    sides = tuple(dict.fromkeys(options.sides))
    masks = read_masks(Pattern(options.mask, people, home), options, dict.fromkeys(sides)) if options.mask else {}
    reader = MapReader(FileLayout(sides, masks=masks))
    orders = tuple(_source_order(plan, scans, channel, options, reader) for channel in channels)
    recipe = Recipe(
        features,
        tuple(smoothing(channel, cortex(order)) for channel, order in enumerate(orders)),
        options.template_check,
        reader.layout,
        source_orders=orders,
        order=min(max(orders), DEFAULT_ORDER) if options.order is None else int(options.order),
        nested=bool(options.vertex_order),
    )
    return recipe, reader


def _source_order(plan: Plan, scans: list[ScanFiles], channel: int, options: Options, reader: MapReader) -> int:
    """The order of most files, or one as fine as their sphere."""

    def counts() -> Iterator[int]:
        for scan in scans:
            try:
                yield len(reader.read(scan.sources[channel][0], options.sides[0], plan.features[channel]))
            except InputError:
                continue  # reported with all the others when that scan is loaded

    if plan.route == "native" or len({scan.spheres for scan in scans}) > 1:
        return MAX_ORDER
    sample = list(islice(counts(), _SAMPLE))
    if sample and scans[0].spheres:
        return next((order for order in (5, 6) if vertex_count(order) >= max(sample)), MAX_ORDER)
    lowest = 0 if options.vertex_order else 5
    orders = Counter(order for count in sample if (order := order_of(count)) is not None and order >= lowest)
    return orders.most_common(1)[0][0] if orders else 5
