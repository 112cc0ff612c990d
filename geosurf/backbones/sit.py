"""The Surface Vision Transformer (Dahan et al. 2022), which is the encoder of X-SiT."""

from typing import Literal

import torch
from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.attention import TransformerBlock, head_count, scans_in_cache
from geosurf.nn.patches import PatchEmbedding, Positions, patch_grid
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens

WIDTHS = {"tiny": 192, "small": 384}


@register_backbone("sit")
class SiT(Backbone):
    """Patches, a class token and learned positions through a transformer with global attention.

    ``size`` sets the width, unless ``width`` does; there is a head for each 64 of it, unless ``heads`` says otherwise.
    The patches are those of ``grid`` (see :meth:`Mesh.patches`), by default with about 153 vertices. ``bias=False``
    leaves out every additive term, so that there are no positions and the class token starts from zero.
    """

    attribution = "occlusion"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        size: Literal["tiny", "small"] = "tiny",
        width: int | None = None,
        depth: int = 12,
        heads: int | None = None,
        grid: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if size not in WIDTHS:
            raise InputError(f"SiT comes in the sizes {' and '.join(WIDTHS)}; got {size!r}. Or set width and depth.")
        width = WIDTHS[size] if width is None else width
        if width < 2 or depth < 1:
            raise InputError(f"SiT needs a width of at least 2 and a depth of at least 1; got {width} and {depth}.")
        heads = head_count(width) if heads is None else heads
        patches = surface.patches(patch_grid(surface, grid))
        self.layout = TokenLayout(surface, patches, width, n_whole=1)
        self.scans_per_pass = scans_in_cache(len(patches), width)
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.class_token = nn.Parameter(torch.randn(1, 1, width)) if bias else None
        self.positions = Positions(len(patches), width) if bias else nn.Identity()
        self.blocks = nn.Sequential(*(TransformerBlock(width, heads, dropout, bias) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, bias=bias)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(*self.forward_stages(x))

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The embedded patches, before attention mixes them."""
        return (TokenLayout(self.layout.surface, self.layout.vertices, self.layout.width),)

    def forward_stages(self, x: Tensor) -> StagedTokens:
        embedded = self.embedding(x)
        patches = self.positions(embedded)
        first = patches.new_zeros(1, 1, self.layout.width) if self.class_token is None else self.class_token
        tokens = self.norm(self.blocks(torch.cat([first.expand(x.shape[0], -1, -1), patches], dim=1)))
        return StagedTokens(tokens[:, 1:], tokens[:, :1], [embedded])
