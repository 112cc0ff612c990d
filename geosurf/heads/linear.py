"""The plain decoder: one linear layer."""

from typing import Literal

from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("linear")
class LinearHead(Head):
    """A linear layer on pooled tokens, for classes or regression.

    ``pool`` is ``whole`` (the class token), ``mean`` (the average local token) or ``flatten`` (a weight for each
    place); ``auto`` takes ``whole`` where the backbone has a class token, and otherwise ``flatten``.
    """

    tasks = ("binary", "multiclass", "regression")

    def __init__(
        self,
        layout: TokenLayout,
        num_outputs: int,
        pool: Literal["auto", "whole", "mean", "flatten"] = "auto",
        bias: bool = True,
    ) -> None:
        super().__init__(layout, num_outputs)
        self.pool = ("whole" if layout.n_whole and not layout.covariates else "flatten") if pool == "auto" else pool
        counts = {"whole": layout.n_whole, "mean": 1, "flatten": layout.n_local}
        if not counts.get(self.pool):
            usable = ", ".join(name for name, count in counts.items() if count)
            raise InputError(f"The linear head can't use pool={pool!r} with this backbone. Choose from {usable}.")
        self.average = nn.AdaptiveAvgPool1d(1)
        self.linear = nn.Linear(counts[self.pool] * layout.width, num_outputs, bias=bias)

    def forward(self, tokens: Tokens) -> Tensor:
        pooled = tokens.whole if self.pool == "whole" and tokens.whole is not None else tokens.local
        if self.pool == "mean":
            pooled = self.average(pooled.transpose(1, 2))
        return self.linear(pooled.flatten(1))
