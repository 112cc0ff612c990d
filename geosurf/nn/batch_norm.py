"""Batch normalisation for maps whose channels come last."""

import torch
from torch import Tensor, nn


class VertexBatchNorm(nn.BatchNorm1d):
    """Each channel standardised over subjects and vertices, then scaled and shifted. [B, V, C] → [B, V, C].

    With ``bias=False`` nothing is added or subtracted: a channel is divided by its root mean square.
    """

    def __init__(self, channels: int, bias: bool = True) -> None:
        super().__init__(channels, momentum=0.15)
        if not bias:
            self.register_parameter("bias", None)

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None and self.training:
            assert self.running_var is not None and self.momentum is not None
            square = x.to(self.weight.dtype).square().mean(dim=(0, 1))
            self.running_var.lerp_(square.detach(), self.momentum)
            return x * (self.weight * torch.rsqrt(square + self.eps)).to(x.dtype)
        y = super().forward(x.flatten(0, 1))
        # After a tracked view, an activation in place would copy the whole gradient. Nothing else refers to y.
        return torch.ops.aten._unsafe_view(y, x.shape) if self.training else y.view(x.shape)
