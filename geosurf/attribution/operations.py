"""Relevance rules for functional operations, which Zennit's hooks on modules can't see.

What flows backwards is relevance *per unit of activation*, so that relevance is activation × gradient everywhere. In
that form the plain gradient already is the ε rule for whatever is linear (sums, means, gathers, residual connections)
and the identity rule for ReLU. The other operations are made linear by holding a factor constant, as in CP-LRP (Ali et
al. 2022): the attention weights, a normalisation's divisor, or an activation's ratio of output to input.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_ACTIVATIONS = {
    *("elu", "celu", "selu", "gelu", "silu", "mish", "softplus", "softsign", "sigmoid", "log_sigmoid", "tanh"),
    *("hardtanh", "relu6", "hardswish", "hardsigmoid", "clamp", "clamp_min", "clamp_max", "clip"),
}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}


class Slope(torch.autograd.Function):
    """The value ``y``, as if it were ``slope · x`` plus a constant."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, slope: Tensor | float) -> Tensor:
        ctx.slope = slope
        return y.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient * ctx.slope, None, None


def per_unit(values: Tensor, x: Tensor) -> Tensor:
    """``values / x``, and 0 where x is: what is not active takes no relevance."""
    return (values / x).nan_to_num_(0, 0, 0)


def identity_rule(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """An elementwise ``activation`` that hands each output's relevance to its input. Its value at 0 is a bias."""
    given = x.detach()
    y, at_zero = activation(given), activation(given.new_zeros(1, *given.shape[1:]) if given.ndim else given * 0)
    return Slope.apply(x, y, per_unit(y - at_zero if at_zero.any() else y, given))


class LinearOperations(TorchFunctionMode):
    """While active, operations on activations keep their values and have the gradient of their relevance rule."""

    def __init__(self) -> None:
        super().__init__()
        self.softmax: tuple[Tensor, Tensor] | None = None
        """The input and the output of the latest softmax."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if not torch.is_grad_enabled():
            return func(*args, **kwargs)
        return self.apply(getattr(func, "__name__", ""), func, args, kwargs)

    def apply(self, name: str, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The operation under its rule, or :meth:`plain` where it has none."""
        active = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor) and value.requires_grad]
        if name in _ATTENTION and len(args) >= 3:
            return func(args[0].detach(), args[1].detach(), *args[2:], **kwargs)
        if len(active) != 1 or not args:
            return self.plain(name, func, args, kwargs)
        if name == "cosine_similarity":
            return _cosine_similarity(*args, **kwargs)
        if active[0] is not args[0]:
            return self.plain(name, func, args, kwargs)
        x, *rest = args
        if name in _ACTIVATIONS:
            if kwargs.pop("inplace", False):
                return x.copy_(identity_rule(lambda value: func(value, *rest, **kwargs), x))
            return identity_rule(lambda value: func(value, *rest, **kwargs), x)
        if name == "softmax":
            self.softmax = x, func(x.detach(), *rest, **kwargs)
            return self.softmax[1]
        if name in _NORMALISATIONS:
            return _NORMALISATIONS[name](*args, **kwargs)
        return self.plain(name, func, args, kwargs)

    def plain(self, name: str, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """An operation that is left as it is, which is right only if it is linear."""
        return func(*args, **kwargs)


def _scaled(x: Tensor, dims: Sequence[int], eps: float) -> Tensor:
    return x * x.detach().square().mean(tuple(dims), keepdim=True).add(eps).rsqrt()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    dims = tuple(range(-len(shape), 0))
    return _affine(_scaled(x - x.mean(dims, keepdim=True), dims, eps), weight, bias)


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return _affine(_scaled(x, tuple(range(-len(shape), 0)), eps), weight, None)


def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    grouped = x.reshape(len(x), groups, -1)
    standard = _layer_norm(grouped, grouped.shape[2:], eps=eps).reshape(x.shape)
    return _affine(standard.movedim(1, -1), weight, bias).movedim(-1, 1)


def _normalize(x: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return x / torch.linalg.vector_norm(x.detach(), p, dim, keepdim=True).clamp_min(eps)


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Through a true cosine, activation × gradient sums to zero."""
    first, second = (_normalize(x, dim=dim, eps=eps) for x in torch.broadcast_tensors(x1, x2))
    return (first * second).sum(dim)


_NORMALISATIONS: dict[str, Callable[..., Tensor]] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "normalize": _normalize,
}
