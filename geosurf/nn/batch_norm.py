"""Batch normalisation for maps whose channels come last."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from geosurf.nn.kernels import are_ordinary, is_tracing, is_transformed


class VertexBatchNorm(nn.BatchNorm1d):
    """Each channel standardised over subjects and vertices, then scaled and shifted. [B, V, C] → [B, V, C].

    Parameters
    ----------
    channels
        C.
    bias
        With False nothing is added or subtracted: a channel is divided by its root mean square.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> round(gs.nn.VertexBatchNorm(3)(5 * torch.randn(4, 162, 3)).std().item(), 2)
    1.0
    """

    def __init__(self, channels: int, bias: bool = True) -> None:
        super().__init__(channels, momentum=0.15)
        if not bias:
            self.register_parameter("bias", None)

    def forward(self, x: Tensor) -> Tensor:
        assert self.running_var is not None and self.momentum is not None
        tracks = is_tracing() or is_transformed(self.running_var) or not is_transformed(x)
        if self.training and not tracks:
            warnings.warn("Inside torch.func, batch normalisation does not learn its running statistics.", stacklevel=1)
        if self.bias is None and self.training:
            square = x.to(self.weight.dtype).square().mean(dim=(0, 1))
            if tracks:
                self.running_var.lerp_(square.detach(), self.momentum)
            return x * (self.weight * torch.rsqrt(square + self.eps)).to(x.dtype)
        if self.training and not tracks:
            y = nn.functional.batch_norm(x.flatten(0, 1), None, None, self.weight, self.bias, True, eps=self.eps)
        else:
            y = super().forward(x.flatten(0, 1))
        return _UntrackedView.apply(y, x.shape) if self.training and are_ordinary(y) else y.view(x.shape)


class _UntrackedView(torch.autograd.Function):
    """For a tensor that nothing else uses. After a tracked view, an activation in place copies the whole gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(y: Tensor, shape: torch.Size) -> Tensor:
        return y.view(shape).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.reshape(-1, gradient.shape[2]), None
