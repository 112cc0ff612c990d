"""The encoder of SpiralNet++ (Gong et al. 2019)."""

from collections.abc import Sequence

from torch import nn

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.mesh.mesh import Mesh
from geosurf.nn.elu import Elu
from geosurf.nn.spiral import SpiralConv


@register_backbone("spiral")
class SpiralNet(ConvBackbone):
    """Spiral convolution, ELU and pooling for each of ``channels``, on any mesh."""

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int] = (32, 32, 32, 64),
        length: int = 9,
        dilation: int = 1,
        bias: bool = True,
        coarsen: int = 0,
    ) -> None:
        def stage(mesh: Mesh, narrow: int, wide: int) -> list[nn.Module]:
            return [SpiralConv(mesh, narrow, wide, length, dilation, bias), Elu()]

        super().__init__(surface, in_channels, channels, stage, coarsen=coarsen)
