"""A cortex's maps at another order of the icosphere, made when they are read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.orders import change_order
from geosurf.mesh.icosphere import vertex_count


class MapsAtOrder:
    """Maps brought to ``order``, each channel from the order in ``sources``: anything finer was interpolated."""

    def __init__(self, maps: Any, sources: Sequence[int], order: int) -> None:
        self.maps, self.sources, self.order = maps, sources, order

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        changed = np.empty((len(rows), 2, vertex_count(self.order), len(self.sources)), np.float32)
        for index in range(len(rows)):
            sides = self.maps[rows[index : index + 1]].reshape(2, -1, len(self.sources))
            for side, channel in np.ndindex(2, len(self.sources)):
                measured = sides[side, : vertex_count(self.sources[channel]), channel]
                changed[index, side, :, channel] = change_order(measured, side, self.order)
        return changed.reshape(len(rows), 2 * vertex_count(self.order), len(self.sources))
