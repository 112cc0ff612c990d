"""What the spiral, spherical and graph backbones share: stages of convolution on ever coarser meshes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.backbones.base import Backbone
from geosurf.errors import InputError
from geosurf.mesh.hierarchy import Pooling, cells
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.vertex_sets import on_every_part, padded_columns
from geosurf.nn.convolution import MeshConv
from geosurf.nn.pooling import MeshAverage, MeshPool
from geosurf.nn.stages import stage_meshes
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens

_VALUES_PER_PASS = 3 * 2**20
_LARGEST_FIELD_TABLE = 2**21
_POINTWISE = nn.ELU | nn.ReLU | nn.LeakyReLU | nn.BatchNorm1d


class ConvBackbone(Backbone):
    """The layers ``stage(mesh, in_channels, out_channels)`` for each of ``channels``, each followed by pooling.

    There are fewer stages where the mesh runs out. The tokens are the vertices of the last mesh, and each stands for
    the vertices of the surface that lie nearest to it. Smooth maps can first be pooled ``coarsen`` times, each of which
    saves three quarters of the work.
    """

    attribution = "lrp-gamma"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int],
        stage: Callable[[Mesh, int, int], Sequence[nn.Module]],
        pool_last: bool = True,
        coarsen: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(coarsen, int) or coarsen < 0:
            raise InputError(f"coarsen is how often the maps are pooled first, 0 or more; got {coarsen!r}.")
        *skipped, first = surface.hierarchy(coarsen + 1)
        meshes = stage_meshes(first, channels)
        self.layers, steps = nn.Sequential(*map(MeshPool, skipped)), [mesh.part.pooling for mesh in skipped]
        widths = [*[in_channels] * len(skipped), *channels]
        for mesh, width in zip(meshes, channels, strict=False):
            self.layers.extend(nn.Sequential(*stage(mesh, in_channels, width)))
            in_channels = width
            if mesh is not meshes[-1] or (pool_last and mesh.part.coarser):
                self.layers.append(MeshPool(mesh))
                steps.append(mesh.part.pooling)
        self._steps, self._widths = steps, widths[: len(steps)]
        if (field := _receptive_fields(self.layers)) is not None:
            field = on_every_part(field, surface.part.n_vertices, surface.n_parts)
        self.layout = TokenLayout(surface, _cells(surface, steps), in_channels, field=field)
        if not any(isinstance(layer, nn.BatchNorm1d) for layer in self.modules()):
            self.scans_per_pass = max(1, _VALUES_PER_PASS // (first.n_vertices * channels[0]))

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.layers(x))

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """What each pooling takes in: a token for each vertex of its mesh."""
        surface = self.layout.surface
        return tuple(
            TokenLayout(surface, _cells(surface, self._steps[:level]), width)
            for level, width in enumerate(self._widths)
        )

    def forward_stages(self, x: Tensor) -> StagedTokens:
        stages = []
        for layer in self.layers:
            if isinstance(layer, MeshPool):
                stages.append(x)
            x = layer(x)
        return StagedTokens(x, None, stages)


def _cells(surface: Mesh, steps: Sequence[Pooling]) -> NDArray[np.int64]:
    count = surface.part.n_vertices
    return on_every_part(cells(count, steps), count, surface.n_parts)


def _receptive_fields(layers: nn.Sequential) -> NDArray[np.int64] | None:
    """The vertices that each token of one part depends on; None if a layer's reach is unknown or too wide to list."""
    if not all(isinstance(layer, MeshConv | MeshAverage | _POINTWISE) for layer in layers):
        return None
    last, *earlier = (layer.stencil for layer in reversed(layers) if isinstance(layer, MeshConv | MeshAverage))
    reach = last.pattern
    for stencil in earlier:
        reach = reach @ stencil.pattern
        if reach.shape[0] * np.diff(reach.indptr).max() > _LARGEST_FIELD_TABLE:
            return None
    return padded_columns(reach)
