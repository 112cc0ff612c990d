"""A network's size and training, chosen from the cohort where the user leaves them open.

The published networks are sized for thousands of people. With a few hundred, a narrow and shallow one does better,
if its tokens keep the maps' detail and its head has a weight for each place. That needs no people held out to choose an
epoch: the learning rate decays to zero, and noise and mixing keep the last epoch from overfitting.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from geosurf.backbones.base import BACKBONES
from geosurf.backbones.sit import WIDTHS
from geosurf.data.cohort import Cohort
from geosurf.heads.base import HEADS, Head
from geosurf.mesh.mesh import Mesh
from geosurf.nn.patches import patch_grid
from geosurf.tasks.base import Task

# At each of these numbers of scans, a network gets twice as wide, and deeper.
_GROWS_AT = (500, 2000)
_SCANS_SHOWN, _FEWEST_EPOCHS, _MOST_EPOCHS = 3600, 20, 60
_MOST_TOKENS = 1400
# A transformer of the papers' size trains on a quarter of its patches at each step, but on no fewer than 80.
_PATCHES_SHOWN, _FEWEST_PATCHES = 1 / 4, 80
# Maps are pooled before the first convolution only as far as that keeps this share of their variance between people.
_LOSSLESS, _SAMPLE = 0.99, 16

Options = dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Study:
    """What sizes depend on."""

    training: Cohort

    @property
    def growth(self) -> int:
        return sum(len(self.training) >= scans for scans in _GROWS_AT)

    @property
    def poolings(self) -> int:
        """How often the surface must be pooled to have few enough tokens."""
        return max(math.ceil(math.log(self.training.surface.n_vertices / _MOST_TOKENS, 4)), 1)

    @cached_property
    def lossless_poolings(self) -> int:
        """How often the maps can be pooled and interpolated back with next to no loss, because they are smooth."""
        surface, rows = self.training.surface, np.unique(np.linspace(0, len(self.training) - 1, _SAMPLE).astype(int))
        maps = self.training.read(rows)
        maps = ((maps - maps.mean(axis=0)) / (maps.std(axis=0) + 1e-30)).transpose(1, 0, 2)
        # The parts of a cortex are pooled alike, so they can be columns.
        columns = np.hstack(np.split(maps.reshape(surface.n_vertices, -1), surface.n_parts))
        pooled, steps = columns, []
        for mesh in surface.part.hierarchy(self.poolings)[:-1]:
            steps.append(mesh.pooling)
            back = pooled = mesh.pooling.down @ pooled
            for step in reversed(steps):
                back = step.up @ back
            if np.square(back - columns)[columns != 0].sum() > (1 - _LOSSLESS) * np.square(columns).sum():
                return len(steps) - 1
        return len(steps)


def _convolutions(study: _Study, more_stages: int = 0) -> Options:
    coarsen = max(study.lossless_poolings - study.growth, 0) if study.poolings > 1 else 0
    return {"coarsen": coarsen, "channels": [16 * 2**study.growth] * (study.poolings - coarsen + more_stages)}


def _graph_convolutions(study: _Study) -> Options:
    """A graph convolution is a mean over neighbours, and blurs the maps as pooling does."""
    options = _convolutions(study)
    return options | {"coarsen": max(options["coarsen"] - 1, 0)}


def _transformer(study: _Study) -> Options:
    finest = study.training.surface.finest_grid
    return {"width": 32 * 2**study.growth, "depth": 2**study.growth, "grid": max(finest - 4, min(finest - 2, 1), 0)}


def _patch_dropout(surface: Mesh, options: Options) -> Options:
    options = BACKBONES.resolve("sit", {name: options[name] for name in ("width", "grid") if name in options})
    if (options["width"] or WIDTHS["tiny"]) < WIDTHS["tiny"]:
        return {}
    patches = len(surface.patches(patch_grid(surface, options["grid"])))
    return {"patch_dropout": 1 - min(max(_PATCHES_SHOWN, _FEWEST_PATCHES / patches), 1)}


def _diffusion(study: _Study) -> Options:
    """Its finest detail is in the features at each vertex, so small patches keep them."""
    coarsen, finest = _convolutions(study)["coarsen"], study.training.surface.finest_grid
    grid = max(finest - 3, min(finest - 1, 1), 0)
    return {"width": 16 * 2**study.growth, "depth": 1 + study.growth, "modes": 64, "coarsen": coarsen, "grid": grid}


_BACKBONES: dict[str, Callable[[_Study], Options]] = {
    **dict.fromkeys(("spiral", "chebnet", "monet", "pyg"), _convolutions),
    "gcn": _graph_convolutions,
    "spherical": lambda study: _convolutions(study, more_stages=1),  # its last stage is not pooled
    "diffusionnet": _diffusion,
    "sit": _transformer,
    "ms-sit": lambda study: {"width": 16 * 2**study.growth, "depth": 1 + study.growth // 2},
}
_HEADS: dict[str, Options] = {"linear": {"pool": "flatten", "damped": True}}
_STATES_THE_SIZE = {"channels", "size"}


def is_sized(backbone: str, task: Task) -> bool:
    """Whether the cohort decides. Other people's backbones keep their defaults, as do answers at each vertex."""
    return backbone in _BACKBONES and not task.per_vertex


def sized_options(backbone: str, head: str, training: Cohort, given: Options) -> Options:
    """Options for the backbone and the head, for those that the user has not ``given``."""
    stated = {name.removeprefix("backbone."): value for name, value in given.items()}
    chosen = _BACKBONES[backbone](_Study(training)) if _STATES_THE_SIZE.isdisjoint(stated) else {}
    if backbone == "sit" and HEADS.get(head).allows_dropout:
        chosen |= _patch_dropout(training.surface, chosen | stated)
    parts = {"backbone": chosen, "head": _HEADS.get(head, {})}
    found = {f"{part}.{name}": value for part, own in parts.items() for name, value in own.items()}
    return {name: value for name, value in found.items() if given.keys().isdisjoint([name, name.partition(".")[2]])}


def sized_recipe(head: str, task: Task, scans: int) -> Options:
    """Fields of the ``Recipe`` for this many training scans."""
    # A blend of two people is like no real prototype.
    mixes = task.can_mix and head == "linear"
    fields: Options = {
        "max_epochs": int(np.clip(_SCANS_SHOWN // max(scans, 1), _FEWEST_EPOCHS, _MOST_EPOCHS)),
        "augmentation": {"noise": 1 / (1 + scans / _GROWS_AT[0])} | ({"mixing": 0.4} if mixes else {}),
    }
    if head in ("psp", "psp-contrastive", "neural-tree"):  # their outputs are bounded, and move slowly
        fields["learning_rate"] = 3e-3
    calibrates = HEADS.get(head).calibrate is not Head.calibrate or task.calibrates
    return fields if calibrates else fields | {"validation_fraction": 0}
