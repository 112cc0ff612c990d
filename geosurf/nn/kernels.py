"""Fast paths, which step aside for the plain definition wherever torch has to see through a layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

Gradients = Sequence[Tensor | None]


def is_tracing() -> bool:
    """Whether ``torch.compile``, ``torch.export`` or ``torch.jit.trace`` is recording the operations."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def is_transformed(tensor: Tensor) -> bool:
    """Whether this is one of the wrappers of ``torch.func``, such as ``vmap``'s, which have no memory of their own."""
    try:
        return not tensor.data_ptr() and tensor.numel() > 0 and not tensor.is_meta
    except RuntimeError:
        return True


def are_ordinary(*tensors: Tensor | None) -> bool:
    """Whether these are numbers in memory and no more: not traced, transformed, dual, or of a subclass."""
    return not is_tracing() and all(
        type(each) in (Tensor, nn.Parameter)
        and not (each.is_meta or is_transformed(each))
        and forward_ad.unpack_dual(each).tangent is None
        for each in tensors
        if each is not None
    )


class Kernel:
    """One call of an operation that :meth:`plain` defines, and :meth:`forward` and :meth:`backward` do faster.

    The fast pair runs on ordinary tensors, for values and first derivatives. Everything else takes :meth:`plain`.
    """

    linear = False
    """Whether :meth:`backward` takes the result's gradient alone, and can itself be differentiated and batched."""
    kept: Sequence[Tensor] = ()
    """What :meth:`forward` leaves for :meth:`backward`, which gets it after the inputs."""

    def __call__(self, *inputs: Tensor | None) -> Tensor:
        if not are_ordinary(*inputs):
            return self.plain(*inputs)
        self.needs = [torch.is_grad_enabled() and each is not None and each.requires_grad for each in inputs]
        return _Fast.apply(self, *inputs) if any(self.needs) else self.forward(*inputs)

    def plain(self, *inputs: Any, **_: Any) -> Tensor:
        """The result by torch's own differentiable operations."""
        raise NotImplementedError

    def forward(self, *inputs: Any, **_: Any) -> Tensor:
        """The same result, which autograd does not record."""
        raise NotImplementedError

    def backward(self, *gradient_and_saved: Any, **_: Any) -> Gradients:
        """From the result's gradient, the inputs and what is kept, to the gradient of each input that ``needs`` one."""
        raise NotImplementedError


class _Fast(torch.autograd.Function):
    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], kernel: Kernel, *inputs: Tensor | None) -> tuple[Tensor, int]:
        """Inside ``vmap`` torch asks for this rule, even of a layer whose own tensors are not batched."""
        return torch.vmap(kernel.plain, in_dims[1:])(*inputs), 0

    @staticmethod
    def forward(kernel: Kernel, *inputs: Tensor | None) -> Tensor:
        return kernel.forward(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.kernel, *tensors = inputs
        ctx.save_for_backward(*([] if ctx.kernel.linear else tensors), *ctx.kernel.kept)
        ctx.kernel.kept, device = (), output.device.type
        ctx.autocast = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kernel, saved, again = ctx.kernel, ctx.saved_tensors, torch.is_grad_enabled()
        if kernel.linear or (not again and are_ordinary(gradient, *saved)):
            with torch.autocast(gradient.device.type, enabled=False):
                return None, *kernel.backward(gradient, *saved)
        with torch.enable_grad(), torch.autocast(*ctx.autocast):
            # Views, so that an input that was computed from another gets only its own part of the gradient.
            inputs = [each.view_as(each) if needs else each for each, needs in zip(saved, kernel.needs, strict=False)]
            result = kernel.plain(*inputs)
        return None, *gradients_of(result, inputs, kernel.needs, gradient, create_graph=again)


def gradients_of(
    result: Tensor, inputs: Sequence[Tensor], needs: Sequence[bool], gradient: Tensor, **options: Any
) -> Gradients:
    """``torch.autograd.grad`` for those inputs that need it, and None for the others."""
    wanted = [each for each, needed in zip(inputs, needs, strict=True) if needed]
    found = iter(torch.autograd.grad(result, wanted, gradient, **options))
    return [next(found) if needed else None for needed in needs]
