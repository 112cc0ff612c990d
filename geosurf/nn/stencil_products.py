"""A stencil applied to maps: the plain definitions, and fast paths that work a tile at a time.

The published layers gather all neighbourhoods into one tensor, K times the size of the input, and keep it for the
backward pass. Here a tile is gathered, multiplied and dropped, and the backward pass gathers through the transposed
stencil instead of scattering.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from geosurf.nn.kernels import Gradients, Kernel
from geosurf.nn.products import product, suits_onednn
from geosurf.nn.stencil import Stencil

_NARROW = 64


class Multiply(Kernel):
    """``S x`` for a stencil of one matrix. [B, parts·sources, C] → [B, parts·targets, C]."""

    linear = True

    def __init__(self, stencil: Stencil) -> None:
        self.stencil = stencil

    def plain(self, x: Tensor) -> Tensor:
        return self.stencil.gather(x)

    def forward(self, x: Tensor) -> Tensor:
        return _gathered(self.stencil, x, x.dtype)

    def backward(self, dy: Tensor) -> Gradients:
        return [Multiply(self.stencil.transposed)(dy)]


class Convolve(Kernel):
    """``Σ_k S_k x W_kᵀ + b`` with weight [out, K·in]. [B, parts·sources, in] → [B, parts·targets, out]."""

    def __init__(self, stencil: Stencil) -> None:
        self.stencil = stencil

    def plain(self, x: Tensor, weight: Tensor, bias: Tensor | None, values: Tensor | None) -> Tensor:
        return functional.linear(self.stencil.gather(x, values), weight, bias)

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None, values: Tensor | None) -> Tensor:
        lowered = torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64
        dtype = torch.get_autocast_dtype(x.device.type) if lowered else x.dtype
        y = self.stencil.empty_result(x, len(weight), dtype)
        flat, matrix = y.flatten(0, 1), weight.to(dtype).T.contiguous()
        for rows, block in self.stencil.tiles(x, dtype, values):
            product(block, matrix, None if bias is None else bias.to(dtype), out=flat[rows])
        return y

    def backward(self, dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, values: Tensor | None) -> Gradients:
        for_x, for_weight, for_bias, for_values = self.needs
        dx = dweight = dvalues = None
        dy = dy.contiguous()
        # In training, one gather through the transpose serves the weights too.
        if for_x and not for_weight and weight.shape[1] <= len(weight):
            dx = _narrowing_first(self.stencil, x, weight, values, dy)
        elif for_x:
            dx, dweight = _through_transpose(self.stencil, x, weight, values, dy, for_weight and not for_values)
        if for_values or (for_weight and not for_x):
            dweight, dvalues = _gathering_again(self.stencil, x, weight, values, dy, for_values)
        return dx, dweight, dy.sum(dim=(0, 1)).to(weight.dtype) if for_bias else None, dvalues


def _gathered(stencil: Stencil, x: Tensor, dtype: torch.dtype, values: Tensor | None = None) -> Tensor:
    y = stencil.empty_result(x, x.shape[2], dtype)
    for rows, block in stencil.tiles(x, dtype, values):
        y.flatten(0, 1)[rows] = block
    return y


def _summed_product(a: Tensor, b: Tensor) -> Tensor:
    """``aᵀ @ b`` for [M, K] and [M, N] with many rows, as in the gradient of weights."""
    (rows, narrow), wide = a.shape, b.shape[1]
    if not suits_onednn(a, narrow, rows, wide):
        return a.T @ b if narrow >= wide else (b.T @ a).T
    if narrow > _NARROW or torch.get_num_threads() == 1:  # on one thread, torch keeps the convolution from oneDNN
        return product(a.T, b)
    # As the gradient of a 1 × 1 convolution nothing is transposed, and each thread reads only rows in its own cache.
    gradient, image = (each.contiguous().view(1, rows, 1, -1).permute(0, 3, 1, 2) for each in (a, b))
    return conv2d_weight(image, (narrow, wide, 1, 1), gradient).flatten(1)


def _through_transpose(
    stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor, for_weight: bool
) -> tuple[Tensor, Tensor | None]:
    """With ``G_k = S_kᵀ dy``, the gradient of x is ``Σ_k G_k W_k`` and that of W_k is ``G_kᵀ x``: one gather."""
    dx = stencil.transposed.empty_result(dy, x.shape[2], x.dtype)
    stacked = weight.to(dy.dtype).unflatten(1, (stencil.n_slots, -1)).transpose(0, 1).flatten(0, 1)
    flat_x, flat_dx, total = x.flatten(0, 1), dx.flatten(0, 1), weight.new_zeros(stacked.T.shape)
    for rows, block in stencil.transposed.tiles(dy, dy.dtype, values):
        if x.dtype == dy.dtype:
            product(block, stacked, out=flat_dx[rows])
        else:
            flat_dx[rows] = block @ stacked
        if for_weight:
            total += _summed_product(flat_x[rows].to(dy.dtype), block)
    return dx, total.unflatten(1, (stencil.n_slots, -1)).permute(2, 1, 0).flatten(1) if for_weight else None


def _narrowing_first(stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor) -> Tensor:
    """The gradient of x as ``Σ_k S_kᵀ (dy W_k)``, for a first layer, whose few channels are cheaper to gather."""
    narrow = product(dy.flatten(0, 1), weight.to(dy.dtype)).view(len(x), -1, x.shape[2])
    return _gathered(stencil.returning, narrow, x.dtype, values)


def _gathering_again(
    stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor, for_values: bool
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the weights and of learned entries. A first layer's input is far narrower to gather than dy."""
    flat_dy, matrix, total = dy.flatten(0, 1), weight.to(dy.dtype), torch.zeros_like(weight)
    values = None if values is None else values.detach().requires_grad_(for_values)
    with torch.enable_grad():
        # The gradient of the entries has no fast kernel in bf16.
        for rows, block in stencil.tiles(x, weight.dtype if for_values else dy.dtype, values):
            with torch.no_grad():
                total += _summed_product(flat_dy[rows], block.to(dy.dtype))
                if for_values:
                    block.backward(product(flat_dy[rows], matrix).to(block.dtype))
    return total, None if values is None else values.grad
