"""A linear decoder that uses few places, so that a backbone's maps can be read."""

import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import Evidence, Examples, Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("sparse-linear")
class SparseLinearHead(Head):
    """A weight vector w_i for each place, under the group elastic net Σ_i (sparsity · ‖w_i‖ + ridge · ‖w_i‖²).

    On a few hundred people, the plain linear head learns the training scans by heart through weights all over the
    cortex, and faithful maps then show just that. Here the weights start from zero, and a place must earn its own.
    The evidence is w_i · (x_i − the training controls' mean x_i).
    """

    tasks = ("binary", "multiclass", "regression")

    usual: Tensor

    def __init__(
        self, layout: TokenLayout, num_outputs: int, sparsity: float = 0.1, ridge: float = 3.0, bias: bool = True
    ) -> None:
        super().__init__(layout, num_outputs)
        if sparsity < 0 or ridge < 0:
            raise InputError(f"sparsity and ridge must be at least 0; got {sparsity} and {ridge}.")
        self.sparsity, self.ridge = sparsity, ridge
        self.linear = nn.Linear(layout.n_local * layout.width, num_outputs, bias=bias)
        # All but zero, so that the backbone has a gradient from the first step.
        nn.init.normal_(self.linear.weight, std=1e-4)
        self.register_buffer("usual", torch.zeros(layout.n_local, layout.width))

    def forward(self, tokens: Tokens) -> Tensor:
        return self.linear(tokens.local.flatten(1))

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        squares = self.linear.weight.unflatten(1, self.usual.shape).square().sum(dim=(0, 2))
        penalty = self.sparsity * (squares + 1e-12).sqrt().sum() + self.ridge * squares.sum()
        return super().loss(outputs, targets, weights) + penalty

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        local = ((tokens.local - self.usual) * self.linear.weight[target].view_as(self.usual)).sum(dim=2)
        return Evidence(local, self.linear(self.usual.flatten())[target].expand(len(local)))

    def before_scoring(self, training: Examples) -> None:
        total, count = torch.zeros_like(self.usual), 0
        for tokens, _, _ in training.of_class(0) if self.num_outputs > 1 else training:
            total, count = total + tokens.local.sum(dim=0), count + len(tokens.local)
        self.usual.copy_(total / count)
