"""Triangular patches of an icosphere, as the tokens of a transformer."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.icosphere import Icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.nn.products import Linear


def patch_grid(surface: Mesh, grid: int | None = None, levels: int = 4) -> int:
    """``grid`` checked, or by default the one ``levels`` orders below the surface: 4 gives 153 vertices a patch."""
    order = _sphere(surface).order
    if grid is None:
        return max(order - levels, 0)
    if grid not in range(order + 1):
        raise InputError(f"Patches of {surface} need a grid from 0 to {order}; got {grid!r}.")
    return int(grid)


def patch_table(surface: Mesh, grid: int) -> NDArray[np.int64]:
    """[N, M] the vertices of each patch of an icosphere or a cortex, left hemisphere first."""
    sphere = _sphere(surface)
    return np.vstack([sphere.patches(grid) + part * sphere.n_vertices for part in range(surface.n_parts)])


def _sphere(surface: Mesh) -> Icosphere:
    if not isinstance(surface.part, Icosphere):
        raise InputError(
            f"Triangular patches need a Cortex or an Icosphere; got {surface}. On any other mesh, use the spiral "
            "backbone or a graph backbone such as gcn."
        )
    return surface.part


class PatchEmbedding(nn.Module):
    """One linear map, shared by all patches, of the values in each (SiT, Dahan et al. 2022). [B, V, C] → [B, N, D].

    ``patches`` [N, M] lists each patch's vertices.
    """

    patches: Tensor

    def __init__(self, patches: NDArray[np.int64], in_channels: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.register_buffer("patches", torch.tensor(patches, dtype=torch.int32))
        self.linear = Linear(patches.shape[1] * in_channels, width, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        values = x.index_select(1, self.patches.flatten())
        return self.linear(values.reshape(len(x), len(self.patches), self.linear.in_features))


class Positions(nn.Module):
    """Adds a learned vector for each place, which starts as noise of size ``scale``. [B, N, D] → [B, N, D]."""

    def __init__(self, count: int, width: int, scale: float = 1.0) -> None:
        super().__init__()
        self.vectors = nn.Parameter(scale * torch.randn(count, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.vectors
