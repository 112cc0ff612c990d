"""Zennit rules for convolutions whose inputs and outputs may be negative, as they are after ELU or z-scoring.

A neuron's output z is a sum of contributions x_i·w_i. Those with the sign of z *agree* with it, and the others
*oppose* it. For z > 0, which is all that a ReLU lets through, these are the positive and the negative contributions of
the usual rules. Zennit's own αβ rule always favours the positive ones, and so loses the relevance of a neuron that has
none. Both kinds follow from two passes, W·x and |W|·|x|, where Zennit's rules take four or five.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from zennit.core import BasicHook, ParamMod

from geosurf.errors import InputError
from geosurf.nn.convolution import MeshConv

_Mapper = Callable[[Tensor, Tensor, Tensor], list[Tensor]]
"""From a neuron's relevance, z and Σ |x_i·w_i| to the factors a and b of R_i = a · x_i·w_i + b · |x_i·w_i|."""


def alpha_beta(alpha: float | None = None, beta: float | None = None) -> BasicHook:
    """The agreeing contributions share α times a neuron's relevance, the opposing ones −β times (Bach et al. 2015)."""
    if beta is None:
        beta = 0 if alpha is None else alpha - 1
    if beta < 0 or (alpha is not None and abs(alpha - beta - 1) > 1e-9):
        raise InputError(f"LRP conserves relevance only with alpha − beta = 1 and beta ≥ 0; got {alpha} and {beta}.")

    def factors(relevance: Tensor, z: Tensor, total: Tensor) -> list[Tensor]:
        twice_agreeing, twice_opposing = _nonzero(total + z.abs()), total - z.abs()
        # Where nothing but rounding opposes, nothing can take −β, so the agreeing ones get the relevance as it is.
        opposed = twice_opposing > torch.finfo(z.dtype).eps ** 0.5 * twice_agreeing
        gain, loss = (1 + beta * opposed.to(z)) / twice_agreeing, torch.where(opposed, beta / twice_opposing, 0)
        return [relevance * z.sign() * (gain + loss), relevance * (gain - loss)]

    return _hook(factors if beta else _favouring(1))


def gamma(gamma: float = 0.25) -> BasicHook:
    """Agreeing contributions count 1 + γ times (Montavon et al. 2019): ε at γ = 0, and α1β0 as γ grows."""
    if gamma <= 0:
        raise InputError(f"gamma must be above 0; got {gamma}. For 0, use lrp-epsilon.")
    return _hook(_favouring(gamma / (2 + gamma)))


def _favouring(k: float) -> _Mapper:
    """Agreeing contributions count 1 + k times, and opposing ones 1 − k times."""

    def factors(relevance: Tensor, z: Tensor, total: Tensor) -> list[Tensor]:
        rate = relevance / _nonzero(z.abs().add_(total, alpha=k))
        return [z.sign().mul_(rate), rate.mul_(k)]

    return factors


def _nonzero(size: Tensor) -> Tensor:
    return size.clamp_min_(torch.finfo(size.dtype).tiny ** 0.5)


class _Sizes(ParamMod):
    """The layer with |W| and |b|, and without the signs that a mesh convolution's fixed matrices may have."""

    def __init__(self) -> None:
        super().__init__(lambda value, name: value.abs(), param_keys=["weight", "bias"], require_params=False)

    @contextmanager
    def __call__(self, module: nn.Module) -> Iterator[nn.Module]:
        with super().__call__(module):
            standard = isinstance(module, MeshConv) and type(module).forward is MeshConv.forward
            yield module.requires_grad_(False).unsigned() if standard else module  # type: ignore[operator]


def _hook(factors: _Mapper) -> BasicHook:
    return BasicHook(
        input_modifiers=[lambda x: x, lambda x: x.detach().abs()],
        param_modifiers=[
            ParamMod(lambda value, name: value, param_keys=[]),
            _Sizes(),
        ],
        output_modifiers=[lambda z: z] * 2,
        gradient_mapper=lambda relevance, outputs: factors(relevance, *(z.detach() for z in outputs)),
        reducer=lambda inputs, gradients: (inputs[0] * gradients[0]).addcmul_(inputs[1], gradients[1]),
    )
