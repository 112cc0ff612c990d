"""An encoder whose tokens know their own part of the surface and no other."""

from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.vertex_sets import averaging, membership, padded_columns
from geosurf.nn.neighbourhoods import touching
from geosurf.nn.patches import PatchEmbedding, Positions, patch_grid
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens


@register_backbone("local")
class LocalEncoder(Backbone):
    """SiT without attention: each token depends on its own patch and on ``rings`` rings of patches around it.

    With global attention a token depends on the whole surface, and "this patch looks like that one" is then not about
    the patch alone. Here each of the first ``rings`` of the ``depth`` blocks also sees the mean of the touching tokens.
    """

    attribution = "lrp"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        width: int = 32,
        depth: int = 1,
        rings: int = 0,
        grid: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if width < 2 or not 0 <= rings <= depth:
            raise InputError(
                f"The local encoder needs a width of at least 2, and from 0 rings to as many as its depth; got width "
                f"{width}, depth {depth} and {rings} rings."
            )
        patches = surface.patches(patch_grid(surface, grid))
        field = membership(patches, surface.n_vertices)
        ring = touching(field, surface)
        for _ in range(rings):
            field = ring @ field
        self.layout = TokenLayout(surface, patches, width, field=padded_columns(field))
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.positions = Positions(len(patches), width, scale=0.2) if bias else nn.Identity()
        self.blocks = nn.Sequential(
            *(
                LocalBlock(width, MeshAverage(averaging(ring)) if block < rings else None, bias)
                for block in range(depth)
            )
        )

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.blocks(self.positions(self.embedding(x))))

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The embedded patches."""
        return (TokenLayout(self.layout.surface, self.layout.vertices, self.layout.width),)

    def forward_stages(self, x: Tensor) -> StagedTokens:
        patches = self.embedding(x)
        return StagedTokens(self.blocks(self.positions(patches)), None, [patches])


class LocalBlock(nn.Module):
    """``x + MLP(x, mean of x around it)``, after a layer norm. [B, N, D] → [B, N, D]."""

    def __init__(self, width: int, around: MeshAverage | None, bias: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, bias=bias)
        self.own = nn.Linear(width, 2 * width, bias=bias)
        self.around = around and nn.Sequential(around, nn.Linear(width, 2 * width, bias=False))
        self.out = nn.Sequential(nn.GELU(), nn.Linear(2 * width, width, bias=bias))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.out(self.own(normed) if self.around is None else self.own(normed) + self.around(normed))
