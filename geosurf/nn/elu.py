"""The ELU of SpiralNet++. In bf16 on a CPU, torch's own takes longer than the convolution before it."""

from typing import Any

import torch
from torch import Tensor, nn

from geosurf.nn.kernels import are_ordinary


class Elu(nn.ELU):
    """``max(x, exp(min(x, 0)) − 1)``, in place."""

    def __init__(self) -> None:
        super().__init__(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.dtype == torch.bfloat16 and are_ordinary(x) and x.is_contiguous():
            return _ThroughExp.apply(x)
        return super().forward(x)


class _ThroughExp(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        # exp in fp32 is as exact as bf16 can show, and several times faster than expm1. Pieces stay in the cache.
        for piece in x.view(-1).split(2**18):
            torch.maximum(piece, piece.float().clamp_(max=0).exp_().sub_(1).to(x.dtype), out=piece)
        return x

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.mark_dirty(*inputs)
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(dy, 1, 1, 1, True, *ctx.saved_tensors)
