"""A cortex's maps at another order of the icosphere, made when they are read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.orders import change_order
from geosurf.data.contents import ScanArray
from geosurf.errors import InputError
from geosurf.mesh.icosphere import vertex_count


class MapsAtOrder:
    """Maps brought to ``order``, each channel from the order in ``sources``: anything finer was interpolated."""

    def __init__(self, maps: ScanArray, sources: Sequence[int], order: int) -> None:
        self.maps, self.sources, self.order = maps, sources, order

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        changed = np.empty((len(rows), 2, vertex_count(self.order), len(self.sources)), np.float32)
        for index in range(len(rows)):
            sides = self.maps[rows[index : index + 1]].reshape(2, -1, len(self.sources))
            for side, channel in np.ndindex(2, len(self.sources)):
                measured = sides[side, : vertex_count(self.sources[channel]), channel]
                changed[index, side, :, channel] = change_order(measured, side, self.order)
        return changed.reshape(len(rows), 2 * vertex_count(self.order), len(self.sources))


def with_source_orders(known: Mapping[str, Any], features: Sequence[str], current: int, order: int) -> dict[str, Any]:
    """Each feature's ``known`` provenance with its ``source_order``, if the ``current`` maps can give ``order``."""
    stated = {name: {"source_order": current, **known.get(name, {})} for name in features}
    if order > current and any(each["source_order"] > current for each in stated.values()):
        raise InputError(
            f"The cohort was reduced to order {current} from finer files, so it lacks the detail of order {order}. "
            f"Prepare it again with --order {order}."
        )
    return stated
