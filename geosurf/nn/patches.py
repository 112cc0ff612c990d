"""Patches of a surface, as the tokens of a transformer."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.products import Linear


def patch_grid(surface: Mesh, grid: int | None = None, levels: int = 4) -> int:
    """``grid`` checked, or by default the one ``levels`` below the finest: 4 gives about 150 vertices a patch."""
    if grid is None:
        return max(surface.finest_grid - levels, 0)
    if grid not in range(surface.finest_grid + 1):
        raise InputError(f"Patches of {surface} need a grid from 0 to {surface.finest_grid}; got {grid!r}.")
    return int(grid)


class PatchEmbedding(nn.Module):
    """One linear map, shared by all patches, of the values in each (SiT, Dahan et al. 2022). [B, V, C] → [B, N, D].

    ``patches`` [N, M] lists each patch's vertices. A row that is padded with −1 is stretched to M by repeating vertices
    evenly, so that a column is the same place along every patch, and a constant map gives every patch the same token.

    Parameters
    ----------
    patches
        [N, M], such as ``surface.patches(grid)``.
    in_channels, width
        C and D.
    bias
        Whether a constant is added.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.PatchEmbedding(gs.Cortex(2).patches(0), 3, 16)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 40, 16])
    """

    patches: Tensor

    def __init__(self, patches: NDArray[np.int64], in_channels: int, width: int, bias: bool = True) -> None:
        super().__init__()
        columns = np.arange(patches.shape[1]) * (patches >= 0).sum(axis=1, keepdims=True) // patches.shape[1]
        self.register_buffer("patches", torch.tensor(np.take_along_axis(patches, columns, 1), dtype=torch.int32))
        self.linear = Linear(patches.shape[1] * in_channels, width, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        values = x.index_select(1, self.patches.flatten().long())
        return self.linear(values.unflatten(1, self.patches.shape).flatten(2))


class Positions(nn.Module):
    """Adds a learned vector for each place, which starts as noise of size ``scale``. [B, N, D] → [B, N, D].

    Parameters
    ----------
    count, width
        N and D.
    scale
        The standard deviation with which the vectors start.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.Positions(40, 16)(torch.zeros(4, 40, 16)).shape
    torch.Size([4, 40, 16])
    """

    def __init__(self, count: int, width: int, scale: float = 1.0) -> None:
        super().__init__()
        self.vectors = nn.Parameter(scale * torch.randn(count, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.vectors
