"""Named pairs of a backbone and a head, with the training settings that suit them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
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
    tuned: tuple[str, float, float] | None = None
    """Where there is no learning rate: the head's option that a benchmark tunes, its step as a factor, and its most."""
    usual_covariates: bool = False
    """Whether those of age, sex and site that a cohort has are inputs."""
    per_vertex: bool = False


DEFAULT_MODEL = "xsit-mix"
REGIONAL_MODEL = "linear-table"
"""The default for a cohort of regional tables."""

_WITHOUT_WALL = {"skip_wall": True}
_SOLVED = Recipe(validation_fraction=0)

PRESETS = {
    "xsit-mix": Preset(
        "Our default: real prototypes for each kind of patient, with exact evidence, solved in seconds",
        "contrast",
        "psp-mix",
        recipe=_SOLVED,
        tuned=("keep", 3**0.5, 1),
    ),
    "xsit-local": Preset(
        "Ridge regression on local contrasts, with real patches as examples",
        "contrast",
        "psp-ridge",
        recipe=_SOLVED,
        tuned=("keep", 3**0.5, 1),
    ),
    "xsit": Preset(
        "X-SiT as published: a surface transformer with prototypical patches",
        "sit",
        "psp",
        _WITHOUT_WALL,
        recipe=Recipe(validate_every=5),
    ),
    "sit": Preset("The surface vision transformer, tiny", "sit", "linear", _WITHOUT_WALL),
    "sit-net": Preset(
        "SiT with the ViT-NeT neural tree", "sit", "neural-tree", _WITHOUT_WALL, recipe=Recipe(validate_every=5)
    ),
    "ms-sit": Preset("The multiscale SiT, with windowed attention", "ms-sit", "linear"),
    "spiralnet": Preset("SpiralNet++", "spiral", "linear"),
    "sunet": Preset("The Spherical U-Net's encoder", "spherical", "linear", head_options={"pool": "mean"}),
    "gcn": Preset("Graph convolutions", "gcn", "linear"),
    "chebnet": Preset("Chebyshev graph convolutions", "chebnet", "linear"),
    "monet": Preset("Gaussian mixture convolutions", "monet", "linear"),
    "diffusionnet": Preset("DiffusionNet: learned diffusion and gradients, on any mesh", "diffusionnet", "linear"),
    "mixer": Preset(
        "A narrow encoder that can be pretrained on a few hundred people",
        "mixer",
        "psp-ridge",
        recipe=Recipe(max_epochs=10, learning_rate=1e-4, validation_fraction=0),
    ),
    "unet": Preset(
        "Our default for labels at each vertex: a small U-Net whose convolutions know no direction",
        "isotropic",
        "unet",
        recipe=Recipe(learning_rate=1e-2),
        per_vertex=True,
    ),
    "spherical-unet": Preset(
        "The whole Spherical U-Net, for labels at each vertex",
        "spherical",
        "unet",
        head_options={"channels": (32, 64, 128, 256, 512), "convolution": "spherical"},
        per_vertex=True,
    ),
    "ms-sit-unet": Preset(
        "MS-SiT with its decoder, for labels at each vertex",
        "ms-sit",
        "ms-sit",
        head_options={"width": 96},
        per_vertex=True,
    ),
}

BASELINES = {
    "linear-vertices": Preset(
        "Logistic or ridge regression on every vertex", "vertices", "ridge", recipe=_SOLVED, tuned=("C", 10, math.inf)
    ),
    "linear-regions": Preset(
        "Logistic or ridge regression on each region's mean",
        "regions",
        "ridge",
        head_options={"C": 0.1},
        recipe=_SOLVED,
        tuned=("C", 10, math.inf),
    ),
    "linear-log": Preset("Ridge regression on the logarithm of a number", "vertices", "ridge-log", recipe=_SOLVED),
    "t-map": Preset("The strongest fifth of the t-map between two classes", "vertices", "t-map", recipe=_SOLVED),
    "linear-table": Preset(
        "Our default for regional tables: logistic or ridge regression, with a tuned penalty",
        "regions",
        "ridge",
        head_options={"C": None},
        recipe=_SOLVED,
    ),
    "linear-covariates": Preset(
        "Logistic or ridge regression on age, sex and site alone",
        "vertices",
        "constant",
        recipe=_SOLVED,
        usual_covariates=True,
    ),
    "z-map": Preset("Each vertex's z-score, less the scan's mean", "vertices", "z-map", recipe=_SOLVED),
    "template-labels": Preset("The commonest label at each vertex", "vertices", "template", recipe=_SOLVED),
    "cox-components": Preset("A Cox model on the maps' principal components", "vertices", "cox", recipe=_SOLVED),
}
"""The simple rivals, which the same estimator fits, saves and explains."""


def list_models(*, per_vertex: bool = False) -> list[str]:
    """The names of the presets, which ``model=`` takes, sorted.

    Parameters
    ----------
    per_vertex
        Name the presets that answer at each vertex, and not those that answer for a whole scan.

    Examples
    --------
    >>> import geosurf as gs
    >>> "xsit" in gs.list_models(), "unet" in gs.list_models(per_vertex=True)
    (True, True)
    """
    load_installed()
    return sorted(name for name, each in PRESETS.items() if each.per_vertex == per_vertex)


def load_installed(wanted: str | None = None) -> None:
    """Import the modules by which other packages register models, or only the one ``wanted``, which must import."""
    for entry in entry_points(group="geosurf.models"):
        if wanted in (None, entry.name):
            try:
                entry.load()
            except ImportError as error:
                if wanted:
                    raise InputError(f"The model {wanted!r} ({entry.value}) fails to import: {error}") from error


def preset(name: str) -> Preset:
    if name not in PRESETS | BASELINES:
        load_installed(name)
    if name not in (known := PRESETS | BASELINES):
        raise InputError(f"There is no model named {name!r}. Choose from {', '.join([*sorted(PRESETS), *BASELINES])}.")
    return known[name]


def recipe_for(backbone: str, head: str) -> Recipe:
    """The recipe of the preset with this backbone and head, or else of the first with this backbone that validates."""
    related = [each for each in (PRESETS | BASELINES).values() if each.backbone == backbone]
    related = [each for each in related if each.head == head or not each.per_vertex]
    suited = [each for each in related if each.head == head] or [p for p in related if p.recipe.validation_fraction]
    if related and not suited:  # a head that is solved needs no validation people, whatever its backbone
        suited = [each for each in PRESETS.values() if each.head == head and not each.recipe.validation_fraction]
    return suited[0].recipe if suited else Recipe()
