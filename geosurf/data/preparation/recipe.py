"""What is done to every scan, decided once from the plan, the options and a few of the files."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from geosurf.anatomy.orders import order_of
from geosurf.data.preparation.loading import Recipe
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import Plan, ScanFiles
from geosurf.errors import InputError
from geosurf.mesh.icosphere import MAX_ORDER, vertex_count

DEFAULT_ORDER = 6
_SAMPLE = 7


def recipe_for(plan: Plan, options: Options, reader: MapReader) -> Recipe:
    scans = [scan for scan in plan.scans if isinstance(scan, ScanFiles)]
    own_spheres = plan.route == "native" or len({scan.spheres for scan in scans}) > 1

    def counts(channel: int) -> Iterator[int]:
        for scan in scans:
            try:
                yield len(reader.read(scan.sources[channel][0], 0, plan.features[channel]))
            except InputError:
                continue  # reported with all the others when that scan is loaded

    def source_order(channel: int) -> int:
        """The order of most files, or one as fine as their sphere."""
        if own_spheres:
            return MAX_ORDER
        sample = list(islice(counts(channel), _SAMPLE))
        if sample and scans[0].spheres:
            return next((order for order in (5, 6) if vertex_count(order) >= max(sample)), MAX_ORDER)
        lowest = 0 if options.vertex_order else 5
        orders = Counter(order for count in sample if (order := order_of(count)) is not None and order >= lowest)
        return orders.most_common(1)[0][0] if orders else 5

    source_orders = tuple(map(source_order, range(len(plan.features))))
    return Recipe(
        features=tuple(plan.features),
        source_orders=source_orders,
        added_fwhm=tuple(_added_fwhm(name, plan.smoothed[name], options.fwhm_of(name)) for name in plan.features),
        order=min(max(source_orders), DEFAULT_ORDER) if options.order is None else int(options.order),
        own_spheres=own_spheres,
        nested=bool(options.vertex_order),
        template_check=options.template_check,
    )


def _added_fwhm(feature: str, present: float | None, wanted: float | None) -> float:
    """Gaussians add in squares."""
    if wanted is None or present is None:
        return float(wanted or 0)
    if present > wanted:
        raise InputError(f"The {feature} maps are already smoothed by {present:g} mm, more than {wanted:g} mm.")
    return float(np.sqrt(wanted**2 - present**2))
