"""The encoder of the default segmenter."""

from collections.abc import Sequence
from functools import partial

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.mesh.mesh import Mesh
from geosurf.nn.isotropic import isotropic_stage


@register_backbone("isotropic")
class IsotropicEncoder(ConvBackbone):
    """A normalised convolution without direction, and pooling, for each of ``channels``, on any mesh."""

    def __init__(
        self, surface: Mesh, in_channels: int, channels: Sequence[int] = (8, 16, 32, 32), bias: bool = True
    ) -> None:
        super().__init__(surface, in_channels, channels, partial(isotropic_stage, bias=bias))
