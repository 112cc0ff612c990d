"""The Multiscale Surface Vision Transformer (Dahan et al. 2024): attention in windows, on ever larger patches."""

from collections.abc import Sequence

from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.attention import scans_in_cache
from geosurf.nn.patches import PatchEmbedding, Positions, patch_grid
from geosurf.nn.products import Linear
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens
from geosurf.nn.windows import windowed_blocks

DEPTHS = (2, 2, 6, 2)


@register_backbone("ms-sit")
class MultiscaleSiT(Backbone):
    """Stages of windowed attention, between which four sibling patches merge and the width doubles.

    The first stage has tokens of ``width`` on the patches of ``grid``, by default those with up to about 15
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
        patches = surface.patches(grid)
        self.scans_per_pass = scans_in_cache(len(patches), width)
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.positions = Positions(len(patches), width, scale=0.02) if bias else nn.Identity()
        self.stages = nn.Sequential()
        for stage, count in enumerate(depths):
            layers = nn.Sequential()
            if stage:
                layers.append(PatchMerging(width, bias))
                width, grid = 2 * width, grid - 1
            layers.extend(windowed_blocks(surface, grid, width, count, dropout, bias))
            self.stages.append(layers)
        self.norm = nn.LayerNorm(width, bias=bias)
        self.last_grid = grid
        self.layout = TokenLayout(surface, surface.patches(grid), width)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.norm(self.stages(self.positions(self.embedding(x)))))

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The result of every stage but the last."""
        surface = self.layout.surface
        return tuple(
            TokenLayout(surface, surface.patches(self.last_grid + mergings), self.layout.width // 2**mergings)
            for mergings in range(len(self.stages) - 1, 0, -1)
        )

    def forward_stages(self, x: Tensor) -> StagedTokens:
        x, results = self.positions(self.embedding(x)), []
        for stage in self.stages:
            results.append(x := stage(x))
        return StagedTokens(self.norm(x), None, results[:-1])


class PatchMerging(nn.Module):
    """Each four siblings, which follow one another, to their parent. [B, 4·N, D] → [B, N, 2·D]."""

    def __init__(self, width: int, bias: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width, bias=bias)
        self.linear = Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x.unflatten(1, (-1, 4)).flatten(2)))
