"""The Multiscale Surface Vision Transformer (Dahan et al. 2024): attention in windows, on ever larger patches."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.nn.attention import TransformerBlock, head_count, scans_in_cache
from geosurf.nn.patches import PatchEmbedding, Positions, patch_grid, patch_table
from geosurf.nn.products import Linear
from geosurf.nn.tokens import TokenLayout, Tokens

DEPTHS = (2, 2, 6, 2)
WINDOW = 64


@register_backbone("ms-sit")
class MultiscaleSiT(Backbone):
    """Stages of windowed attention, between which four sibling patches merge and the width doubles.

    The first stage has tokens of ``width`` on the faces of the icosphere of order ``grid``, by default those with 15
    vertices. ``depth`` is the number of blocks in every stage, or a list with one number for each; the default is
    2, 2, 6, 2. There are four stages, or as many as the grid can be coarsened for. Every second block shifts its
    windows, and attention is global once a hemisphere has at most 80 tokens.
    """

    attribution = "occlusion"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        width: int = 96,
        depth: int | Sequence[int] | None = None,
        grid: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        grid = patch_grid(surface, grid, levels=2)
        depths = (
            list(depth)
            if isinstance(depth, Sequence)
            else [each if depth is None else depth for each in DEPTHS[: grid + 1]]
        )
        if width < 2 or min(depths, default=0) < 1:
            raise InputError(f"MS-SiT needs a width of at least 2 and depths of at least 1; got {width} and {depths}.")
        if len(depths) > grid + 1:
            raise InputError(
                f"Patches on grid {grid} allow {grid + 1} stages; got {len(depths)} depths. Use fewer or a finer grid."
            )
        patches = patch_table(surface, grid)
        self.scans_per_pass = scans_in_cache(len(patches), width)
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.positions = Positions(len(patches), width, scale=0.02) if bias else nn.Identity()
        self.stages = nn.Sequential()
        for stage, count in enumerate(depths):
            layers = nn.Sequential()
            if stage:
                layers.append(PatchMerging(width, bias))
                width, grid = 2 * width, grid - 1
            for index in range(count):
                block = TransformerBlock(width, head_count(width, 32), dropout, bias)
                layers.append(block if grid < 2 else Windowed(block, windows(grid, index % 2 == 1, surface.n_parts)))
            self.stages.append(layers)
        self.norm = nn.LayerNorm(width, bias=bias)
        self.layout = TokenLayout(surface, patch_table(surface, grid), width)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.norm(self.stages(self.positions(self.embedding(x)))))


class PatchMerging(nn.Module):
    """Each four siblings, which follow one another, to their parent. [B, 4·N, D] → [B, N, 2·D]."""

    def __init__(self, width: int, bias: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width, bias=bias)
        self.linear = Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x.unflatten(1, (-1, 4)).flatten(2)))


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


def windows(grid: int, shifted: bool, n_parts: int = 1) -> NDArray[np.int64]:
    """[W, 64] the patches of a grid of order 2 or more, divided into neighbourhoods.

    Plain windows are the triangles three grids up, where those exist. Rolling the tokens, as a Swin transformer shifts
    its windows, would join triangles that lie apart. So the other windows are cut from the sphere afresh, into bands
    around a tilted axis and each band into equal pieces, and their borders cross those of the plain ones.
    """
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
