"""The decoder of a U-Net (Ronneberger et al. 2015), on the levels of any mesh and after any backbone."""

from collections.abc import Sequence

from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import register_head
from geosurf.heads.vertex import PlaceGains, VertexHead
from geosurf.mesh.hierarchy import cells
from geosurf.nn.isotropic import isotropic_stage
from geosurf.nn.pooling import MeshUnpool
from geosurf.nn.products import Linear
from geosurf.nn.spherical import spherical_stage
from geosurf.nn.stages import stage_meshes
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.nn.transfer import SkipConnections, nearest_level

CONVOLUTIONS = {"isotropic": isotropic_stage, "spherical": spherical_stage}
_MOST_LEVELS = 12


@register_head("unet")
class UNetDecoder(VertexHead):
    """From the coarsest tokens up to the vertices: unpool, add the stages of that scale, and convolve.

    ``channels`` are the widths from the finest level down, and the last serves any further level. ``convolution`` is
    ``isotropic``, or ``spherical`` for the Spherical U-Net's. With ``place`` the head knows where each vertex lies,
    which suits labels that belong to a place; a segmenter sets it from the labels.
    """

    def __init__(
        self,
        layout: TokenLayout,
        num_outputs: int,
        channels: Sequence[int] = (8, 16, 16),
        convolution: str = "isotropic",
        place: bool = False,
    ) -> None:
        if convolution not in CONVOLUTIONS:
            raise InputError(f"The U-Net's convolution is {' or '.join(CONVOLUTIONS)}; got {convolution!r}.")
        surface = stage_meshes(layout.surface, channels)[0]
        super().__init__(layout, num_outputs, channels[0], place)
        meshes = surface.hierarchy(_MOST_LEVELS)
        meshes = meshes[: nearest_level(layout.n_local, [mesh.n_vertices for mesh in meshes]) + 1]
        widths = [channels[min(level, len(channels) - 1)] for level in range(len(meshes))]
        tables = [cells(surface.n_vertices, [mesh.pooling for mesh in meshes[:level]]) for level in range(len(meshes))]
        self.skips = SkipConnections([*layout.stages, layout], tables, widths)
        self.levels = nn.ModuleList()
        for level, (mesh, width) in enumerate(zip(meshes, widths, strict=True)):
            gains = [PlaceGains(mesh.n_vertices, width)] if place else []
            up = [Linear(width, widths[level - 1]), MeshUnpool(meshes[level - 1])] if level else []
            self.levels.append(nn.Sequential(*gains, *CONVOLUTIONS[convolution](mesh, width, width), *up))

    def features(self, tokens: Tokens) -> Tensor:
        return self.skips([*tokens.stages, tokens.local], self.levels)
