"""The encoder of the Spherical U-Net (Zhao et al. 2019), which is a baseline of X-SiT."""

from collections.abc import Sequence
from functools import partial

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.mesh.mesh import Mesh
from geosurf.nn.spherical import spherical_stage


@register_backbone("spherical")
class SphericalEncoder(ConvBackbone):
    """Two normalised one-ring convolutions for each of ``channels``, with pooling between, on icospheres."""

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int] = (32, 64, 128, 256, 512),
        bias: bool = True,
        coarsen: int = 0,
    ) -> None:
        super().__init__(
            surface, in_channels, channels, partial(spherical_stage, bias=bias), pool_last=False, coarsen=coarsen
        )
