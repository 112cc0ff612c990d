"""A surface in a form that can be stored."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh


def describe_surface(surface: Mesh) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """A description for a manifest, and the ``vertices`` and ``faces`` of a mesh that no rule generates."""
    if isinstance(surface, Cortex):
        return {"kind": "cortex", "order": surface.order}, {}
    if isinstance(surface, Icosphere):
        return {"kind": "icosphere", "order": surface.order}, {}
    return {"kind": "mesh"}, {"vertices": surface.vertices, "faces": surface.faces}


def restore_surface(description: Mapping[str, Any], array: Callable[[str], ArrayLike]) -> Mesh:
    """The inverse of :func:`describe_surface`, given a function that fetches an ``array`` by its name."""
    if description["kind"] == "mesh":
        return Mesh(array("vertices"), array("faces"))
    return {"cortex": cortex, "icosphere": icosphere}[description["kind"]](description["order"])
