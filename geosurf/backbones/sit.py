"""The Surface Vision Transformer (Dahan et al. 2022), which is the encoder of X-SiT."""

import math
from typing import Literal, Self

import numpy as np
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

    With ``skip_wall``, patches that lie wholly outside the mask stay out of attention, and their tokens are zero. Under
    a head that allows it, each training step leaves out the share ``patch_dropout`` of the others in the same way.
    """

    attribution = "occlusion"
    attended: Tensor | None
    """The patches that take part in attention, unless all do."""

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
        skip_wall: bool = False,
        patch_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if size not in WIDTHS:
            raise InputError(f"SiT comes in the sizes {' and '.join(WIDTHS)}; got {size!r}. Or set width and depth.")
        width = WIDTHS[size] if width is None else width
        if width < 2 or depth < 1:
            raise InputError(f"SiT needs a width of at least 2 and a depth of at least 1; got {width} and {depth}.")
        if not 0 <= patch_dropout < 1:
            raise InputError(f"patch_dropout is a share from 0 to below 1; got {patch_dropout}.")
        heads = head_count(width) if heads is None else heads
        patches = surface.patches(patch_grid(surface, grid))
        self.layout = TokenLayout(surface, patches, width, n_whole=1, dropout=patch_dropout)
        inside = np.flatnonzero(self.layout.on_surface)
        skips = skip_wall and len(inside) < len(patches)
        self.register_buffer("attended", torch.tensor(inside) if skips else None, persistent=False)
        self.scans_per_pass = scans_in_cache(len(patches), width)
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.class_token = nn.Parameter(torch.randn(1, 1, width)) if bias else None
        self.positions = Positions(len(patches), width) if bias else nn.Identity()
        self.blocks = nn.Sequential(*(TransformerBlock(width, heads, dropout, bias) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, bias=bias)

    def train(self, mode: bool = True) -> Self:
        seen = math.ceil(self.layout.n_local * (1 - mode * self.layout.dropout))
        self.scans_per_pass = scans_in_cache(seen, self.layout.width)
        return super().train(mode)

    def forward(self, x: Tensor, whole_only: bool = False) -> Tokens:
        if not whole_only:
            staged = self.forward_stages(x)
            return Tokens(staged.local, staged.whole)
        tokens, _ = self._sequence(self.embedding(x))
        *earlier, last = self.blocks
        for block in earlier:
            tokens = block(tokens)
        return Tokens(tokens[:, :0], self.norm(last(tokens, 1)))

    def forward_whole(self, x: Tensor) -> Tokens:
        """The last block works for the class token alone. A subclass with other steps takes them all."""
        is_plain = type(self).forward is SiT.forward and type(self).forward_stages is SiT.forward_stages
        return self(x, whole_only=True) if is_plain and type(self.blocks[-1]) is TransformerBlock else self(x)

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The embedded patches, before attention mixes them."""
        return (TokenLayout(self.layout.surface, self.layout.vertices, self.layout.width),)

    def forward_stages(self, x: Tensor) -> StagedTokens:
        embedded = self.embedding(x)
        tokens, places = self._sequence(embedded)
        whole, local = self.norm(self.blocks(tokens)).tensor_split([1], dim=1)
        if places is not None:
            local = torch.zeros_like(embedded, dtype=local.dtype).scatter(1, places.expand_as(local), local)
        return StagedTokens(local, whole, [embedded])

    def _sequence(self, embedded: Tensor) -> tuple[Tensor, Tensor | None]:
        """The class token, then the patches that attention sees; and, unless it sees all, their places [B, n, 1]."""
        patches, places = self.positions(embedded), None
        if self.attended is not None:
            patches, places = patches.index_select(1, self.attended), self.attended[None, :, None]
        if self.training and self.layout.dropout:
            count = max(round(patches.shape[1] * (1 - self.layout.dropout)), 1)
            kept = torch.rand(patches.shape[:2], device=patches.device).topk(count).indices[..., None]
            patches = patches.take_along_dim(kept, dim=1)
            places = kept if self.attended is None else self.attended[kept]
        first = patches.new_zeros(1, 1, self.layout.width) if self.class_token is None else self.class_token
        return torch.cat([first.expand(patches.shape[0], -1, -1), patches], dim=1), places
