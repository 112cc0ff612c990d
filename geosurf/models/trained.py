"""A trained network with all that it takes to use it on new people, and nothing about those it was trained on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from torch import Tensor

from geosurf import __version__
from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.surfaces import describe_surface, restore_surface
from geosurf.data.adjustment import Adjustment
from geosurf.data.cohort import Cohort
from geosurf.data.provenance import check_compatible
from geosurf.data.targets import Label
from geosurf.errors import InputError
from geosurf.models.network import Architecture, SurfaceModel
from geosurf.progress import track
from geosurf.storage import PathLike, new_folder, open_store, write_manifest

FORMAT_VERSION = 1
_PLAIN_FIELDS = ("target", "control", "output_offset", "output_scale", "simulated", "provenance", "settings")
# Batches of about this many vertex values keep a layer's activations in the CPU's cache.
_CPU_BATCH_VALUES = 500_000


@dataclass(eq=False)
class TrainedModel:
    """The shareable part of a run."""

    net: SurfaceModel
    features: tuple[str, ...]
    target: str
    classes: tuple[Label, ...] = ()
    """In the order of the network's outputs; empty for regression."""
    control: Label | None = None
    output_offset: float = 0.0
    output_scale: float = 1.0
    """A regression's prediction is ``output_offset + output_scale · net(x)``."""
    simulated: bool = False
    provenance: dict[str, Any] = field(default_factory=dict)
    """How the training maps were prepared."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The estimator's parameters, with which the same model can be fitted again."""
    adjustment: Adjustment | None = None
    """The effects of covariates, which are taken out of the maps before the network sees them."""

    @property
    def device(self) -> torch.device:
        return self.net.normalisation.mean.device

    def cohort_of(self, data: Any) -> Cohort:
        """A cohort or an array [subjects, vertices, channels] as a cohort with this model's surface and features."""
        surface = self.net.surface
        if not isinstance(data, Cohort):
            channels = np.shape(data)[2] if np.ndim(data) == 3 else 1
            if channels != len(self.features):
                raise InputError(
                    f"The model takes {len(self.features)} features ({', '.join(self.features)}), but the array has "
                    f"shape {list(np.shape(data))}. Pass [subjects, vertices, features]."
                )
            own = None if isinstance(surface, Cortex) and np.shape(data)[1:2] != (surface.n_vertices,) else surface
            data = Cohort.from_array(data, surface=own, features=self.features)
        unnamed = self.features == tuple(f"feature_{channel}" for channel in range(len(data.features)))
        if set(data.features) != set(self.features) and not unnamed:
            raise InputError(
                f"The model was trained on the features {', '.join(self.features)}, but the cohort has "
                f"{', '.join(data.features)}. Prepare the cohort with the model's features."
            )
        if isinstance(surface, Cortex) and isinstance(data.surface, Cortex) and data.surface.order > surface.order:
            data = data.at_order(surface.order)
        if not np.array_equal(data.surface.faces, surface.faces):
            raise InputError(
                f"The model works on {surface} with {surface.n_vertices:,} vertices, but the cohort is on "
                f"{data.surface} with {data.surface.n_vertices:,}. Prepare the cohort on the model's surface."
            )
        check_compatible(self.provenance, data.provenance)
        if self.adjustment:
            self.adjustment.terms(data)
        return data

    def read(self, cohort: Cohort, rows: Any) -> Tensor:
        """[rows, V, C] the network's input for some rows of a cohort from :meth:`cohort_of`, on the CPU."""
        maps = cohort.read(rows)
        if cohort.features != self.features and set(cohort.features) == set(self.features):
            maps = maps[..., [cohort.features.index(name) for name in self.features]]
        if self.adjustment:
            maps = self.adjustment.apply(maps, self.adjustment.terms(cohort[rows]))
        return torch.from_numpy(np.require(maps, np.float32, ["C", "W"]))

    @property
    def batch_size(self) -> int:
        """How many scans go through the network at a time when it is not training."""
        if self.device.type != "cpu":
            return 64
        return self.net.backbone.scans_per_pass or max(2, _CPU_BATCH_VALUES // self.net.normalisation.mean.numel())

    def batches(self, cohort: Cohort, batch_size: int | None = None) -> Iterator[Tensor]:
        """The network's inputs for a whole cohort from :meth:`cohort_of`, in order, on the network's device."""
        size = batch_size or self.batch_size
        for start in range(0, len(cohort), size):
            yield self.read(cohort, slice(start, start + size)).to(self.device)

    @torch.no_grad()
    def predict(self, data: Any, *, bf16: bool = False, progress: bool = False) -> NDArray[np.float64]:
        """[scans, classes] probabilities in the order of :attr:`classes`, or [scans, 1] values in their units."""
        cohort = self.cohort_of(data)
        batches = track(self.batches(cohort), "Predicting", total=-(-len(cohort) // self.batch_size), show=progress)
        self.net.eval()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
            parts = [self.net(batch) for batch in batches]
        outputs = torch.cat(parts).double() if parts else torch.empty(0, self.net.head.num_outputs)
        if not self.classes:
            outputs = self.output_offset + self.output_scale * outputs
        elif self.net.head.output == "logits":
            outputs = outputs.softmax(dim=1)
        else:
            outputs = outputs / outputs.sum(dim=1, keepdim=True)
        return outputs.cpu().numpy()

    def prediction_table(self, cohort: Cohort, predicted: NDArray[np.float64]) -> pd.DataFrame:
        """The result of :meth:`predict` with a row per scan: id, prediction, and ``p_<class>`` for each class."""
        if not self.classes:
            table = cohort.keys.assign(prediction=predicted[:, 0])
        else:
            probabilities = {f"p_{label}": column for label, column in zip(self.classes, predicted.T, strict=True)}
            table = cohort.keys.assign(
                prediction=[self.classes[best] for best in predicted.argmax(axis=1)], **probabilities
            )
        return table.assign(simulated=True) if self.simulated or cohort.simulated else table

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``model.json`` and ``weights.safetensors`` into a new folder."""
        surface, mesh = describe_surface(self.net.surface)
        tensors = {f"mesh.{name}": torch.tensor(values) for name, values in mesh.items()}
        tensors |= {name: value.cpu().contiguous().clone() for name, value in self.net.state_dict().items()}
        covariates, effects = self.adjustment.stored() if self.adjustment else (None, {})
        tensors |= {name: torch.tensor(values) for name, values in effects.items()}
        content = {
            "geosurf": __version__,
            "architecture": asdict(self.net.architecture),
            "surface": surface,
            "features": self.features,
            "classes": self.classes,
            "adjustment": covariates,
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
        }
        with new_folder(folder, overwrite=overwrite) as staging:
            (staging / "weights.safetensors").write_bytes(save(tensors))
            write_manifest(staging, "model", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: PathLike) -> "TrainedModel":
        """Open a model's folder, or the model inside a run's folder."""
        folder = Path(folder) / "model" if (Path(folder) / "model").is_dir() else Path(folder)
        with open_store(folder, "model", FORMAT_VERSION) as stored, torch.random.fork_rng(devices=[]):
            tensors = load_file(folder / "weights.safetensors")
            surface = restore_surface(stored["surface"], lambda name: tensors.pop(f"mesh.{name}").numpy())
            net = SurfaceModel(Architecture(**stored["architecture"]), surface)
            plain = {name: stored[name] for name in _PLAIN_FIELDS}
            plain["adjustment"] = stored["adjustment"] and Adjustment.restore(stored["adjustment"], tensors)
            net.load_state_dict(tensors)
            return cls(net.eval(), tuple(stored["features"]), classes=tuple(stored["classes"]), **plain)
