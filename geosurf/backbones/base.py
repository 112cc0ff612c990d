"""The contract of a backbone, and the registry of them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens
from geosurf.registry import Registry


class Backbone(nn.Module):
    """Vertex maps to tokens.

    A subclass is built as ``cls(surface, in_channels, **options)``, where every option has a default that JSON can
    hold, and sets :attr:`layout`.

    Parameters
    ----------
    surface
        The mesh on which the maps lie.
    in_channels
        C, the number of maps of each scan.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> class PatchLinear(gs.Backbone):
    ...     def __init__(self, surface, in_channels, width=8):
    ...         super().__init__()
    ...         self.layout = gs.TokenLayout(surface, surface.patches(0), width)
    ...         self.embed = gs.nn.PatchEmbedding(surface.patches(0), in_channels, width)
    ...     def forward(self, x):
    ...         return gs.Tokens(self.embed(x))
    >>> PatchLinear(gs.Cortex(2), 3)(torch.zeros(4, 324, 3)).local.shape
    torch.Size([4, 40, 8])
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

    def forward_whole(self, x: Tensor) -> Tokens:
        """The result of :meth:`forward` for a head that reads no local token, so that they may be left empty."""
        return self(x)

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The layout of each earlier stage that :meth:`forward_stages` gives, finest first."""
        return ()

    def forward_stages(self, x: Tensor) -> StagedTokens:
        """The result of :meth:`forward` as :class:`StagedTokens`, for heads that answer at every vertex.

        A backbone that leaves this and :meth:`stage_layouts` alone offers only its last tokens.
        """
        return StagedTokens(*self(x))

    def before_training(self, batches: Iterable[Tensor]) -> None:
        """Hook: called once, without gradients, with the normalised training maps, to learn fixed statistics."""


BACKBONES = Registry(Backbone, "geosurf.backbones")
LOADING = ContextVar("loading", default=False)
"""True while a backbone is built to take stored weights, so that it need not compute what they will replace."""


@contextmanager
def loading() -> Iterator[None]:
    """Sets :data:`LOADING`."""
    token = LOADING.set(True)
    try:
        yield
    finally:
        LOADING.reset(token)


def register_backbone(name: str, *, listed: bool = True) -> Callable[[type[Backbone]], type[Backbone]]:
    """A class decorator that makes a :class:`Backbone` available to estimators, commands and benchmarks.

    Parameters
    ----------
    name
        What ``backbone=`` then takes, and what a saved model records.
    listed
        False leaves it out of :func:`list_backbones`, for a part that only one preset can use.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> @gs.register_backbone("each-vertex")
    ... class EachVertex(gs.Backbone):
    ...     def __init__(self, surface, in_channels):
    ...         super().__init__()
    ...         self.layout = gs.TokenLayout(surface, np.arange(surface.n_vertices)[:, None], in_channels)
    ...     def forward(self, x):
    ...         return gs.Tokens(x)
    >>> "each-vertex" in gs.list_backbones()
    True
    """
    return BACKBONES.register(name, listed=listed)


def list_backbones() -> list[str]:
    """The names that ``backbone=`` takes, sorted, with those of your own.

    Examples
    --------
    >>> import geosurf as gs
    >>> "spiral" in gs.list_backbones()
    True
    """
    return BACKBONES.names()
