"""Both hemispheres of the fsaverage cortex as one surface."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.templates import desikan_killiany, template
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh

HEMISPHERES = ("lh", "rh")
FSAVERAGE_NAMES = {5: "fsaverage5", 6: "fsaverage6", 7: "fsaverage"}
"""FreeSurfer's subjects, by order."""


class Cortex(Mesh):
    """Both hemispheres of fsaverage, left before right, with the medial wall's mask and Desikan-Killiany's regions.

    ``vertices`` lie on each hemisphere's unit sphere; :meth:`geometry` gives the anatomical shapes in mm.

    Parameters
    ----------
    order
        0 to 7. A hemisphere has 10·4^order + 2 vertices, and orders 5, 6 and 7 are fsaverage5, 6 and 7.

    Examples
    --------
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(5)
    >>> cortex.n_vertices, cortex.geometry("white").vertices.shape
    (20484, (20484, 3))
    """

    n_parts = 2

    def __init__(self, order: int = 5) -> None:
        sphere = icosphere(order)
        self.order = sphere.order
        super().__init__(
            np.tile(sphere.vertices, (2, 1)),
            np.vstack([sphere.faces, sphere.faces + sphere.n_vertices]),
            pieces=dict.fromkeys(HEMISPHERES, sphere.n_vertices),
            structure="cortex",
        )

    @property
    def group_area(self) -> float:
        """Square millimetres of both white surfaces in the people whom the template averages."""
        return 2 * (84_969 if self.order == 6 else 82_200)

    def __repr__(self) -> str:
        return f"Cortex({self.order})"

    @property
    def part(self) -> Icosphere:
        return icosphere(self.order)

    @property
    def atlas(self) -> Atlas:
        """The Desikan-Killiany regions."""
        return desikan_killiany(self.order)

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """[V] True on cortex, False on the medial wall."""
        return self.atlas.labels >= 0

    @cached_property
    def vertex_areas(self) -> NDArray[np.float64]:
        """[V] square millimetres on the template's white surface."""
        return self.geometry("white").vertex_areas

    def geometry(self, name: str = "inflated") -> Mesh:
        """The template's ``white``, ``pial`` or ``inflated`` surface in millimetres, interpolated above order 5."""
        return self.replace(vertices=template(name, self.order))

    def piece(self, name: str) -> Mesh:
        """The hemisphere ``lh`` or ``rh`` alone: its white surface, with the geometries pial, inflated and sphere."""
        others = {kind: template(kind, self.order) for kind in ("pial", "inflated")} | {"sphere": self.vertices}
        return self.replace(vertices=template("white", self.order), geometries=others).piece(name)


@cache
def cortex(order: int) -> Cortex:
    """The shared instance of an order, whose neighbours and areas are computed once per process."""
    return Cortex(order)


def has_hemispheres(surface: Mesh) -> bool:
    """Whether the pieces of a surface are lh and rh, or one of those."""
    return set(surface.pieces) <= set(HEMISPHERES)
