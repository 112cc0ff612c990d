"""Attention within windows of neighbouring patches, as in MS-SiT (Dahan et al. 2024)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.patches import equal_groups
from geosurf.mesh.vertex_sets import membership
from geosurf.nn.attention import TransformerBlock, head_count
from geosurf.nn.neighbourhoods import touching

WINDOW = 64


def windowed_blocks(
    surface: Mesh, grid: int, width: int, depth: int, dropout: float = 0.0, bias: bool = True
) -> list[nn.Module]:
    """``depth`` transformer blocks on the patches of ``grid``, of which every second shifts its windows."""
    layers: list[nn.Module] = []
    members = [windows(surface, grid, shifted) for shifted in (False, True)[:depth]] if grid >= 2 else []
    for index in range(depth):
        block = TransformerBlock(width, head_count(width, 32), dropout, bias)
        layers.append(Windowed(block, members[index % 2]) if members else block)
    return layers


class Windowed(nn.Module):
    """``block`` run on each row of ``members`` [windows, tokens] alone. [B, N, D] → [B, N, D]."""

    members: Tensor
    places: Tensor

    def __init__(self, block: nn.Module, members: NDArray[np.int64]) -> None:
        super().__init__()
        self.block = block
        self.register_buffer("members", torch.tensor(members))
        self.register_buffer("places", self.members.flatten().argsort())

    def forward(self, x: Tensor) -> Tensor:
        grouped = x.index_select(1, self.members.flatten()).view(-1, self.members.shape[1], x.shape[2])
        return self.block(grouped).view(x.shape).index_select(1, self.places)


def windows(surface: Mesh, grid: int, shifted: bool) -> NDArray[np.int64]:
    """[W, 64] the patches of a grid of 2 or more, divided into neighbourhoods.

    Plain windows are the patches three grids up, where those exist. Rolling the tokens, as a Swin transformer shifts
    its windows, would join patches that lie apart. So the other windows are cut from the surface afresh, and their
    borders cross those of the plain ones.
    """
    if isinstance(surface.part, Icosphere):
        return _on_spheres(grid, shifted, surface.n_parts)
    patches = surface.patches(grid)
    if not shifted:
        return np.arange(len(patches)).reshape(-1, WINDOW)
    return equal_groups(touching(membership(patches, surface.n_vertices), surface), WINDOW)


def _on_spheres(grid: int, shifted: bool, n_parts: int) -> NDArray[np.int64]:
    """A sphere is cut afresh into bands around a tilted axis, and each band into equal pieces."""
    count = 20 * 4**grid
    order = np.arange(count)
    if shifted or grid < 3:
        sphere = icosphere(grid)
        centres = sphere.vertices[sphere.patches(grid)].mean(axis=1)
        # Any axes will do that are not among the icosahedron's own.
        axes = np.array([[3, 6, 2], [6, -2, -3], [2, -3, 6]]) / 7
        x, y, z = np.roll(axes, shifted, axis=0) @ centres.T
        bands = round(np.sqrt(np.pi * count / WINDOW) / 2)
        ends = np.round(count / WINDOW * (1 - np.cos(np.pi * np.arange(1, bands) / bands)) / 2) * WINDOW
        band = np.searchsorted(ends, z.argsort().argsort(), side="right")
        order = np.lexsort([np.arctan2(y, x), band])
    return (order + count * np.arange(n_parts)[:, None]).reshape(-1, WINDOW)
