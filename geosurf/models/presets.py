"""Named pairs of a backbone and a head, with the training settings that suit them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from geosurf.errors import InputError
from geosurf.models.recipe import Recipe


@dataclass(frozen=True)
class Preset:
    summary: str
    backbone: str
    head: str
    backbone_options: Mapping[str, Any] = field(default_factory=dict)
    head_options: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    tuned_share: str | None = None
    """The head's option, from 0 to 1, that a benchmark tunes where there is no learning rate."""


DEFAULT_MODEL = "xsit-local"


PRESETS = {
    "xsit-local": Preset(
        "Our default: local contrasts, real prototypes and exact evidence, solved in seconds",
        "contrast",
        "psp-ridge",
        recipe=Recipe(validation_fraction=0),
        tuned_share="keep",
    ),
    "xsit": Preset(
        "X-SiT as published: a surface transformer with prototypical patches",
        "sit",
        "psp",
        recipe=Recipe(validate_every=5),
    ),
    "sit": Preset("The surface vision transformer, tiny", "sit", "linear"),
    "sit-net": Preset("SiT with the ViT-NeT neural tree", "sit", "neural-tree", recipe=Recipe(validate_every=5)),
    "ms-sit": Preset("The multiscale SiT, with windowed attention", "ms-sit", "linear"),
    "spiralnet": Preset("SpiralNet++", "spiral", "linear"),
    "sunet": Preset("The Spherical U-Net's encoder", "spherical", "linear", head_options={"pool": "mean"}),
    "gcn": Preset("Graph convolutions", "gcn", "linear"),
    "chebnet": Preset("Chebyshev graph convolutions", "chebnet", "linear"),
    "monet": Preset("Gaussian mixture convolutions", "monet", "linear"),
}


def list_models() -> list[str]:
    """The names of the presets."""
    return sorted(PRESETS)


def preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no model named {name!r}. Choose from {', '.join(list_models())}.")
    return PRESETS[name]


def recipe_for(backbone: str, head: str) -> Recipe:
    """The recipe of the preset with this backbone and head, or else of the first with this backbone that validates."""
    related = [each for each in PRESETS.values() if each.backbone == backbone]
    suited = [each for each in related if each.head == head] or [p for p in related if p.recipe.validation_fraction]
    return suited[0].recipe if suited else Recipe()
