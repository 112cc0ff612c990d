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
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.surfaces import describe_surface, restore_surface
from geosurf.backbones.base import loading
from geosurf.data.cohort import Cohort
from geosurf.data.provenance import check_same_side, mismatches
from geosurf.data.regional import check_units
from geosurf.data.targets import Label
from geosurf.data.value_range import SampledNormalisation, ValueRange
from geosurf.errors import InputError
from geosurf.models.covariates import CovariateTerm
from geosurf.models.migration import upgraded
from geosurf.models.network import Architecture, SurfaceModel
from geosurf.models.predictor import Predictor
from geosurf.models.presets import BASELINES, PRESETS
from geosurf.models.subtypes import SubtypeMeans
from geosurf.progress import track
from geosurf.stats.adjustment import Adjustment
from geosurf.stats.covariates import Covariate
from geosurf.stats.model import NormativeModel, restored_model, stored_model
from geosurf.storage import PathLike, new_folder, open_store, write_manifest
from geosurf.tasks.base import Task

FORMAT_VERSION = 2
_PLAIN_FIELDS = ("simulated", "provenance", "settings", "confounds")
# Batches of about this many vertex values keep a layer's activations in the CPU's cache.
_CPU_BATCH_VALUES = 500_000


@dataclass(eq=False)
class TrainedModel:
    """The shareable part of a run."""

    net: SurfaceModel
    features: tuple[str, ...]
    task: Task
    simulated: bool = False
    provenance: dict[str, Any] = field(default_factory=dict)
    """How the training maps were prepared."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The estimator's parameters with every default filled in, so that the same model can be fitted again."""
    adjustment: Adjustment | None = None
    """The effects of covariates, which are taken out of the maps before the network sees them."""
    covariates: CovariateTerm | None = None
    """The covariates that are inputs."""
    confounds: str | None = None
    """The warning that something other than the target tells the training people apart; None if nobody checked."""
    control_norms: NormativeModel | None = None
    """What the network's input is like in the training controls, to which a new site's can be brought."""
    value_range: ValueRange | None = None
    """How far the level of a map varies among the training people, beyond which new maps are refused."""
    subtypes: SubtypeMeans | None = None
    """The kinds of patient that the head found, if it looks for any."""

    def __post_init__(self) -> None:
        self.net.head.task = self.task = self.task.on(self.net.surface)

    @property
    def name(self) -> str:
        """That of the preset with this architecture, such as ``xsit-mix``, or else ``backbone + head``."""
        parts, asked = self.net.architecture, self.settings.get("model")
        alike = {n: p for n, p in (PRESETS | BASELINES).items() if (p.backbone, p.head) == (parts.backbone, parts.head)}
        if asked in alike:
            return str(asked)
        own = {**parts.backbone_options, **parts.head_options}.items()
        same = (name for name, each in alike.items() if {**each.backbone_options, **each.head_options}.items() <= own)
        return next(same, f"{parts.backbone} + {parts.head}")

    @property
    def target(self) -> str:
        return self.task.name

    @property
    def classes(self) -> tuple[Label, ...]:
        """In the order of the network's outputs; empty unless the task is classes."""
        return self.task.classes

    @property
    def control(self) -> Label | None:
        return self.task.control

    @property
    def predictor(self) -> Predictor:
        """One module from maps and :meth:`covariate_terms` to the prediction. It shares its weights with ``net``."""
        predictor = Predictor(self.net, self.task, self.adjustment, self.covariates)
        predictor.training = self.net.training
        return predictor.to(self.device)

    def covariate_terms(self, cohort: Cohort) -> Tensor:
        """[scans, T] the predictor's second input: the adjustment's terms, then those of the covariates."""
        adjusting = self.adjustment.terms(cohort) if self.adjustment else np.empty((len(cohort), 0))
        return torch.cat([torch.tensor(adjusting, dtype=torch.float32), self.input_terms(cohort)], dim=1)

    def input_terms(self, cohort: Cohort) -> Tensor:
        """[scans, T] the terms of the covariates that are inputs."""
        return torch.empty(len(cohort), 0) if self.covariates is None else self.covariates.terms(cohort)

    @property
    def device(self) -> torch.device:
        return self.net.normalisation.mean.device

    def cohort_of(self, data: Any, *, check_values: bool = True) -> Cohort:
        """A cohort or an array [subjects, vertices, channels] as a cohort with this model's surface and features.

        Maps that were prepared otherwise than the training maps are refused. Unless ``check_values`` is False, so are
        those on another scale or level.
        """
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
        if isinstance(surface, RegionSurface):
            data = data.on_regions(surface)
            if check_values:
                check_units(data.read(), self.net.normalisation.mean.cpu().numpy(), surface, data.ids.tolist())
        data = data.aligned_to(surface, self.provenance, self.features)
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
        check_same_side(surface, data.surface)
        problems = mismatches(self.provenance, data.provenance)
        self.covariate_terms(data)
        if not data.has_shapes and check_values:
            norm = self._norm()
            usual = self.value_range or ValueRange.assumed(norm, self.features)
            problems += usual.problems(norm, lambda rows: self.read(data, rows).numpy(), data, self.features)
        if problems:
            raise InputError.listing(problems)
        return data

    def learn_value_range(self, training: Cohort) -> None:
        """Set :attr:`value_range`, once the normalisation is learned."""
        people = np.unique(training.ids, return_index=True)[1]
        self.value_range = ValueRange.fit(
            self._norm(), lambda rows: self.read(training, rows).numpy(), people, self.features
        )

    def _norm(self) -> SampledNormalisation:
        layer = self.net.normalisation
        return SampledNormalisation.of(layer.mean.cpu().numpy(), layer.scale.cpu().numpy(), self.net.surface.mask)

    def read(self, cohort: Cohort, rows: Any, *, adjusted: bool = True) -> Tensor:
        """[rows, V, C] the network's input for some rows of a cohort from :meth:`cohort_of`, on the CPU."""
        maps = cohort.read(rows)
        if cohort.features != self.features and set(cohort.features) == set(self.features):
            maps = maps[..., [cohort.features.index(name) for name in self.features]]
        if self.adjustment and adjusted:
            maps = self.adjustment.apply(maps, self.adjustment.terms(cohort[rows]))
        return torch.from_numpy(np.require(maps, np.float32, ["C", "W"]))

    @property
    def batch_size(self) -> int:
        """How many scans go through the network at a time when it is not training."""
        if self.task.per_vertex:
            return 2
        if self.device.type != "cpu":
            return 64
        return self.net.backbone.scans_per_pass or max(2, _CPU_BATCH_VALUES // self.net.normalisation.mean.numel())

    def batches(self, cohort: Cohort, batch_size: int | None = None) -> Iterator[Tensor]:
        """The network's inputs for a whole cohort from :meth:`cohort_of`, in order, on the network's device."""
        size = batch_size or self.batch_size
        for start in range(0, len(cohort), size):
            yield self.read(cohort, slice(start, start + size)).to(self.device)

    def predict(self, data: Any, *, bf16: bool = False, progress: bool = False) -> NDArray[np.float64]:
        """[scans, ...] as the task decodes and keeps them, such as probabilities in the order of :attr:`classes`."""
        batches = self.decoded(self.cohort_of(data), bf16=bf16, progress=progress)
        shape = [self.net.surface.n_vertices] * self.task.per_vertex + [self.task.num_outputs]
        none = self.task.decode(torch.empty(0, *shape).double())
        return torch.cat([self.task.compact(part) for _, part in batches] or [self.task.compact(none)]).numpy()

    @torch.no_grad()
    def decoded(self, cohort: Cohort, *, bf16: bool = False, progress: bool = False) -> Iterator[tuple[slice, Tensor]]:
        """Each batch's rows of a cohort from :meth:`cohort_of`, and their decoded outputs on the CPU."""
        predictor, terms, size = self.predictor.eval(), self.covariate_terms(cohort), self.batch_size
        for start in track(range(0, len(cohort), size), "Predicting", show=progress):
            rows = slice(start, start + size)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                logits = predictor.logits(self.read(cohort, rows, adjusted=False).to(self.device), terms[rows])
            yield rows, self.task.decode(logits.double()).cpu()

    def prediction_table(self, cohort: Cohort, predicted: NDArray[np.float64]) -> pd.DataFrame:
        """The result of :meth:`predict` with a row per scan: the id, then the task's columns."""
        table = cohort.keys.assign(**self.task.table(predicted))
        return table.assign(simulated=True) if self.simulated or cohort.simulated else table

    def require_subtypes(self) -> SubtypeMeans:
        """:attr:`subtypes`, or an error that says how to get them."""
        if self.subtypes is None:
            cause = "Its head does not look for any: use the model xsit-mix."
            if self.control is None:
                cause = "They are kinds of departure from a control class: train on classes, with --control (control=)."
            raise InputError(f"This model has no subtypes. {cause}")
        return self.subtypes

    @torch.no_grad()
    def subtype_scores(self, cohort: Cohort) -> NDArray[np.float64]:
        """[scans, subtypes] the log odds of each against the controls, for a cohort from :meth:`cohort_of`."""
        net, none = self.net.eval(), torch.empty(0, len(self.require_subtypes().names))
        parts = [net.head.subtype_scores(net.encode(batch)).cpu() for batch in self.batches(cohort)]
        return torch.cat([none, *parts]).double().numpy()

    def subtype_shares(self, cohort: Cohort) -> NDArray[np.float64]:
        """[scans, subtypes] the softmax of :meth:`subtype_scores`."""
        return torch.from_numpy(self.subtype_scores(cohort)).softmax(dim=1).numpy()

    def subtype_columns(self, cohort: Cohort) -> dict[str, Any]:
        """What a prediction table says of subtypes: nothing, unless a class has several."""
        return self.subtypes.columns(self.subtype_shares(cohort)) if self.subtypes and self.subtypes.split else {}

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``model.json`` and ``weights.safetensors`` into a new folder."""
        surface, mesh = describe_surface(self.net.surface)
        tensors = {f"mesh.{name}": torch.tensor(values) for name, values in mesh.items()}
        term = self.covariates
        weights = {**self.net.state_dict(), **({} if term is None else term.state_dict(prefix="covariates."))}
        tensors |= {name: value.cpu().contiguous().clone() for name, value in weights.items()}
        covariates, effects = self.adjustment.stored() if self.adjustment else (None, {})
        tensors |= {name: torch.tensor(values) for name, values in effects.items()}
        norms, arrays = stored_model(self.control_norms, "control_norms") if self.control_norms else (None, {})
        arrays |= self.value_range.stored() if self.value_range else {}
        arrays |= self.subtypes.stored() if self.subtypes else {}
        tensors |= {name: torch.tensor(values) for name, values in arrays.items()}
        content = {
            "geosurf": __version__,
            "architecture": asdict(self.net.architecture),
            "surface": surface,
            "features": self.features,
            "task": self.task.stored(),
            "covariates": None if term is None else [asdict(each) for each in term.covariates],
            "adjustment": covariates,
            "control_norms": norms,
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
            stored = upgraded(stored)
            tensors = load_file(folder / "weights.safetensors")
            surface = restore_surface(stored["surface"], lambda name: tensors.pop(f"mesh.{name}").numpy())
            with loading():
                net = SurfaceModel(Architecture(**stored["architecture"]), surface)
            plain = {name: stored[name] for name in _PLAIN_FIELDS if name in stored}
            plain["adjustment"] = stored["adjustment"] and Adjustment.restore(stored["adjustment"], tensors)
            if (norms := stored.get("control_norms")) is not None:
                plain["control_norms"] = NormativeModel(**restored_model(norms, tensors, "control_norms"))
            if stored["covariates"] is not None:
                term = CovariateTerm([Covariate.restore(each) for each in stored["covariates"]], net.head.num_outputs)
                term.load_state_dict({name: tensors.pop(f"covariates.{name}") for name in term.state_dict()})
                plain["covariates"] = term
            plain["value_range"] = ValueRange.restore(tensors)
            task = Task.restore(stored["task"])
            plain["subtypes"] = SubtypeMeans.restore(tensors, task.classes)
            net.load_state_dict(tensors)
            return cls(net.eval(), tuple(stored["features"]), task, **plain)
