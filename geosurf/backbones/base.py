"""The contract of a backbone, and the registry of them."""

from torch import Tensor, nn

from geosurf.nn.registry import Registry
from geosurf.nn.tokens import TokenLayout, Tokens


class Backbone(nn.Module):
    """Vertex maps to tokens.

    A subclass is built as ``cls(surface, in_channels, **options)``, where every option has a default that JSON can
    hold, and sets :attr:`layout`.
    """

    layout: TokenLayout

    attribution = "integrated-gradients"
    """The method that explains a model with this backbone when its head has no evidence of its own."""

    def forward(self, x: Tensor) -> Tokens:
        """Normalised maps [B, V, C], zero on the medial wall, to tokens."""
        raise NotImplementedError


BACKBONES = Registry(Backbone, "geosurf.backbones")
register_backbone = BACKBONES.register
list_backbones = BACKBONES.names
