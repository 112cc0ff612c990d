"""The inputs of the linear baselines: every vertex, or each region's mean."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.vertex_sets import padded_columns
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.tokens import TokenLayout, Tokens


@register_backbone("vertices", listed=False)
class Vertices(Backbone):
    """Each vertex is a token."""

    attribution = "lrp"

    def __init__(self, surface: Mesh, in_channels: int) -> None:
        super().__init__()
        each = np.arange(surface.n_vertices)[:, None]
        self.layout = TokenLayout(surface, each, in_channels, field=each)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(x)


@register_backbone("regions", listed=False)
class Regions(Backbone):
    """Each region's mean is a token. ``atlas`` gives each vertex's region, where these are not the surface's own."""

    attribution = "lrp"

    def __init__(self, surface: Mesh, in_channels: int, atlas: Sequence[int] | None = None) -> None:
        from geosurf.anatomy.regions import area_shares  # which needs pandas, unlike the other backbones

        super().__init__()
        own = None if atlas is None else Atlas(np.array(atlas), tuple(map(str, range(max(atlas) + 1))))
        shares = area_shares(surface, own)
        self.means = MeshAverage(shares)
        self.layout = TokenLayout(surface, padded_columns(shares), in_channels, field=padded_columns(shares))

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.means(x))
