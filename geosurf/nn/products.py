"""Dense matrix products by the faster of torch's two CPU libraries.

torch gives fp32 products to MKL, which leaves AVX-512 unused on AMD's processors, and bf16 ones to oneDNN, which uses
it everywhere. Here large fp32 products go to oneDNN too, through the private operator that ``torch.compile`` uses.
``benchmarks/shortcuts.py`` measures what that gains.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.nn.kernels import Gradients, Kernel, are_ordinary

_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEWEST_STEPS = 2**22
"""Below this many multiplications, oneDNN's set-up costs more than it saves."""


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse the few megabytes of a product or a tile, which it would give back and then fault in again.

    It keeps at most twice as much free memory as the largest block, up to 32 MiB, that it has seen freed (mallopt(3)).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def suits_onednn(like: Tensor, rows: int, inner: int, columns: int) -> bool:
    """Whether a product of this size, of tensors like this one, is taken from MKL."""
    large = rows * inner * columns >= _FEWEST_STEPS and min(rows, inner, columns) >= 16
    return _HAS_AVX512 and large and like.is_cpu and like.dtype == torch.float32


def product(a: Tensor, b: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """``a @ b + bias`` for [M, K] and [K, N], without a gradient."""
    keep_freed_memory()
    if not suits_onednn(a, len(a), len(b), b.shape[1]):
        result = torch.mm(a, b, out=out)
        return result if bias is None else result.add_(bias)
    if bias is None and not a.is_contiguous() and b.numel() < a.numel():
        # The operator copies its first factor into rows, so that had better be the smaller one.
        result = product(b.T.contiguous(), a.T).T
    else:
        # It takes its second factor by rows or by columns, and ignores the bias's stride.
        weight, bias = b.T if b.is_contiguous() else b.T.contiguous(), None if bias is None else bias.contiguous()
        result = torch.ops.mkldnn._linear_pointwise(a, weight, bias, "none", [], "")
    return result if out is None else out.copy_(result)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` for [M, K] and [K, N] by :func:`product`, with gradients."""
    if are_ordinary(a, b) and not torch.is_autocast_enabled("cpu") and suits_onednn(b, len(a), *b.shape):
        return _Product()(a, b)
    return a @ b


class _Product(Kernel):
    def plain(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return product(a, b)

    def backward(self, dy: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return product(dy, b.T) if self.needs[0] else None, product(a.T, dy) if self.needs[1] else None


class Linear(nn.Linear):
    """``nn.Linear`` by :func:`product`."""

    def forward(self, x: Tensor) -> Tensor:
        if are_ordinary(x) and not torch.is_autocast_enabled("cpu"):
            rows = x.shape[:-1].numel()
            if x.shape[-1] == self.in_features and suits_onednn(x, rows, self.in_features, self.out_features):
                return _Affine()(x.contiguous().view(rows, -1), self.weight, self.bias).unflatten(0, x.shape[:-1])
        return super().forward(x)


class _Affine(Kernel):
    def plain(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return functional.linear(x, weight, bias)

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return product(x, weight.T, bias)

    def backward(self, dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> Gradients:
        for_x, for_weight, for_bias = self.needs
        return (
            product(dy, weight) if for_x else None,
            product(x.T, dy).T if for_weight else None,
            dy.sum(dim=0) if for_bias else None,
        )
