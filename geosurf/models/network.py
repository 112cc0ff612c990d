"""A backbone and a head joined into one network."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from geosurf.backbones.base import BACKBONES
from geosurf.errors import InputError
from geosurf.heads.base import HEADS, Head
from geosurf.heads.several import SeveralTargets
from geosurf.mesh.mesh import Mesh
from geosurf.models.presets import preset
from geosurf.nn.normalisation import Normalisation
from geosurf.nn.precision import without_autocast
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens


@dataclass(frozen=True)
class Architecture:
    """Everything but the surface and the weights that it takes to build a network again."""

    backbone: str
    backbone_options: dict[str, Any]
    head: str
    head_options: dict[str, Any]
    in_channels: int
    num_outputs: int
    task: str = ""
    """What the head must have among its ``tasks``. By default: regression for one output, and else classes."""

    def __post_init__(self) -> None:
        usual = {1: "regression", 2: "binary"}.get(self.num_outputs, "multiclass")
        object.__setattr__(self, "task", self.task or usual)

    @property
    def options(self) -> dict[str, Any]:
        """Every option of both parts, as :func:`create_model` takes them."""
        parts = {
            "backbone": BACKBONES.resolve(self.backbone, self.backbone_options),
            "head": HEADS.resolve(self.head, self.head_options),
        }
        both = parts["backbone"].keys() & parts["head"].keys()
        return {f"{part}.{n}" if n in both else n: value for part, own in parts.items() for n, value in own.items()}


class SurfaceModel(nn.Module):
    """A backbone with a head, as a plain module: maps [B, V, C] in their own units to outputs [B, num_outputs].

    It computes ``head(backbone(normalisation(x)))``. :func:`create_model` builds one, and a fitted estimator has its
    own as ``trained_.net``.

    Parameters
    ----------
    architecture
        The names and options of both parts, as another network's ``architecture`` holds them.
    surface
        The mesh, with V vertices.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> net = gs.create_model("gcn", surface=gs.Cortex(2), in_channels=1, num_classes=2, channels=[8])
    >>> untrained = gs.SurfaceModel(net.architecture, net.surface)
    >>> untrained.decode(untrained.encode(torch.zeros(4, 324, 1))).shape
    torch.Size([4, 2])
    """

    def __init__(self, architecture: Architecture, surface: Mesh) -> None:
        super().__init__()
        self.architecture, self.surface = architecture, surface
        head = HEADS.get(architecture.head)
        if architecture.task not in head.tasks:
            able = [name for name in HEADS.names() if architecture.task in HEADS.get(name).tasks]
            job = f"{architecture.num_outputs} classes" if architecture.task == "multiclass" else architecture.task
            raise InputError(f"The head {architecture.head!r} can't do {job}. Use one of: {', '.join(able)}.")
        self.normalisation = Normalisation(surface, architecture.in_channels)
        self.backbone = BACKBONES.get(architecture.backbone)(
            surface, architecture.in_channels, **architecture.backbone_options
        )
        if self.backbone.layout.dropout and not head.allows_dropout:
            self.backbone.layout = replace(self.backbone.layout, dropout=0.0)
        layout = self.backbone.layout
        if head.needs_stages:
            maps = TokenLayout(surface, np.arange(surface.n_vertices)[:, None], architecture.in_channels)
            layout = replace(layout, stages=(maps, *self.backbone.stage_layouts()))
        count, options = architecture.num_outputs, architecture.head_options
        if architecture.task == "regression" and count > 1:
            self.head: Head = SeveralTargets([head(layout, 1, **options) for _ in range(count)])
        else:
            self.head = head(layout, count, **options)

    def encode(self, x: Tensor) -> Tokens:
        """Maps [B, V, C] to all the backbone's tokens."""
        normalised = self._normalised(x)
        return self.tokenise(normalised) if self.head.needs_stages else self.backbone(normalised)

    def _normalised(self, x: Tensor) -> Tensor:
        expected = self.normalisation.mean.shape
        if x.shape[1:] != expected:
            raise InputError(
                f"The model takes [subjects, {expected[0]:,} vertices, {expected[1]} channels]; got {list(x.shape)}."
            )
        return self.normalisation(x)

    def tokenise(self, normalised: Tensor) -> Tokens:
        """Normalised maps [B, V, C] to the tokens that the head reads: with the earlier stages, or no local ones."""
        if not self.head.needs_stages:
            return self.backbone(normalised) if self.head.needs_local else self.backbone.forward_whole(normalised)
        tokens = self.backbone.forward_stages(normalised)
        return cast(Tokens, StagedTokens(tokens.local, tokens.whole, (normalised, *tokens.stages)))

    def decode(self, tokens: Tokens) -> Tensor:
        """Tokens to outputs. Under autocast the head keeps full precision: bf16 can't tell 0.995 from 1."""
        with without_autocast(tokens.local):
            return self.head(tokens.map(lambda each: each.to(self.normalisation.mean.dtype)))

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.tokenise(self._normalised(x)))


def create_model(
    model: str | None = None,
    *,
    surface: Mesh,
    in_channels: int,
    num_classes: int,
    task: str = "",
    backbone: str | None = None,
    head: str | None = None,
    backbone_options: Mapping[str, Any] | None = None,
    head_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> SurfaceModel:
    """Build an untrained network: a preset, or any backbone with any head.

    Parameters
    ----------
    model
        A preset from :func:`list_models`.
    surface
        The mesh, with V vertices.
    in_channels
        C, the number of maps of each scan.
    num_classes
        The number of outputs. Output 0 is the control class, and a single output is regression.
    task
        ``regression`` makes several outputs numbers, and ``segmentation`` gives outputs at each vertex.
    backbone, head
        Parts by name, which replace a preset's own.
    backbone_options, head_options
        The options of each part.
    **options
        Options such as ``width=64``, which go to whichever part has them. ``backbone.width`` or ``head.width`` goes to
        one alone.

    Returns
    -------
    SurfaceModel
        A plain ``nn.Module`` from maps [B, V, C] to outputs [B, num_classes].

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> net = gs.create_model("xsit", surface=gs.Cortex(3), in_channels=3, num_classes=2, width=16, depth=1)
    >>> net(torch.randn(4, 1284, 3)).shape
    torch.Size([4, 2])
    """
    for_backbone, for_head = dict(backbone_options or {}), dict(head_options or {})
    if model is not None:
        chosen = preset(model)
        backbone, head = backbone or chosen.backbone, head or chosen.head
        for_backbone = {**(chosen.backbone_options if backbone == chosen.backbone else {}), **for_backbone}
        for_head = {**(chosen.head_options if head == chosen.head else {}), **for_head}
    if backbone is None:
        raise InputError("Name a model, such as 'xsit', or a backbone and a head. `geosurf list` shows them.")
    if in_channels < 1 or num_classes < 1:
        raise InputError(f"in_channels and num_classes must be at least 1; got {in_channels} and {num_classes}.")
    head = head or "linear"
    if not task and HEADS.get(head).is_per_vertex():
        task = HEADS.get(head).tasks[0]
    for_backbone, for_head = split_options(backbone, head, for_backbone, for_head, **options)
    architecture = Architecture(
        backbone,
        BACKBONES.resolve(backbone, for_backbone),
        head,
        HEADS.resolve(head, for_head),
        in_channels,
        num_classes,
        task,
    )
    return SurfaceModel(architecture, surface)


def split_options(
    backbone: str,
    head: str,
    /,
    backbone_options: Mapping[str, Any] | None = None,
    head_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The backbone's options and the head's, each with those of the other keywords that it has."""
    for_backbone, for_head = dict(backbone_options or {}), dict(head_options or {})
    of_backbone, of_head = BACKBONES.options(backbone), HEADS.options(head)
    for prefix, own in (("backbone.", for_backbone), ("head.", for_head)):
        own |= {name.removeprefix(prefix): options.pop(name) for name in list(options) if name.startswith(prefix)}
    for name, value in options.items():
        if name not in of_backbone and name not in of_head:
            raise InputError(
                f"Neither the backbone {backbone!r} nor the head {head!r} has an option {name!r}. "
                f"They have: {', '.join({**of_backbone, **of_head})}."
            )
        if name in of_backbone:
            for_backbone[name] = value
        if name in of_head:
            for_head[name] = value
    return for_backbone, for_head
