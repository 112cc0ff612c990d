"""Named regions on a surface."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.mesh.subdivision import subdivision, vertex_count


@dataclass(frozen=True, eq=False)
class Atlas:
    """Named regions of a surface.

    Parameters
    ----------
    labels
        [V] each vertex's position in ``names``, or −1 for no region.
    names
        The regions, such as ``lh_entorhinal``.

    Examples
    --------
    >>> import geosurf as gs
    >>> atlas = gs.Cortex(3).atlas
    >>> len(atlas.names), atlas.labels.shape
    (68, (1284,))
    """

    labels: NDArray[np.int64]
    names: tuple[str, ...]

    def at_order(self, order: int) -> "Atlas":
        """An atlas of the cortex on another icosphere order."""
        labels = self.labels.reshape(2, -1)
        for finer in range(1, order + 1):
            if vertex_count(finer) > labels.shape[1]:
                ends = labels[:, subdivision(finer).parents]
                # A midpoint beside the medial wall is wall, so that wall values never count as cortex.
                labels = np.hstack([labels, np.where((ends < 0).any(axis=2), -1, ends[..., 0])])
        flat = labels[:, : vertex_count(order)].flatten()
        flat.flags.writeable = False
        return Atlas(flat, self.names)
