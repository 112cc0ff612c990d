"""Named pairs of a backbone and a head, with the training settings that suit them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from geosurf.errors import InputError


@dataclass(frozen=True)
class Preset:
    summary: str
    backbone: str
    head: str
    backbone_options: Mapping[str, Any] = field(default_factory=dict)
    head_options: Mapping[str, Any] = field(default_factory=dict)


PRESETS = {
    "xsit": Preset("X-SiT as published: a surface transformer with prototypical patches", "sit", "psp"),
    "sit": Preset("The surface vision transformer, tiny", "sit", "linear"),
    "sit-net": Preset("SiT with the ViT-NeT neural tree", "sit", "neural-tree"),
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
