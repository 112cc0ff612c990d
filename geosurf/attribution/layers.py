"""Which relevance rule each type of layer takes, and a network's copy rewired to follow them."""

import copy
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from geosurf.attribution.operations import Slope, identity_rule, per_unit
from geosurf.backbones.contrast import Peak
from geosurf.backbones.diffusionnet import GradientProducts
from geosurf.errors import InputError
from geosurf.heads.base import Head
from geosurf.heads.neural_tree import NeuralTreeHead
from geosurf.heads.psp_mix import Shares
from geosurf.heads.skew import InverseLog
from geosurf.nn.batch_norm import VertexBatchNorm
from geosurf.nn.convolution import MeshConv
from geosurf.nn.modes import InverseSpread, Residuals
from geosurf.nn.patches import PatchEmbedding
from geosurf.nn.pyg import PygConv

if TYPE_CHECKING:
    from zennit.core import BasicHook

KINDS = ("convolution", "dense", "activation", "constant", "gradient", "quadratic", "evidence")
_IMAGE_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_RULES: dict[type[nn.Module], "str | BasicHook"] = {
    **dict.fromkeys((MeshConv, PygConv, *_IMAGE_CONVOLUTIONS), "convolution"),
    **dict.fromkeys((nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d), "convolution"),
    PatchEmbedding: "dense",
    # It scales with its input, so input × gradient sums to its output.
    Peak: "gradient",
    Residuals: "gradient",
    InverseSpread: "constant",
    GradientProducts: "quadratic",
    InverseLog: "constant",
    Shares: "constant",
    # With its path held constant, the tree's constant leaves would leave nothing to pass back.
    NeuralTreeHead: "evidence",
}


def register_rule(layer: type[nn.Module], rule: "str | BasicHook") -> None:
    """Tell LRP how relevance passes through the modules of the class ``layer`` and of its subclasses.

    ``convolution``, ``dense``
        The composite's rule of that name, for the layer's own ``weight`` or else for the linear layers inside it.
    ``activation``
        An elementwise function: each output's relevance goes to its input.
    ``constant``
        A gate, such as attention weights or routing probabilities: no relevance goes back through it.
    ``gradient``
        Input × gradient, unchecked, for a layer that holds its own non-linear factors constant with ``detach``.
    ``quadratic``
        A sum of products of two linear maps of the input: each factor gets half the relevance (Achtibat et al. 2024).
    ``evidence``
        For a head: each token starts with the head's evidence for it, shared among its features by their squares.
    a rule of Zennit, such as ``zennit.rules.Flat()``
        That rule, for a layer with one input and one output.

    Parameters
    ----------
    layer
        A subclass of ``nn.Module``.
    rule
        One of the above.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> class Snake(torch.nn.Module):
    ...     def forward(self, x):
    ...         return x + torch.sin(x) ** 2
    >>> gs.attribution.register_rule(Snake, "activation")
    """
    from zennit.core import BasicHook

    if not (isinstance(layer, type) and issubclass(layer, nn.Module)):
        raise InputError(f"A rule is registered for a class of modules, such as torch.nn.Linear; got {layer!r}.")
    if not (isinstance(rule, BasicHook) or rule in KINDS):
        raise InputError(f"A rule is one of {', '.join(KINDS)}, or a BasicHook of Zennit; got {rule!r}.")
    if rule == "evidence" and not (issubclass(layer, Head) and layer.evidence is not Head.evidence):
        raise InputError(f"The rule 'evidence' is for a head with an evidence method, which {layer.__name__} is not.")
    _RULES[layer] = rule


def rule_of(module: nn.Module) -> "str | BasicHook | None":
    """What is registered for the module's class, or for its nearest base class."""
    return next((_RULES[cls] for cls in type(module).__mro__ if cls in _RULES), None)


def merge_batch_norms(model: nn.Module) -> None:
    """Fold each batch normalisation into the convolution before it, so that the rule sees the signs that count."""
    for module in list(model.modules()):
        if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
            for index, (conv, norm) in enumerate(pairwise(list(module))):
                if _can_merge(conv, norm):
                    module[index], module[index + 1] = _merged(conv, norm), nn.Identity()


def attach(model: nn.Module, composite: Mapping[str, "BasicHook"]) -> None:
    """Give the layers of ``model``, which must be a copy, their rules; ``composite`` has those of the two kinds."""
    done: set[nn.Module] = set()

    def visit(module: nn.Module, inherited: str | None) -> None:
        rule = rule_of(module)
        if module in done or rule in ("gradient", "evidence"):
            return
        done.add(module)
        if rule is None and _is_dense(module, inherited):
            rule = inherited or "dense"
        if rule is None or (rule in composite and not isinstance(getattr(module, "weight", None), Tensor)):
            for child in module.children():
                visit(child, rule or inherited)
        else:
            module.forward = _forward_under(composite.get(rule, rule), copy.copy(module))

    visit(model, None)


class ByRule(torch.autograd.Function):
    """A layer whose backward pass is a Zennit rule. Each call keeps its own input, so a layer may be used twice."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: nn.Module, rule: "BasicHook") -> Tensor:
        y = layer.forward(x)
        ctx.save_for_backward(x, y)
        ctx.layer, ctx.rule = layer, rule
        # A copy, because the caller may change it in place, as ReLU(inplace=True) does.
        return y.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (x, y), rule = (saved.detach() for saved in ctx.saved_tensors), ctx.rule.copy()
        rule.stored_tensors.update(input=(x,), kwargs={})
        (relevance,) = rule.backward(ctx.layer, (x,), (gradient * y,))
        return per_unit(relevance.detach(), x), None, None


def _forward_under(rule: "str | BasicHook", layer: nn.Module) -> Callable[..., Any]:
    plain = layer.forward
    if rule == "constant":
        return torch.no_grad()(plain)
    if rule == "quadratic":
        return lambda *inputs: Slope.apply(y := plain(*inputs), y, 0.5)
    if rule == "activation":
        return lambda x: identity_rule(plain, x)

    def frozen(x: Tensor) -> Tensor:
        # Zennit's modified weights ask for gradients, which would double the work of a mesh convolution.
        layer.requires_grad_(False)
        return plain(x)

    layer.forward = frozen
    return lambda x: ByRule.apply(x, layer, rule) if x.requires_grad else plain(x)


def _is_dense(module: nn.Module, inherited: str | None) -> bool:
    """``nn.Linear``; inside a registered layer also its look-alikes, such as torch-geometric's."""
    weight = getattr(module, "weight", None)
    alike = type(module).__name__ == "Linear" and isinstance(weight, Tensor)
    return isinstance(module, nn.Linear) or (inherited is not None and alike)


def _can_merge(conv: nn.Module, norm: nn.Module) -> bool:
    on_mesh = type(conv).forward is MeshConv.forward and type(norm) is VertexBatchNorm
    on_image = type(conv) in _IMAGE_CONVOLUTIONS and type(norm) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
    return (on_mesh or on_image) and norm.running_mean is not None and rule_of(norm) is None


def _merged(conv: Any, norm: Any) -> nn.Module:
    merged = copy.deepcopy(conv)
    merged.weight, merged.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return merged.requires_grad_(False)
