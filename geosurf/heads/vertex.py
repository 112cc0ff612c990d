"""What the heads that answer at every vertex share."""

import torch
from torch import Tensor, nn

from geosurf.heads.base import Examples, Head
from geosurf.nn.products import Linear
from geosurf.nn.tokens import TokenLayout, Tokens


class VertexHead(Head):
    """``prior + W features(tokens)``: outputs [B, V, num_outputs] from ``width`` features at each vertex.

    The prior is what the task expects before it sees a scan: one for each vertex with ``place``, or else one for all.
    """

    tasks = ("segmentation", "reconstruction")
    needs_stages = True

    prior: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, width: int, place: bool) -> None:
        super().__init__(layout, num_outputs)
        self.out = Linear(width, num_outputs)
        # Training starts from the prior: a rare label would otherwise spend its first steps on becoming rare.
        self.out.weight.data *= 0.1
        nn.init.zeros_(self.out.bias)
        self.register_buffer("prior", torch.zeros(layout.surface.n_vertices if place else 1, num_outputs))

    def features(self, tokens: Tokens) -> Tensor:
        """[B, V, width]."""
        raise NotImplementedError

    def forward(self, tokens: Tokens) -> Tensor:
        return self.out(self.features(tokens)) + self.prior

    def before_training(self, training: Examples) -> None:
        self.prior.copy_(self.task.prior(training.values, by_place=len(self.prior) > 1))


class PlaceGains(nn.Module):
    """``x · (1 + g)`` with a learned g for each place and channel. [B, N, D] → [B, N, D].

    The same fold means one label here and another there. Shared weights can't know that, and these gains can.
    """

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.zeros(count, width))

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.gains)
