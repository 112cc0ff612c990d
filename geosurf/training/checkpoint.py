"""The state of an unfinished fit, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from geosurf.storage import new_file


@dataclass
class Checkpoint:
    """Everything on which the epochs still to come depend. Random numbers are seeded by epoch, so they aren't here."""

    history: list[dict[str, Any]] = field(default_factory=list)
    """One row for each finished epoch."""
    best: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    """Keys are ``<parameter's number>.<name>``."""

    def write(self, path: Path) -> None:
        parts = {"best": self.best, "weights": self.weights, "optimizer": self.optimizer}
        tensors = {
            f"{part}/{name}": value.cpu().contiguous().clone()
            for part, values in parts.items()
            for name, value in values.items()
        }
        with new_file(path, overwrite=True) as staging:
            staging.write_bytes(save(tensors, {"history": json.dumps(self.history)}))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with safe_open(path, "pt") as file:
            checkpoint = cls(json.loads(file.metadata()["history"]))
            for key in file.offset_keys():
                part, _, name = key.partition("/")
                getattr(checkpoint, part)[name] = file.get_tensor(key).clone()
        return checkpoint
