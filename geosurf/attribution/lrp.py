"""Layer-wise relevance propagation, with Zennit's rules on the layers that have weights."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from zennit.core import BasicHook
from zennit.rules import Epsilon

from geosurf.attribution import rules
from geosurf.attribution.audit import Audit
from geosurf.attribution.base import Attribution, Method
from geosurf.attribution.layers import attach, merge_batch_norms, rule_of
from geosurf.attribution.operations import LinearOperations, Slope, per_unit
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel
from geosurf.nn.attention import AttentionMixing
from geosurf.nn.tokens import Tokens

EPSILON = 1e-9


def lrp(
    net: SurfaceModel, target: int, alpha: float | None = None, beta: float | None = None, epsilon: float = EPSILON
) -> Method:
    """αβ on convolutions, by default α1β0, and ε on dense layers: the composite of the explanation-space paper.

    Either of ``alpha`` and ``beta`` gives the other. A transformer has no convolutions, and this is CP-LRP.
    """
    return _on_surface(net, target, rules.alpha_beta(alpha, beta), epsilon)


def lrp_gamma(net: SurfaceModel, target: int, gamma: float = 0.25, epsilon: float = EPSILON) -> Method:
    """γ on convolutions and ε on dense layers."""
    return _on_surface(net, target, rules.gamma(gamma), epsilon)


def lrp_epsilon(net: SurfaceModel, target: int, epsilon: float = EPSILON) -> Method:
    """ε on every layer."""
    return _on_surface(net, target, None, epsilon)


def propagation(
    model: nn.Module,
    forward: Callable[[Tensor], Tensor],
    shape: Sequence[int],
    target: int,
    convolution: BasicHook | None,
    epsilon: float = EPSILON,
) -> Method:
    """LRP of ``forward(x)[:, target]`` for inputs [B, *shape]. ``forward`` runs ``model``, a copy that is rewired here.

    Without a ``convolution`` rule, those layers take ε too. Outputs that end in a softmax are explained before it.
    """
    if epsilon <= 0:
        raise InputError(f"epsilon must be above 0; got {epsilon}.")
    merge_batch_norms(model)
    for module in model.modules():
        if type(module).forward is AttentionMixing.forward:  # the rule for attention knows it by torch's function
            module.forward = nn.functional.scaled_dot_product_attention
    attach(model, {"convolution": convolution or Epsilon(epsilon), "dense": Epsilon(epsilon)})

    def run(mode: LinearOperations, x: Tensor) -> tuple[Tensor, bool]:
        with torch.enable_grad():
            with mode:
                outputs = forward(x.requires_grad_())
            if before_softmax := mode.softmax is not None and outputs is mode.softmax[1]:
                outputs = mode.softmax[0]
            if not 0 <= target < outputs.shape[1]:
                raise InputError(f"The model has outputs 0 to {outputs.shape[1] - 1}; got the target {target}.")
            return outputs[:, target], before_softmax

    like = next((tensor for tensor in model.state_dict().values() if tensor.is_floating_point()), torch.empty(0))
    audit = Audit(model, find_convolutions=convolution is not None)
    output, before_softmax = run(audit, torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).to(like))
    audit.check(output, before_softmax=before_softmax)

    def explain(x: Tensor) -> Attribution:
        x = x.detach()
        output, _ = run(LinearOperations(), x)
        (gradient,) = torch.autograd.grad(output, x, torch.ones_like(output))
        return Attribution(x.detach() * gradient, output.detach())

    return explain


def _on_surface(net: SurfaceModel, target: int, convolution: BasicHook | None, epsilon: float) -> Method:
    def forward(x: Tensor) -> Tensor:
        tokens = net.backbone(x)
        return _from_evidence(net, tokens, target) if rule_of(net.head) == "evidence" else net.decode(tokens)

    return propagation(net, forward, net.normalisation.mean.shape, target, convolution, epsilon)


def _from_evidence(net: SurfaceModel, tokens: Tokens, target: int) -> Tensor:
    """The head's outputs, with a gradient that gives token t the relevance evidence · t² / ‖t‖²."""
    with torch.no_grad():
        outputs, evidence = net.decode(tokens), net.head.evidence(tokens, target)
        assert evidence is not None
        slope = tokens.local * per_unit(evidence.local, tokens.local.square().sum(dim=2))[..., None]
    linear = (tokens.local * slope).sum(dim=(1, 2))[:, None].expand_as(outputs)
    return Slope.apply(linear, outputs, 1.0)
