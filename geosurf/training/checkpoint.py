"""The state of an unfinished fit, in one safetensors file."""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from geosurf.errors import StoreError
from geosurf.storage import new_file


@dataclass
class Checkpoint:
    """Everything on which the epochs still to come depend. Random numbers are seeded by epoch, so they aren't here."""

    job: str = ""
    """The fingerprint of the data and settings of the fit that wrote it."""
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
            staging.write_bytes(save(tensors, {"job": self.job, "history": json.dumps(self.history)}))

    @classmethod
    def read(cls, path: Path, job: str) -> "Checkpoint | None":
        """The checkpoint at ``path``, if there is one and this ``job`` wrote it."""
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                checkpoint = cls(file.metadata().get("job", ""), json.loads(file.metadata()["history"]))
                for key in file.offset_keys():
                    part, _, name = key.partition("/")
                    getattr(checkpoint, part)[name] = file.get_tensor(key).clone()
        except (SafetensorError, OSError, AttributeError, KeyError) as error:
            raise StoreError(f"{path} is not a geosurf checkpoint ({error}). Choose another name.") from error
        if checkpoint.job != job:
            warnings.warn(f"The checkpoint {path} is of other data or settings, so this fit starts anew.", stacklevel=1)
            return None
        return checkpoint
