"""A narrow encoder that can be pretrained on a few hundred people."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.patches import PatchEmbedding, patch_grid
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens


@register_backbone("mixer")
class PatchMixer(Backbone):
    """Half of a token describes its patch, and half is what the whole surface leads one to expect there.

    The first half holds the patch's principal components. The second passes through ``rank`` numbers, with weights of
    each place's own. Attention treats all places alike at first, and needs thousands of people to learn how they vary
    together; here, filling in hidden patches teaches the few main ways directly.
    """

    attribution = "lrp"

    def __init__(
        self, surface: Mesh, in_channels: int, width: int = 16, rank: int = 16, grid: int | None = None
    ) -> None:
        super().__init__()
        if width < 2 or width % 2 or rank < 1:
            raise InputError(f"The mixer needs an even width, and a rank of at least 1; got {width} and {rank}.")
        patches, half = surface.patches(patch_grid(surface, grid)), width // 2
        self.layout = TokenLayout(surface, patches, width, groups=np.repeat([0, 1], half))
        self.embedding = PatchEmbedding(patches, in_channels, half, bias=False).requires_grad_(False)
        self.gather = nn.Linear(len(patches) * half, rank, bias=False)
        self.spread = nn.Linear(rank, len(patches) * half, bias=False)
        # Starting as each other's transpose, the two stay near a projection, which treats new people like the old.
        nn.init.normal_(self.gather.weight, std=0.3 / self.gather.in_features**0.5)
        self.spread.weight.data.copy_(self.gather.weight.T)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.forward_stages(x).local)

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The patches' own halves."""
        return (TokenLayout(self.layout.surface, self.layout.vertices, self.layout.width // 2),)

    def forward_stages(self, x: Tensor) -> StagedTokens:
        own = self.embedding(x)
        expected = self.spread(self.gather(own.flatten(1))).view_as(own)
        return StagedTokens(torch.cat([own, expected], dim=2), None, [own])

    def before_training(self, batches: Iterable[Tensor]) -> None:
        """The embedding is the principal axes of all patches, scaled so that the first has unit variance."""
        weight, count = self.embedding.linear.weight, 0
        products = torch.zeros(weight.shape[1], weight.shape[1], dtype=torch.float64)
        for batch in batches:
            patches = batch[:, self.embedding.patches].reshape(-1, len(products))
            products, count = products + patches.T @ patches, count + len(patches)
        variances, axes = torch.linalg.eigh(products / count)
        weight[: len(axes)] = axes.flip(1).T[: len(weight)] / variances[-1].clamp_min(1e-12).sqrt()
