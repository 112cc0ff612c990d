"""What the spiral, spherical and graph backbones share: stages of convolution on ever coarser meshes."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor, nn

from geosurf.backbones.base import Backbone
from geosurf.mesh.hierarchy import cells
from geosurf.mesh.mesh import Mesh
from geosurf.nn.pooling import MeshPool
from geosurf.nn.stages import stage_meshes
from geosurf.nn.tokens import TokenLayout, Tokens


class ConvBackbone(Backbone):
    """The layers ``stage(mesh, in_channels, out_channels)`` for each of ``channels``, each followed by pooling.

    There are fewer stages where the mesh runs out. The tokens are the vertices of the last mesh, and each stands for
    the vertices of the surface that lie nearest to it.
    """

    attribution = "lrp"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int],
        stage: Callable[[Mesh, int, int], Sequence[nn.Module]],
        pool_last: bool = True,
    ) -> None:
        super().__init__()
        meshes = stage_meshes(surface, channels)
        self.layers, steps = nn.Sequential(), []
        for mesh, width in zip(meshes, channels, strict=False):
            self.layers.extend(nn.Sequential(*stage(mesh, in_channels, width)))
            in_channels = width
            if mesh is not meshes[-1] or (pool_last and mesh.part.coarser):
                self.layers.append(MeshPool(mesh))
                steps.append(mesh.part.pooling)
        count = surface.part.n_vertices
        table = cells(count, steps)
        vertices = np.vstack([np.where(table < 0, -1, table + part * count) for part in range(surface.n_parts)])
        self.layout = TokenLayout(surface, vertices, in_channels)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.layers(x))
