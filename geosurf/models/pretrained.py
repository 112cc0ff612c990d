"""Starting a fit from the backbone of an earlier one."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from geosurf.backbones.base import BACKBONES
from geosurf.errors import InputError
from geosurf.heads.base import HEADS, PER_VERTEX
from geosurf.models.choice import Settings, choose_parts
from geosurf.models.network import SurfaceModel
from geosurf.models.presets import preset
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.tasks.base import Task
from geosurf.tasks.reconstruction import Reconstruction

_HEAD = "psp-ridge"
"""On few people, a head that is solved makes more of pretrained tokens than one that is descended to."""
_WEIGHTS = "weights:"
"""Starts the text that stands for ``init`` in stored settings, which may hold no path."""


def initial_run(init: Any) -> Run | None:
    """The run of a fitted estimator or of its folder. None for no ``init``, and for a dict, which pretrains later."""
    if init is None or isinstance(init, Mapping):
        return None
    if isinstance(init, str) and init.startswith(_WEIGHTS):
        raise InputError(
            "This model started from pretrained weights, which model/ alone lacks, so it can't be fitted again. Use "
            "the whole run folder, or give init."
        )
    if isinstance(init, str | os.PathLike):
        return Run.load(init)
    if not hasattr(init, "run_"):
        raise InputError(f"init is a fitted estimator or its folder, but this {type(init).__name__} is not fitted.")
    return init.run_


def weights_name(start: TrainedModel) -> str:
    digest = hashlib.sha256()
    for value in start.net.backbone.state_dict().values():
        digest.update(value.cpu().numpy().tobytes())
    return _WEIGHTS + digest.hexdigest()


def with_backbone_of(start: TrainedModel, settings: Settings, task: Task) -> dict[str, Any]:
    """``settings`` with the backbone of ``start``. By default they keep its kind of head, and fine-tune gently."""
    parts, options = start.net.architecture, dict(settings["options"] or {})
    named = settings["backbone"] or (settings["model"] and preset(settings["model"]).backbone)
    if named and named != parts.backbone:
        raise InputError(f"init has the backbone {parts.backbone}, not {named}. Name a head alone, or leave out init.")
    options |= {
        f"backbone.{name}": value for name, value in BACKBONES.resolve(parts.backbone, parts.backbone_options).items()
    }
    chosen = {**settings, "backbone": parts.backbone, "options": options}
    if task.head_task in PER_VERTEX:
        return chosen
    if not (settings["head"] or settings["model"]):
        chosen["head"] = parts.head if task.head_task in HEADS.get(parts.head).tasks else _HEAD
    if settings["recipe"] is None:
        is_solved = hasattr(HEADS.get(choose_parts(chosen, task)[2]), "solve")
        rate = 1e-3 if settings["freeze"] else 1e-4
        chosen["recipe"] = {"learning_rate": rate, "max_epochs": 10 if is_solved else 40, "validation_fraction": 0}
    return chosen


def with_backbone_named(settings: Settings) -> dict[str, Any]:
    """``settings`` that name the backbone which their ``init`` will supply, for checks before any training."""
    if (init := settings.get("init")) is None or settings.get("backbone"):
        return dict(settings)
    start = initial_run(init)
    backbone = choose_parts(init, Reconstruction())[1] if start is None else start.model.net.architecture.backbone
    return {**settings, "backbone": backbone}


def take_backbone(net: SurfaceModel, start: TrainedModel, *, freeze: bool) -> None:
    """Give ``net`` the weights of that backbone, and the scale of the maps that they were learned on."""
    wanted, found = net.architecture.backbone_options, start.net.architecture.backbone_options
    if changed := [name for name in found if wanted[name] != found[name]]:
        raise InputError(f"The backbone of init has {changed[0]}={found[changed[0]]!r}, which can't be changed.")
    net.backbone.load_state_dict(start.net.backbone.state_dict())
    net.normalisation.scale.copy_(start.net.normalisation.scale)
    net.backbone.requires_grad_(not freeze)
