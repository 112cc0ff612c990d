"""Tests of the two contracts, for authors of heads and backbones to run on their own."""

import copy
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.anatomy.cortex import cortex
from geosurf.backbones.base import BACKBONES, Backbone
from geosurf.errors import InputError
from geosurf.heads.base import HEADS, PER_VERTEX, Examples, Head, HeadTask
from geosurf.mesh.mesh import Mesh
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens

_OUTPUTS = {"binary": 2, "multiclass": 3, "regression": 1, "segmentation": 3, "reconstruction": 2}
_SCANS = 12


class ContractError(InputError, AssertionError):
    """A head or backbone that breaks its contract."""


def check_head(head: str | type[Head], **options: Any) -> None:
    """Check that a head keeps the contract of :class:`Head`, or raise an ``AssertionError`` that says how not.

    It is trained for a few steps, with its hooks, on each task that it declares, from tokens with and without a class
    token. It may refuse one of the two kinds with an ``InputError``.

    Parameters
    ----------
    head
        A registered name, or a class.
    **options
        The head's own.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.check_head("linear", pool="mean")
    """
    cls = HEADS.get(head) if isinstance(head, str) else head
    _check_class(cls, Head, options)
    _require(cls.tasks and set(cls.tasks) <= set(get_args(HeadTask)), f"tasks must be a tuple of {get_args(HeadTask)}.")
    _require(cls.output in ("logits", "probabilities"), "output must be 'logits' or 'probabilities'.")
    surface = cortex(3)
    layouts = [TokenLayout(surface, surface.patches(1), 16, n_whole=count) for count in (1, 0)]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for task in cls.tasks:
            if task in PER_VERTEX:
                _check_vertex_head(cls, layouts[1], _OUTPUTS[task], options)
                continue
            refusals = []
            for layout in layouts:
                try:
                    built = cls(layout, _OUTPUTS[task], **options)
                except InputError as refusal:
                    refusals.append(refusal)
                else:
                    _check_built_head(built, cls(layout, _OUTPUTS[task], **options))
            if len(refusals) == len(layouts):
                raise ContractError(f"The head declares the task {task}, but refuses it: {refusals[0]}")


def check_backbone(backbone: str | type[Backbone], surface: Mesh | None = None, **options: Any) -> None:
    """Check that a backbone keeps the contract of :class:`Backbone`, or raise an ``AssertionError`` that says how not.

    Parameters
    ----------
    backbone
        A registered name, or a class.
    surface
        The mesh to try it on, with two channels; by default a cortex of order 3.
    **options
        The backbone's own.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.check_backbone("local", width=8)
    """
    cls = BACKBONES.get(backbone) if isinstance(backbone, str) else backbone
    _check_class(cls, Backbone, options)
    surface = surface or cortex(3)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        built, fresh = cls(surface, 2, **options), cls(surface, 2, **options)
        layout = getattr(built, "layout", None)
        if not isinstance(layout, TokenLayout):
            raise ContractError("The constructor must set self.layout to a TokenLayout.")
        for table in (layout.vertices, layout.vertices if layout.field is None else layout.field):
            _require(
                table.ndim == 2
                and len(table) == layout.n_local
                and -1 <= table.min() <= table.max() < surface.n_vertices,
                f"The layout's tables need a row for each token, of vertices below {surface.n_vertices:,} or −1.",
            )
        x = torch.randn(3, surface.n_vertices, 2) * torch.tensor(surface.mask)[:, None]

        def encode(part: nn.Module, maps: Tensor) -> Tensor:
            tokens = part(maps)
            _require(isinstance(tokens, Tokens), f"forward must return Tokens; got {type(tokens).__name__}.")
            _require_shape("Tokens.local", tokens.local, len(maps), layout.n_local, layout.width)
            if tokens.whole is not None or layout.n_whole:
                _require_shape("Tokens.whole", tokens.whole, len(maps), layout.n_whole, layout.width)
            return _joined(tokens)

        with torch.no_grad():
            built.eval().before_training(iter(x.split(2)))
        # Training picks bf16 by itself where the hardware is fast at it.
        for bf16 in (False, True):
            maps = x.clone().requires_grad_()
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                tokens = encode(built.train(), maps.clone())
            _check_gradients((tokens * torch.randn_like(tokens)).sum(), built, maps)
        with torch.no_grad():
            _check_inference(built.eval(), fresh.eval(), encode, x)
            if layout.field is not None:
                _check_field(built, layout.field, x[:1])
            _check_stages(built, x)


@dataclass(frozen=True)
class _Examples(Examples):
    """Made-up training scans, in two batches."""

    tokens: Tokens
    targets: Tensor
    rows: Tensor

    def __iter__(self) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
        local, whole = self.tokens
        for rows in self.rows.chunk(2):
            yield Tokens(local[rows], None if whole is None else whole[rows]), self.targets[rows], rows

    @property
    def labels(self) -> Tensor:
        return self.targets[self.rows]

    @property
    def people(self) -> Tensor:
        return self.rows

    def take(self, positions: Tensor) -> "_Examples":
        return _Examples(self.tokens, self.targets, self.rows[positions])


def _check_built_head(head: Head, fresh: Head) -> None:
    layout, count = head.layout, head.num_outputs
    labels = torch.arange(_SCANS) % count if count > 1 else torch.randn(_SCANS)
    targets = torch.eye(count)[labels] if count > 1 else labels[:, None]
    x = torch.randn(_SCANS, layout.n_local + layout.n_whole, layout.width) + 0.5 * labels[:, None, None]

    def split(joined: Tensor) -> Tokens:
        return Tokens(joined[:, : layout.n_local], joined[:, layout.n_local :] if layout.n_whole else None)

    def decode(part: nn.Module, joined: Tensor) -> Tensor:
        outputs = part(split(joined))
        _require_shape("forward's result", outputs, len(joined), count)
        return outputs

    examples = _Examples(split(x), labels, torch.arange(_SCANS))
    with torch.no_grad():
        head.eval().before_training(examples)
    for epoch in range(1, 6):
        tokens = x.clone().requires_grad_()
        loss = head.loss(decode(head.train(), tokens.clone()), targets, torch.ones(count))
        _require_shape("The loss", loss)
        # A head whose weights start at zero passes no gradient to the tokens in its first steps.
        _check_gradients(loss, head, tokens if epoch == 5 else None)
        with torch.no_grad():
            head.eval().after_epoch(examples, epoch)
    with torch.no_grad():
        head.before_scoring(examples)
        head.calibrate(examples)
        outputs = _check_inference(head, fresh.eval(), decode, x)
        if head.output == "probabilities" and count > 1:
            _require(
                outputs.min() >= 0 and _close(outputs.sum(dim=1), torch.ones(_SCANS)),
                "The head declares probabilities, but its outputs are negative or don't sum to 1.",
            )
        _check_explanations(head, split(x), outputs)


def _check_vertex_head(cls: type[Head], last: TokenLayout, count: int, options: Mapping[str, Any]) -> None:
    """From the maps, and the last tokens of a backbone that has no earlier stages."""
    size = last.surface.n_vertices
    maps = TokenLayout(last.surface, np.arange(size)[:, None], last.width)
    head, fresh = (cls(replace(last, stages=(maps,) * cls.needs_stages), count, **options) for _ in range(2))

    def decode(part: nn.Module, joined: Tensor) -> Tensor:
        outputs = part(StagedTokens(joined[:, size:], None, [joined[:, :size]] * cls.needs_stages))
        _require_shape("forward's result", outputs, len(joined), size, count)
        return outputs

    x = torch.randn(3, size + last.n_local, last.width)
    for step in range(2):
        tokens = x.clone().requires_grad_()
        outputs = decode(head.train(), tokens.clone())
        _check_gradients((outputs * torch.randn_like(outputs)).sum(), head, tokens if step else None)
    with torch.no_grad():
        _check_inference(head.eval(), fresh.eval(), decode, x)


def _check_explanations(head: Head, tokens: Tokens, outputs: Tensor) -> None:
    for target, output in enumerate(outputs.T):
        if (evidence := head.evidence(tokens, target)) is not None:
            _require_shape("Evidence.local", evidence.local, _SCANS, head.layout.n_local)
            _require_shape("Evidence.remainder", evidence.remainder, _SCANS)
            _require(
                _close(evidence.local.sum(dim=1) + evidence.remainder, output),
                f"The evidence for output {target} and its remainder don't add up to that output.",
            )
    if (found := head.prototypes()) is not None:
        for name, values in found._asdict().items():
            _require_shape(f"Prototypes.{name}", values, len(found.row))
        ranges = {"row": range(_SCANS), "token": range(head.layout.n_local), "label": range(-1, head.num_outputs)}
        for name, allowed in ranges.items():
            _require(set(getattr(found, name).tolist()) <= set(allowed), f"Prototypes.{name} must lie in {allowed}.")


def _check_class(cls: Any, base: type[nn.Module], options: Mapping[str, Any]) -> None:
    _require(isinstance(cls, type) and issubclass(cls, base), f"{cls!r} is no subclass of geosurf.{base.__name__}.")
    for option in list(inspect.signature(cls).parameters.values())[2:]:
        if option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL):
            try:
                json.dumps([option.default, options.get(option.name)])
            except TypeError:
                raise ContractError(
                    f"The option {option.name} needs a default and values that JSON can hold, to be saved with a model."
                ) from None


def _check_gradients(loss: Tensor, part: nn.Module, inputs: Tensor | None) -> None:
    """Also takes a small step, so that the later checks meet weights that have left their starting values."""
    _require(loss.requires_grad, "No gradient flows through forward, so nothing can be trained.")
    part.zero_grad()
    loss.backward()
    if inputs is not None:
        _require(
            inputs.grad is not None and inputs.grad.any() and inputs.grad.isfinite().all(),
            "No finite gradient reaches the input, which training and attribution need.",
        )
    for name, parameter in part.named_parameters():
        if parameter.grad is not None:
            _require(parameter.grad.isfinite().all(), f"The gradient of {name} is not finite.")
            parameter.data -= 1e-3 * parameter.grad.sign()


def _check_inference(
    part: nn.Module, fresh: nn.Module, run: Callable[[nn.Module, Tensor], Tensor], x: Tensor
) -> Tensor:
    """The outputs of ``part``, which must depend on nothing but its ``state_dict`` and each scan by itself."""
    given = x.clone()
    outputs = run(part, given)
    _require(torch.equal(given, x), "forward changes its input in place.")
    _require(_close(run(part, x), outputs), "In eval() two calls give different results. Is dropout still on?")
    alone = torch.cat([run(part, scan) for scan in x.split(1)])
    _require(_close(alone, outputs), "In eval() a scan's result depends on the other scans in its batch.")
    state = part.state_dict()
    for name, value in state.items():
        _require(isinstance(value, Tensor) and value.layout == torch.strided, f"{name} is no dense tensor to save.")
    try:
        fresh.load_state_dict(state)
    except RuntimeError as error:
        raise ContractError(f"A new instance can't load the trained state_dict: {error}") from error
    _require(
        _close(run(fresh, x), outputs) and _close(run(copy.deepcopy(part), x), outputs),
        "The results change on saving and loading. Keep all that is random or learned in parameters or buffers.",
    )
    return outputs


def _check_field(backbone: Backbone, field: NDArray[np.int64], x: Tensor) -> None:
    before = backbone(x).local
    for token in np.linspace(0, len(field) - 1, 8).astype(int):
        outside = backbone.layout.surface.mask & ~np.isin(np.arange(x.shape[1]), field[token])
        after = backbone(x + torch.randn_like(x) * torch.tensor(outside)[:, None]).local
        _require(
            torch.allclose(after[:, token], before[:, token], atol=1e-6),
            f"Token {token} depends on vertices outside its layout.field. Widen the field, or leave it as None.",
        )


def _check_stages(backbone: Backbone, x: Tensor) -> None:
    layouts, tokens = backbone.stage_layouts(), backbone.forward_stages(x)
    _require(
        isinstance(tokens, Tokens | StagedTokens) and len(tokens.stages) == len(layouts),
        f"forward_stages must return StagedTokens with a stage for each of the {len(layouts)} stage_layouts.",
    )
    _require(_close(_joined(tokens), _joined(backbone(x))), "forward_stages and forward give different last tokens.")
    for number, (stage, layout) in enumerate(zip(tokens.stages, layouts, strict=True)):
        _require_shape(f"Stage {number}", stage, len(x), layout.n_local, layout.width)


def _joined(tokens: Tokens | StagedTokens) -> Tensor:
    return torch.cat([part for part in tokens if part is not None], dim=1)


def _close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-4, atol=1e-4)


def _require_shape(name: str, value: Any, *shape: int) -> None:
    found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
    _require(found == list(shape), f"{name} must be a tensor of shape {list(shape)}; got {found}.")
    _require(value.isfinite().all(), f"{name} holds NaN or infinity.")


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ContractError(problem)
