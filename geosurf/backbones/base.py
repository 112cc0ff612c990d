"""The contract of a backbone, and the registry of them."""

from collections.abc import Iterable

from torch import Tensor, nn

from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.registry import Registry


class Backbone(nn.Module):
    """Vertex maps to tokens.

    A subclass is built as ``cls(surface, in_channels, **options)``, where every option has a default that JSON can
    hold, and sets :attr:`layout`.
    """

    layout: TokenLayout

    attribution = "integrated-gradients"
    """The method that explains a model with this backbone when its head has no evidence of its own."""

    scans_per_pass: int | None = None
    """On a CPU, how many scans go through at once, so that activations stay in the cache; None for a whole batch.

    The gradients of a batch's passes add up, so this is only for backbones that use no statistics of the batch.
    """

    def forward(self, x: Tensor) -> Tokens:
        """Normalised maps [B, V, C], zero on the medial wall, to tokens."""
        raise NotImplementedError

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The layout of each earlier stage that :meth:`forward_stages` gives, finest first."""
        return ()

    def forward_stages(self, x: Tensor) -> Tokens:
        """The result of :meth:`forward` as :class:`StagedTokens`, for heads that answer at every vertex.

        A backbone that leaves this and :meth:`stage_layouts` alone offers only its last tokens.
        """
        return self(x)

    def before_training(self, batches: Iterable[Tensor]) -> None:
        """Hook: called once, without gradients, with the normalised training maps, to learn fixed statistics."""


BACKBONES = Registry(Backbone, "geosurf.backbones")
register_backbone = BACKBONES.register
list_backbones = BACKBONES.names
