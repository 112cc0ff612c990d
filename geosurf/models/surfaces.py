"""A model's surface in a form that can be stored."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh


def describe_surface(surface: Mesh) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A description for the manifest, and the tensors of a mesh that no rule generates."""
    if isinstance(surface, Cortex | Icosphere):
        return {"kind": "cortex" if isinstance(surface, Cortex) else "icosphere", "order": surface.order}, {}
    return {"kind": "mesh"}, {
        "mesh.vertices": torch.tensor(surface.vertices),
        "mesh.faces": torch.tensor(surface.faces),
    }


def restore_surface(description: Mapping[str, Any], tensors: dict[str, Tensor]) -> Mesh:
    """The inverse of :func:`describe_surface`. It takes the mesh's tensors out of ``tensors``."""
    if description["kind"] == "mesh":
        return Mesh(tensors.pop("mesh.vertices").numpy(), tensors.pop("mesh.faces").numpy())
    return cortex(description["order"]) if description["kind"] == "cortex" else icosphere(description["order"])
