"""Users' own presets."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from geosurf.backbones.base import BACKBONES
from geosurf.errors import InputError
from geosurf.heads.base import HEADS
from geosurf.models.network import split_options
from geosurf.models.presets import BASELINES, PRESETS, Preset, preset, recipe_for
from geosurf.models.recipe import Recipe

_RECIPES: dict[str, dict[str, Any]] = {}
"""For each registered model, the fields of the recipe that it states."""


def register_model(
    name: str,
    *,
    backbone: str,
    head: str = "linear",
    recipe: Mapping[str, Any] | Recipe | None = None,
    summary: str = "A model of your own",
    **options: Any,
) -> None:
    """Give a backbone, a head, their options and a way to train them one name, which works wherever a preset's does.

    A saved model holds all of this, so it opens without the registration. Registering a name again replaces it.

    Parameters
    ----------
    name
        For ``create_model``, an estimator's ``model``, ``--model`` and a benchmark.
    backbone, head
        The names of registered parts.
    recipe
        Some fields of a ``Recipe``, such as ``{"max_epochs": 20}``. The others are chosen as usual.
    summary
        A line for ``geosurf list``.
    **options
        Those of either part, as :func:`create_model` takes them.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.register_model("small-gcn", backbone="gcn", channels=[8, 8], recipe={"max_epochs": 2})
    >>> gs.create_model("small-gcn", surface=gs.Cortex(2), in_channels=1, num_classes=2).backbone.layout.width
    8
    """
    if not isinstance(name, str) or not name or (name in PRESETS | BASELINES and name not in _RECIPES):
        raise InputError(f"A model needs a name that none of geosurf's own has; got {name!r}.")
    for_backbone, for_head = split_options(backbone, head, **options)
    BACKBONES.resolve(backbone, for_backbone), HEADS.resolve(head, for_head)
    stated = asdict(recipe) if isinstance(recipe, Recipe) else dict(recipe or {})
    if unknown := sorted(stated.keys() - (names := [each.name for each in fields(Recipe)])):
        raise InputError(f"A recipe has no field {', '.join(unknown)}. It has: {', '.join(names)}.")
    # The preset's own recipe stays the usual one, since that also serves whoever names the same parts.
    replace(usual := recipe_for(backbone, head), **stated)
    per_vertex = HEADS.get(head).is_per_vertex()
    PRESETS[name] = Preset(summary, backbone, head, for_backbone, for_head, usual, per_vertex=per_vertex)
    _RECIPES[name] = stated


def with_registered_model(settings: dict[str, Any]) -> dict[str, Any]:
    """An estimator's settings with all that its registered model states, wherever they leave that open."""
    name = settings.get("model")
    if not name or not (chosen := preset(name)) or name not in _RECIPES:
        return settings
    parts = {"backbone": settings["backbone"] or chosen.backbone, "head": settings["head"] or chosen.head}
    given = {**{size: settings[size] for size in ("width", "depth") if settings[size]}, **(settings["options"] or {})}
    options = {
        f"{part}.{option}": value
        for part, stated in (("backbone", chosen.backbone_options), ("head", chosen.head_options))
        for option, value in stated.items()
        if parts[part] == getattr(chosen, part) and option not in given
    }
    recipe = settings["recipe"]
    if not isinstance(recipe, str):
        recipe = {**_RECIPES[name], **(recipe or {})} or None
    return settings | parts | {"options": options | (settings["options"] or {}), "recipe": recipe}
