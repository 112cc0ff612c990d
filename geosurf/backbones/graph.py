"""Graph networks with mesh pooling: GCN, ChebNet and MoNet."""

from collections.abc import Sequence

from torch import nn

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.mesh.mesh import Mesh
from geosurf.nn.graph import ChebConv, GCNConv, MoNetConv

CHANNELS = (32, 64, 128, 256)


@register_backbone("gcn")
class GCN(ConvBackbone):
    """Graph convolution, ReLU and pooling for each of ``channels``, on any mesh."""

    def __init__(
        self, surface: Mesh, in_channels: int, channels: Sequence[int] = CHANNELS, bias: bool = True, coarsen: int = 0
    ) -> None:
        def stage(mesh: Mesh, narrow: int, wide: int) -> list[nn.Module]:
            return [GCNConv(mesh, narrow, wide, bias), nn.ReLU(inplace=True)]

        super().__init__(surface, in_channels, channels, stage, coarsen=coarsen)


@register_backbone("chebnet")
class ChebNet(ConvBackbone):
    """Chebyshev convolution with ``terms`` polynomials, ReLU and pooling for each of ``channels``, on any mesh."""

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int] = CHANNELS,
        terms: int = 3,
        bias: bool = True,
        coarsen: int = 0,
    ) -> None:
        def stage(mesh: Mesh, narrow: int, wide: int) -> list[nn.Module]:
            return [ChebConv(mesh, narrow, wide, terms, bias), nn.ReLU(inplace=True)]

        super().__init__(surface, in_channels, channels, stage, coarsen=coarsen)


@register_backbone("monet")
class MoNet(ConvBackbone):
    """Convolution with ``kernels`` learned Gaussians, ReLU and pooling for each of ``channels``, on any mesh."""

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int] = CHANNELS,
        kernels: int = 3,
        bias: bool = True,
        coarsen: int = 0,
    ) -> None:
        def stage(mesh: Mesh, narrow: int, wide: int) -> list[nn.Module]:
            return [MoNetConv(mesh, narrow, wide, kernels, bias), nn.ReLU(inplace=True)]

        super().__init__(surface, in_channels, channels, stage, coarsen=coarsen)
