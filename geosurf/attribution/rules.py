"""Zennit rules for convolutions whose inputs and outputs may be negative, as they are after ELU or z-scoring.

A neuron's output z is a sum of contributions x_i·w_i. Those with the sign of z *agree* with it, and the others
*oppose* it. For z > 0, which is all that a ReLU lets through, these are the positive and the negative contributions of
the usual rules. Zennit's own αβ rule always favours the positive ones, and so loses the relevance of a neuron that has
none. Both kinds follow from two passes, W·x and |W|·|x|, where Zennit's rules take four or five.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from zennit.core import BasicHook, ParamMod

from geosurf.errors import InputError

_Rates = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def alpha_beta(alpha: float | None = None, beta: float | None = None) -> BasicHook:
    """The agreeing contributions share α times a neuron's relevance, the opposing ones −β times (Bach et al. 2015)."""
    if beta is None:
        beta = 0 if alpha is None else alpha - 1
    if beta < 0 or (alpha is not None and abs(alpha - beta - 1) > 1e-9):
        raise InputError(f"LRP conserves relevance only with alpha − beta = 1 and beta ≥ 0; got {alpha} and {beta}.")

    def rates(agreeing: Tensor, opposing: Tensor) -> tuple[Tensor, Tensor]:
        # Where nothing but rounding opposes, nothing can take −β, so the agreeing ones get the relevance as it is.
        opposed = opposing > torch.finfo(opposing.dtype).eps ** 0.5 * agreeing
        return (1 + beta * opposed) / agreeing, torch.where(opposed, beta / opposing, 0)

    return _by_sign(rates if beta else None)


def gamma(gamma: float = 0.25) -> BasicHook:
    """Agreeing contributions count 1 + γ times (Montavon et al. 2019): ε at γ = 0, and α1β0 as γ grows."""
    if gamma <= 0:
        raise InputError(f"gamma must be above 0; got {gamma}. For 0, use lrp-epsilon.")

    def rates(agreeing: Tensor, opposing: Tensor) -> tuple[Tensor, Tensor]:
        rate = 1 / ((1 + gamma) * agreeing - opposing)
        return (1 + gamma) * rate, rate

    return _by_sign(rates)


def _by_sign(rates: _Rates | None) -> BasicHook:
    """``rates`` takes both kinds' summed sizes, and gives each kind's share per unit of size. None is α1β0."""

    def gradient_mapper(relevance: Tensor, outputs: Sequence[Tensor]) -> list[Tensor]:
        z, total = (output.detach() for output in outputs)
        twice_agreeing = z.abs().add_(total).clamp_min_(torch.finfo(z.dtype).tiny ** 0.5)
        if rates is None:
            rate = relevance / twice_agreeing
            return [z.sign().mul_(rate), rate]
        agreeing = twice_agreeing / 2
        gain, loss = rates(agreeing, (total - agreeing).clamp_min_(0))
        half = relevance / 2
        return [(gain + loss).mul_(half).mul_(z.sign()), (gain - loss).mul_(half)]

    return BasicHook(
        input_modifiers=[lambda x: x, lambda x: x.detach().abs()],
        param_modifiers=[
            ParamMod(lambda value, name: value, param_keys=[]),
            ParamMod(lambda value, name: value.abs(), param_keys=["weight", "bias"], require_params=False),
        ],
        output_modifiers=[lambda z: z] * 2,
        gradient_mapper=gradient_mapper,
        reducer=lambda inputs, gradients: (inputs[0] * gradients[0]).addcmul_(inputs[1], gradients[1]),
    )
