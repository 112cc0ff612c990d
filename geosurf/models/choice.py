"""From an estimator's settings to its network and its recipe."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.backbones.base import BACKBONES
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.heads.base import HEADS, PER_VERTEX
from geosurf.mesh.mesh import Mesh
from geosurf.models import sizing
from geosurf.models.network import SurfaceModel, create_model
from geosurf.models.presets import DEFAULT_MODEL, REGIONAL_MODEL, preset, recipe_for
from geosurf.models.recipe import Recipe
from geosurf.tasks.base import Task

Settings = Mapping[str, Any]
"""An estimator's parameters. One that is absent or None is left to its default."""


def choose_parts(settings: Settings, task: Task, surface: Mesh | None = None) -> tuple[str | None, str, str]:
    """The names of the preset, if there is one, the backbone and the head."""
    model, backbone, head = map(settings.get, ("model", "backbone", "head"))
    if backbone and not model:
        return None, backbone, head or task.default_head
    is_table = isinstance(surface, RegionSurface)
    model = model or task.default_model or (REGIONAL_MODEL if is_table else DEFAULT_MODEL)
    chosen = preset(model)
    if is_table and chosen.backbone == "contrast":  # a region has no detail within it, and no surroundings
        backbone = backbone or "regions"
    if head is None and task.head_task in PER_VERTEX and task.head_task not in HEADS.get(chosen.head).tasks:
        head = task.default_head
    return model, backbone or chosen.backbone, head or chosen.head


def choose_network(settings: Settings, task: Task, cohort: Cohort) -> SurfaceModel:
    """An untrained network for the surface, the features and the number of the training scans, ``cohort``."""
    model, backbone, head = choose_parts(settings, task, cohort.surface)
    options = {name: value for name, value in task.head_options.items() if name in HEADS.options(head)}
    options |= settings.get("options") or {}
    options |= {name: int(settings[name]) for name in ("width", "depth") if settings.get(name) is not None}
    if _is_sized(settings, backbone, task):
        options |= sizing.sized_options(backbone, head, cohort, options)
    if cohort.atlas and "atlas" in BACKBONES.options(backbone):
        options.setdefault("atlas", cohort.atlas.labels.tolist())
    net = create_model(
        model,
        backbone=backbone,
        head=head,
        surface=cohort.surface,
        in_channels=len(cohort.features),
        num_classes=task.num_outputs,
        task=task.head_task,
        **options,
    )
    if net.head.needs_control and task.classes and task.control is None:
        raise InputError(
            f"The head {head!r} needs to know the control class. Name one of {', '.join(map(str, task.classes))} with "
            "--control (control=)."
        )
    return net


def usual_recipe(settings: Settings, backbone: str, head: str, task: Task, scans: int) -> dict[str, Any]:
    """The fields of the recipe that suit the task and this many training scans."""
    if not _is_sized(settings, backbone, task):
        return task.recipe(scans)
    fields = sizing.sized_recipe(head, task, scans)
    if settings.get("patience") is not None:  # which needs validation people
        fields.pop("validation_fraction", None)
    return fields | task.recipe(scans)


def _is_sized(settings: Settings, backbone: str, task: Task) -> bool:
    return settings.get("recipe") != "published" and settings.get("init") is None and sizing.is_sized(backbone, task)


def choose_recipe(settings: Settings, backbone: str, head: str, usual: Mapping[str, Any] | None = None) -> Recipe:
    """The recipe that the settings name, with each field that they give themselves in place of its own.

    ``usual`` are defaults for some fields, from :func:`usual_recipe`.
    """
    named, names = settings.get("recipe"), [each.name for each in fields(Recipe)]
    own = named if isinstance(named, Mapping) else {}
    if (named not in (None, "published") and not own) or not set(own) <= set(names):
        raise InputError(f"recipe is None, 'published', or a dict of some of {', '.join(names)}; got {named!r}.")
    return replace(recipe_for(backbone, head), **{**(usual or {}), **own, **explicit_recipe(settings)})


def explicit_recipe(settings: Settings) -> dict[str, Any]:
    """The recipe's fields that are parameters of their own, where they are given."""
    return {each.name: settings[each.name] for each in fields(Recipe) if settings.get(each.name) is not None}
