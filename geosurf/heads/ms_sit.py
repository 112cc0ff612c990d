"""The decoder of MS-SiT (Dahan et al. 2024): attention in windows, on ever smaller patches."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import register_head
from geosurf.heads.vertex import PlaceGains, VertexHead
from geosurf.mesh.vertex_sets import averaging
from geosurf.nn.patches import patch_grid
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.products import Linear
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.nn.transfer import SkipConnections, nearest_level
from geosurf.nn.windows import windowed_blocks

_VERTEX_WIDTH = 16


@register_head("ms-sit")
class MultiscaleDecoder(VertexHead):
    """MS-SiT in reverse: each patch splits into its four children, adds the stages of that scale, and attends.

    The finest patches, of about 15 vertices, have tokens of ``width``, which doubles with each coarser level. Every
    level has ``blocks`` transformer blocks. With ``place`` the head knows where each vertex lies, which suits labels
    that belong to a place; a segmenter sets it from the labels.
    """

    def __init__(
        self, layout: TokenLayout, num_outputs: int, width: int = 32, blocks: int = 2, place: bool = False
    ) -> None:
        if width < 2 or blocks < 1:
            raise InputError(f"The MS-SiT decoder needs a width of at least 2 and a block; got {width} and {blocks}.")
        super().__init__(layout, num_outputs, _VERTEX_WIDTH, place)
        surface, finest = layout.surface, patch_grid(layout.surface, levels=2)
        tables = [surface.patches(grid) for grid in range(finest, -1, -1)]
        tables = tables[: nearest_level(layout.n_local, [len(table) for table in tables]) + 1]
        widths = [width * 2**level for level in range(len(tables))]
        vertices = np.arange(surface.n_vertices)[:, None]
        self.skips = SkipConnections([*layout.stages, layout], [vertices, *tables], [_VERTEX_WIDTH, *widths])
        gains = [PlaceGains(surface.n_vertices, _VERTEX_WIDTH)] if place else []
        self.levels = nn.ModuleList([nn.Sequential(*gains, nn.GELU())])
        for level, (table, wide) in enumerate(zip(tables, widths, strict=True)):
            gains = [PlaceGains(len(table), wide)] if place else []
            up = PatchSplitting(wide, 4, wide // 2) if level else _onto_vertices(table, wide, surface.n_vertices)
            self.levels.append(nn.Sequential(*gains, *windowed_blocks(surface, finest - level, wide, blocks), up))

    def features(self, tokens: Tokens) -> Tensor:
        return self.skips([*tokens.stages, tokens.local], self.levels)


class PatchSplitting(nn.Module):
    """Each token to ``count`` tokens that follow one another. [B, N, width] → [B, count·N, narrow]."""

    def __init__(self, width: int, count: int, narrow: int) -> None:
        super().__init__()
        self.narrow = narrow
        self.norm = nn.LayerNorm(width)
        self.linear = Linear(width, count * narrow, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x)).unflatten(2, (-1, self.narrow)).flatten(1, 2)


def _onto_vertices(patches: NDArray[np.int64], width: int, n_vertices: int) -> nn.Module:
    """Each patch answers for each of its vertices, and a vertex in several patches takes the mean."""
    slots = np.flatnonzero(patches >= 0)
    members = sparse.csr_array((np.ones(len(slots)), (patches.flat[slots], slots)), shape=(n_vertices, patches.size))
    return nn.Sequential(PatchSplitting(width, patches.shape[1], _VERTEX_WIDTH), MeshAverage(averaging(members)))
