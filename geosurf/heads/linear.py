"""The plain decoder: one linear layer."""

from typing import Literal

import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import Examples, Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens

_DAMPED_INPUTS = 1500


@register_head("linear")
class LinearHead(Head):
    """A linear layer on pooled tokens, for classes or regression.

    ``pool`` is ``whole`` (the class token), ``mean`` (the average local token) or ``flatten`` (a weight for each
    place); ``auto`` takes ``whole`` where the backbone has a class token, and otherwise ``flatten``.

    AdamW moves every weight at about the same pace, so the more inputs there are, the faster the output jumps and
    overfits. ``damped`` scales the inputs down, so that it learns no faster than with 1,500 of them.
    """

    tasks = ("binary", "multiclass", "regression")
    allows_dropout = True

    centre: Tensor

    def __init__(
        self,
        layout: TokenLayout,
        num_outputs: int,
        pool: Literal["auto", "whole", "mean", "flatten"] = "auto",
        bias: bool = True,
        damped: bool = False,
    ) -> None:
        super().__init__(layout, num_outputs)
        self.pool = ("whole" if layout.n_whole and not layout.covariates else "flatten") if pool == "auto" else pool
        counts = {"whole": layout.n_whole, "mean": 1, "flatten": layout.n_local}
        if not counts.get(self.pool):
            usable = ", ".join(name for name, count in counts.items() if count)
            raise InputError(f"The linear head can't use pool={pool!r} with this backbone. Choose from {usable}.")
        self.average = nn.AdaptiveAvgPool1d(1)
        self.linear = nn.Linear(counts[self.pool] * layout.width, num_outputs, bias=bias)
        if self.pool == "flatten":
            # Random weights for thousands of places are noise that a few hundred people can't train away.
            nn.init.normal_(self.linear.weight, std=1e-4)
        self.gain = min(1, _DAMPED_INPUTS / self.linear.in_features) if damped else 1
        self.register_buffer("centre", torch.zeros(self.linear.in_features))

    @property
    def needs_local(self) -> bool:
        return self.pool != "whole" or type(self) is not LinearHead

    def pooled(self, tokens: Tokens) -> Tensor:
        pooled = tokens.whole if self.pool == "whole" and tokens.whole is not None else tokens.local
        return (self.average(pooled.transpose(1, 2)) if self.pool == "mean" else pooled).flatten(1)

    def forward(self, tokens: Tokens) -> Tensor:
        centred = self.pooled(tokens) - self.centre
        if self.training and self.layout.dropout and self.pool != "whole":
            # A patch that is left out says nothing, and the others make up for it, as in any dropout.
            if self.pool == "flatten":
                centred = (centred.view_as(tokens.local) * tokens.local.any(dim=2, keepdim=True)).flatten(1)
            centred = centred / (1 - self.layout.dropout)
        return self.linear(centred * self.gain)

    def before_training(self, training: Examples) -> None:
        """Centre on the training scans: AdamW moves one bias far too slowly to offset thousands of weights."""
        if self.pool == "flatten" and self.linear.bias is not None:
            sums = (self.pooled(tokens).sum(dim=0) for tokens, _, _ in training)
            self.centre.copy_(sum(sums, torch.zeros_like(self.centre)) / len(training.labels))
