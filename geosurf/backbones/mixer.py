"""A narrow encoder that can be pretrained on a few hundred people."""

from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.patches import PatchEmbedding, patch_grid
from geosurf.nn.tokens import TokenLayout, Tokens


@register_backbone("mixer")
class PatchMixer(Backbone):
    """SiT's patch embedding, and a class token that mixes all patches through weights of each place's own.

    Attention treats all places alike at first, and needs thousands of people to learn how they vary together. Here
    filling in hidden patches teaches the class token those few ways directly, as principal components would.
    """

    attribution = "lrp"

    def __init__(
        self, surface: Mesh, in_channels: int, width: int = 16, grid: int | None = None, bias: bool = True
    ) -> None:
        super().__init__()
        if width < 2:
            raise InputError(f"The mixer needs a width of at least 2; got {width}.")
        patches = surface.patches(patch_grid(surface, grid))
        self.layout = TokenLayout(surface, patches, width, n_whole=1, field=patches)
        self.embedding = PatchEmbedding(patches, in_channels, width, bias)
        self.mix = nn.Linear(len(patches) * width, width, bias)
        self.hidden, self.activation, self.out = (
            nn.Linear(width, 2 * width, bias),
            nn.GELU(),
            nn.Linear(2 * width, width, bias),
        )
        # Random weights stay so in the directions that a small cohort does not span, and are noise for new people.
        self.mix.weight.data *= 0.02
        self.out.weight.data *= 0.1

    def forward(self, x: Tensor) -> Tokens:
        local = self.embedding(x)
        whole = self.mix(local.flatten(1))
        return Tokens(local, (whole + self.out(self.activation(self.hidden(whole))))[:, None])
