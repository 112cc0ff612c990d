"""Finding the operations through which LRP would silently pass a plain gradient.

A plain gradient conserves relevance only through a function with f(x/2) = (f(x) + f(0))/2, as linear maps, ReLU and
max have. Every operation without a rule is tested for that on one random input, and must pass unless no relevance
flows through it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from geosurf.attribution.layers import rule_of
from geosurf.attribution.operations import LinearOperations, Slope
from geosurf.errors import InputError
from geosurf.nn.convolution import MeshConv
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.products import Linear

_PRODUCTS = {"mul", "matmul", "bmm", "mm", "einsum", "linear", "baddbmm", "addcmul", "tensordot"}
_GATHERS = {"getitem", "index_select", "gather", "take_along_dim", "embedding"}
# These would pass, and testing them would take most of the time.
_LINEAR_OPERATIONS = {"get", "add", "sub", "cat", "view", "reshape", "flatten", "unflatten", "transpose", "unbind"}
_LINEAR_LAYERS = (nn.Linear, Linear, nn.Conv3d, MeshConv, MeshAverage)
_ADVICE = (
    "Put it in a module of its own, and give that a rule with geosurf.attribution.register_rule(ModuleClass, rule): "
    "'activation' for an elementwise function, 'constant' for a gate, a rule of Zennit, or 'evidence' for a whole head "
    "that has evidence. Or use integrated-gradients, which needs no rules."
)


class Audit(LinearOperations):
    """One forward pass of ``model`` under the rules, which :meth:`check` then judges."""

    def __init__(self, model: nn.Module, *, find_convolutions: bool) -> None:
        super().__init__()
        self._names = {module: name for name, module in model.named_modules()}
        self._find_convolutions = find_convolutions
        self._stack: list[nn.Module] = [model]
        self._faults: dict[Any, str] = {}
        self._seen: set[Any] = set()
        # Tensors that come from a softmax, each with the fault that it is unless they come to weight an activation.
        self._gates: dict[Tensor, str] = {}
        self._idle_gates: set[str] = set()
        self._hooks = ExitStack()

    def __enter__(self) -> "Audit":
        for module in self._names:
            self._hooks.enter_context(module.register_forward_pre_hook(self._enter))
            self._hooks.enter_context(module.register_forward_hook(self._leave, with_kwargs=True))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self._hooks.close()
        super().__exit__(*error)

    def check(self, output: Tensor, *, before_softmax: bool) -> None:
        """Raise unless everything between the input and ``output`` has a rule."""
        faults = [self._faults[node] for node in _nodes(output, set()) if node in self._faults]
        final = self._gates.get(self.softmax[1]) if before_softmax and self.softmax else None
        if faults := faults[::-1] + sorted(self._idle_gates - {final}):
            raise InputError(faults[0])
        if not output.requires_grad:
            raise InputError("No relevance reaches the input: the output depends on it through constant gates alone.")

    def apply(self, name: str, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(_tensors((args, kwargs)))
        active = any(tensor.requires_grad for tensor in inputs)
        result = super().apply(name, func, args, kwargs)
        gate = next((self._gates[tensor] for tensor in inputs if tensor in self._gates), None)
        if name == "softmax" and active and not self._trusted:
            gate = f"LRP has no rule for a softmax that weights no activations, in {self._place}. {_ADVICE}"
            self._idle_gates.add(gate)
        elif active:
            if name.strip("_").removeprefix("r") in _PRODUCTS:
                self._idle_gates.discard(gate)
            return result
        if gate:
            self._gates.update(dict.fromkeys(_tensors(result), gate))
        return result

    def plain(self, name: str, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        active = [tensor for tensor in _tensors((args, kwargs)) if tensor.requires_grad]
        if not active or self._trusted or name.strip("_") in _LINEAR_OPERATIONS:
            return func(*args, **kwargs)
        # Before the real call, which may change its arguments in place.
        probes = _probes(func, args, kwargs)
        result = func(*args, **kwargs)
        outputs, operation = [each for each in _tensors(result) if each.requires_grad], name.strip("_")
        if not outputs:
            return result
        if not _linear(result, *probes):
            self._faults[outputs[0].grad_fn] = f"LRP has no rule for {operation} in {self._place}. {_ADVICE}"
        elif operation in _GATHERS and outputs[0].numel() >= 4 * active[0].numel() and self._hides_convolution:
            self._faults[outputs[0].grad_fn] = (
                f"LRP can't tell whether {self._place} is a convolution: it gathers neighbourhoods for a linear layer. "
                f"Call geosurf.attribution.register_rule({type(self._stack[-1]).__name__}, 'convolution'), or 'dense'."
            )
        return result

    @property
    def _place(self) -> str:
        return f"the layer {self._names[self._stack[-1]] or 'model'} ({type(self._stack[-1]).__name__})"

    @property
    def _trusted(self) -> bool:
        return any(rule_of(module) in ("gradient", "quadratic") for module in self._stack)

    @property
    def _hides_convolution(self) -> bool:
        declared = any(rule_of(module) for module in self._stack)
        dense = any(isinstance(module, nn.Linear) for module in self._stack[-1].modules())
        return self._find_convolutions and dense and not declared

    def _enter(self, module: nn.Module, args: Any) -> None:
        for node in self._opaque(args):
            self._faults[node] = f"LRP has no rule for {node.name()} in {self._place}. {_ADVICE}"
        self._stack.append(module)

    def _leave(self, module: nn.Module, args: Any, kwargs: Any, result: Any) -> None:
        """A custom autograd function shows nothing of itself, so the module that calls it is tested as a whole."""
        opaque = self._opaque(result)
        known = any(type(module).forward is layer.forward for layer in _LINEAR_LAYERS)
        if opaque and not known and rule_of(module) in (None, "convolution", "dense"):
            with torch.no_grad():
                if not _linear(result, *_probes(module.forward, args, kwargs)):
                    self._faults[opaque[0]] = f"LRP has no rule for {self._place}, which is not linear. {_ADVICE}"
        self._stack.pop()

    def _opaque(self, values: Any) -> list[Any]:
        """The custom autograd functions behind ``values`` that have not been met yet."""
        new = [node for tensor in _tensors(values) for node in _nodes(tensor, self._seen)]
        custom: list[Any] = [node for node in new if isinstance(node, BackwardCFunction)]
        return [] if self._trusted else [node for node in custom if node.name() != f"{Slope.__name__}Backward"]


def _tensors(values: Any) -> Iterator[Tensor]:
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, list | tuple | dict):
        for value in values.values() if isinstance(values, dict) else values:
            yield from _tensors(value)


def _nodes(tensor: Tensor, seen: set[Any]) -> Iterator[Any]:
    """The steps of the backward pass from ``tensor`` that are not in ``seen``, to which they are added."""
    waiting = [tensor.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
            yield node


def _probes(func: Callable[..., Any], args: Any, kwargs: Any) -> list[Any]:
    """``func`` on copies of its arguments, with the activations among them halved, and then zero."""

    def scaled(value: Any, factor: float) -> Any:
        if isinstance(value, Tensor):
            return value.detach() * factor if value.requires_grad else value.clone()
        if isinstance(value, list | tuple) and any(True for _ in _tensors(value)):
            items = [scaled(item, factor) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value

    return [func(*scaled(args, by), **{key: scaled(value, by) for key, value in kwargs.items()}) for by in (0.5, 0)]


@torch.no_grad()
def _linear(whole: Any, half: Any, none: Any) -> bool:
    for at_one, at_half, at_zero in zip(_tensors(whole), _tensors(half), _tensors(none), strict=True):
        if at_one.is_floating_point() and at_one.numel():
            # A mask may have put infinities into the values.
            if not (finite := at_one.isfinite()).all():
                at_one, at_half, at_zero = (torch.where(finite, each, 0) for each in (at_one, at_half, at_zero))
            allowed = 1e-3 * (at_one - at_zero).abs().max() + 1e-6 * at_one.abs().max()
            if not (at_zero.isfinite().all() and (at_one + at_zero - 2 * at_half).abs().max() <= allowed):
                return False
    return True
