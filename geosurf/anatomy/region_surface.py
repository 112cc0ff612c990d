"""Regional measures as a surface, so that whatever works on maps works on a table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.names import region_name
from geosurf.anatomy.templates import desikan_killiany
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh

DRAWN_ORDER = 5


class RegionSurface(Mesh):
    """The surface of a cohort that was read from regional tables: each region is one vertex, with no neighbours.

    All vertices have the same area, so no region counts for more than another, and none has parts.

    Parameters
    ----------
    measures
        Such as ``thickness:lh_insula``. Each kind is a channel, which is 0 at the regions that lack it.
    places
        [20,484] the region that each vertex of fsaverage5 is drawn as, or −1; by default as Desikan-Killiany has them.

    Examples
    --------
    >>> surface = RegionSurface(["thickness:lh_insula", "volume:lh_insula", "volume:lh_amygdala"])
    >>> surface.regions, surface.kinds
    (('lh_insula', 'lh_amygdala'), ('thickness', 'volume'))
    """

    def __init__(self, measures: Sequence[str], places: NDArray[np.int64] | None = None) -> None:
        self.measures = tuple(measures)
        kinds, _, regions = zip(*(name.partition(":") for name in measures), strict=True)
        self.kinds, self.regions = tuple(dict.fromkeys(kinds)), tuple(dict.fromkeys(regions))
        vertex = {region: index for index, region in enumerate(self.regions)}
        self.cells = np.array([vertex[each] for each in regions]), np.array([self.kinds.index(each) for each in kinds])
        """Each measure's vertex and channel."""
        each = np.arange(len(self.regions))
        points = np.stack([each, 0 * each, 0 * each], axis=1)
        super().__init__(points, [[0, 0, 0]], atlas=Atlas(each, self.regions), structure="brain")
        self.faces = self.faces[:0]
        self.places = self.places_in(desikan_killiany(DRAWN_ORDER)) if places is None else np.asarray(places)

    def __repr__(self) -> str:
        return f"{len(self.regions):,} regions"

    def places_in(self, atlas: Atlas) -> NDArray[np.int64]:
        """The region that each vertex of an ``atlas`` belongs to, or −1. Names match with any punctuation."""
        vertex = {_letters(region): index for index, region in enumerate(self.regions)}
        return np.array([*(vertex.get(_letters(name), -1) for name in atlas.names), -1])[atlas.labels]

    @cached_property
    def is_drawn(self) -> NDArray[np.bool_]:
        """[V] whether a region has a place on the cortex."""
        return np.isin(np.arange(self.n_vertices), self.places)

    @cached_property
    def vertex_areas(self) -> NDArray[np.float64]:
        return np.ones(self.n_vertices)

    def patches(self, grid: int) -> NDArray[np.int64]:
        """Each region is a patch, at any ``grid``."""
        return np.arange(self.n_vertices)[:, None]

    @property
    def finest_grid(self) -> int:
        return 2

    @property
    def _rings(self) -> None:  # type: ignore[override]
        raise needs_maps("A convolution")

    @property
    def pooling(self) -> None:  # type: ignore[override]
        raise needs_maps("Pooling")


def needs_maps(what: str) -> InputError:
    """The error for something that has no meaning on regional measures."""
    return InputError(
        f"{what} needs maps on a mesh, but this cohort was read from regional tables. Leave the model to its default, "
        "or prepare the cohort with --map, --subjects-dir or --bids."
    )


def _letters(name: str) -> str:
    return region_name(name).replace("_", "")
