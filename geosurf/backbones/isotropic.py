"""The encoder of the default segmenter."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.isotropic import isotropic_stage
from geosurf.nn.modes import WithResiduals


@register_backbone("isotropic")
class IsotropicEncoder(ConvBackbone):
    """A normalised convolution without direction, and pooling, for each of ``channels``, on any mesh.

    Beside each map it sees what is left of it without the training scans' first ``modes`` principal components,
    in units of its own spread.
    """

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        channels: Sequence[int] = (8, 16, 16),
        modes: int = 6,
        bias: bool = True,
    ) -> None:
        if not 0 <= modes <= 100:
            raise InputError(f"modes is the number of principal components, from 0 to 100; got {modes}.")
        super().__init__(surface, (2 if modes else 1) * in_channels, channels, partial(isotropic_stage, bias=bias))
        if modes:
            self.layers.insert(0, WithResiduals(surface.n_vertices, in_channels, modes))
            self.layout = replace(self.layout, field=None)

    def before_training(self, batches: Iterable[Tensor]) -> None:
        if isinstance(first := self.layers[0], WithResiduals):
            first.residuals.learn(batches)
