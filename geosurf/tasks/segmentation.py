"""A label at each vertex, as in a parcellation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from geosurf.errors import InputError, some
from geosurf.mesh.mesh import Mesh
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.tasks.base import TASKS, Explained, Predicted, Task, Values, register_task

if TYPE_CHECKING:
    import pandas as pd

    from geosurf.data.augmentation import Augmenter
    from geosurf.data.batch import Batch
    from geosurf.data.cohort import Cohort
    from geosurf.data.labels import LabelMap
    from geosurf.mesh.atlas import Atlas

_SAME_PLACE = 0.25
"""Labels belong to places if a vertex that has one in a scan has it in this share of the others that have it at all."""
_SCANS_SHOWN = {True: 3600, False: 7000}
"""In all of training, by whether labels belong to places. Those that don't are rare, and take longer to learn."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 8, 150


@register_task("segmentation")
@dataclass(frozen=True)
class Segmentation(Task):
    """A label at each vertex, such as a region. Values [scans, V] are positions in ``names``, or −1 for none.

    What is kept of a prediction is [scans, V, 2]: the most probable label, and the confidence in it.
    """

    names: tuple[Any, ...] = (0, 1)
    place: bool = False
    """Whether the training labels belong to places, as regions do and most lesions don't."""
    surface: Mesh | None = field(default=None, repr=False, compare=False)

    main_score = "dice"
    score_names: ClassVar[Mapping[str, str]] = {"dice": "Dice"}
    default_model = "unet"
    default_head = "unet"
    per_vertex = True
    has_clusters: ClassVar[bool] = False
    """Whether a prediction has :meth:`clusters` to list."""
    baselines: ClassVar[tuple[str, ...]] = ("template-labels",)

    @classmethod
    def of(cls, cohort: "Cohort", y: Any) -> "Segmentation":
        """Lesions, where one label comes first and covers most of the surface; or else regions."""
        from geosurf.anatomy.names import BACKGROUND

        labels = _label_map(cohort, y)
        sizes = _sizes(labels.values, len(labels.names))
        if np.count_nonzero(sizes) < 2:
            found = [labels.names[number] for number in np.flatnonzero(sizes)] or ["none"]
            raise InputError(
                f"The labels are {found[0]} everywhere, so there is nothing to learn. Two kinds are needed."
            )
        focal = labels.names[0] in (0, BACKGROUND) and 2 * sizes[0] > sizes.sum()
        kind = TASKS.get("lesions") if focal and cls is Segmentation else cls
        assert issubclass(kind, Segmentation)
        return kind((y if isinstance(y, str) else "labels",), labels.names, surface=cohort.surface)

    def on(self, surface: Mesh) -> Self:
        return replace(self, surface=surface)

    @property
    def mesh(self) -> Mesh:
        assert self.surface is not None, "A segmentation needs its surface: call on(surface)."
        return self.surface

    def read(self, cohort: "Cohort", y: Any = None) -> Values:
        labels = _label_map(cohort, self.name if y is None else y)
        if labels.names != self.names and not set(labels.names) & set(self.names):
            # Numbers stand for the model's own names.
            labels = replace(labels, names=tuple(dict(enumerate(self.names)).get(name, name) for name in labels.names))
        sizes = _sizes(labels.values, len(labels.names))
        if unknown := [
            str(name) for name, size in zip(labels.names, sizes, strict=True) if size and name not in self.names
        ]:
            raise InputError(
                f"The labels {some(unknown)} are not among the model's: {some(list(map(str, self.names)))}. Name them "
                "alike, or mark their vertices −1."
            )
        return labels.numbered_as(self.names)

    def is_in(self, cohort: "Cohort") -> bool:
        return self.name in cohort.labels

    def known(self, values: Values) -> NDArray[np.bool_]:
        return values.max(axis=1, initial=-1) >= 0

    def strata(self, values: Values) -> NDArray[Any]:
        return np.zeros(len(values))

    def check(self, values: Values, people: NDArray[Any]) -> None:
        # The model stores their mean maps and how often each vertex has each label.
        if (count := len(np.unique(people))) < FEWEST_PEOPLE:
            raise InputError(
                f"{count} people have {self.name} to train on, and {FEWEST_PEOPLE} are needed. Add people."
            )

    def fit(self, values: Values) -> Self:
        counts = self._counts(values)
        scans = sum(_sizes(row[None], len(self.names)) > 0 for row in values)
        common = np.asarray(scans) >= FEWEST_PEOPLE
        agreement = (counts * (counts - 1)).sum(axis=0)[common] / (counts.sum(axis=0) * (scans - 1))[common]
        # The largest label may be a background, which is everywhere in everyone.
        others = np.delete(agreement, counts.sum(axis=0)[common].argmax()) if common.any() else agreement
        return replace(self, place=bool(len(others) and np.median(others) > _SAME_PLACE))

    @property
    def num_outputs(self) -> int:
        return len(self.names)

    @property
    def head_task(self) -> str:
        return "segmentation"

    @property
    def head_options(self) -> dict[str, Any]:
        return {"place": self.place}

    def recipe(self, scans: int) -> dict[str, Any]:
        """Every vertex is an example, so batches are small, and the number of steps matters and not that of epochs."""
        epochs = int(np.clip(_SCANS_SHOWN[self.place] // scans, _FEWEST_EPOCHS, _MOST_EPOCHS))
        return {
            "max_epochs": epochs,
            "batch_size": 2,
            "validation_fraction": 0,
            "validate_every": max(epochs // 10, 1),
            "patience": epochs,
            "augmentation": {"warp": 5} if self.place else {"blending": 0.5},
            "weight_decay": 0.1,
        }

    def prior(self, values: Values, *, by_place: bool) -> Tensor:
        """The logarithm of how often each label occurs: [1, K] anywhere, or [V, K] at and around each vertex."""
        counts = self._counts(values)
        overall = (counts.sum(axis=0, keepdims=True) + 1) / (counts.sum() + len(self.names))
        if not by_place:
            return torch.tensor(np.log(overall)).float()
        totals = counts.sum(axis=1, keepdims=True)
        ring = self.mesh.adjacency + 2 * sparse.eye_array(self.mesh.n_vertices, dtype=np.float32)
        # A vertex that only a few people have labelled would give their labels away.
        near = wide = ring @ (counts / totals.clip(1) * (totals >= FEWEST_PEOPLE)) / ring.sum(axis=1)[:, None]
        for _ in range(5):
            wide = ring @ wide / ring.sum(axis=1)[:, None]
        shares = near + 0.02 * wide + 1e-5 * overall
        return torch.tensor(np.log(shares / shares.sum(axis=1, keepdims=True))).float()

    def encode(self, values: Values) -> Tensor:
        return torch.tensor(values).long()

    def labels(self, values: Values) -> Tensor:
        return torch.tensor(self.strata(values)).long()

    def output_weights(self, values: Values) -> Tensor:
        """A mild favour for small labels, which count as much as large ones in Dice. 1 on average over the vertices."""
        sizes = _sizes(values, len(self.names)).clip(1)
        return torch.tensor(sizes**-0.25 * sizes.sum() / (sizes**0.75).sum()).float()

    def augment(self, batch: "Batch", augmenter: "Augmenter") -> "Batch":  # type: ignore[override]
        """Regions move with the folds that everyone shares; a lesion moves over them."""
        maps, labels = augmenter.with_labels(batch.maps, batch.targets, anatomy=self.place)
        return batch._replace(maps=maps, targets=labels)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Weighted cross-entropy, the mean over the labelled vertices."""
        total = functional.cross_entropy(
            outputs.flatten(0, 1), targets.flatten(), weights, ignore_index=-1, reduction="sum"
        )
        return total / (targets >= 0).sum().clamp_min(1)

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def compact(self, decoded: Tensor) -> Tensor:
        confidence, label = decoded.max(dim=-1)
        mask = torch.tensor(self.mesh.mask, device=decoded.device)
        return torch.stack([torch.where(mask, label, -1), confidence * mask], dim=-1).float()

    @property
    def file_labels(self) -> list[str]:
        """What label files call each of ``names``."""
        return [str(name) for name in self.names]

    def clusters(
        self, predicted: Predicted, atlas: "Atlas | None" = None, *, threshold: float | None = None, min_area: float = 0
    ) -> tuple[NDArray[np.int64], "pd.DataFrame"]:
        """One scan's [V] cluster numbers, from 1 for the most confident and −1 outside, and a row for each cluster."""
        raise InputError(f"This model labels regions ({self.name}), so it has no clusters to list. Use predict.")

    def table(self, predicted: Predicted) -> dict[str, Any]:
        """How many labels a scan has, and the mean confidence in them."""
        inside = predicted[:, self.mesh.mask]
        counts = [f"{len(np.unique(scan[:, 0]))} labels" for scan in inside]
        return {"prediction": counts, "confidence": inside[..., 1].mean(axis=1)}

    def predicted_in(self, table: "pd.DataFrame") -> Predicted:
        raise InputError(
            "A run does not keep its cross-validated labels at each vertex. Their scores are in its metrics.json and "
            "predictions.csv; to score it again, use people whom it has not seen."
        )

    def observed(self, values: Values) -> dict[str, Any]:
        return {}

    def tally(self, values: Values, predicted: Predicted) -> tuple[Values, Predicted]:
        """Each scan's stratum, and its Dice for each label; −1 where that is not defined."""
        from geosurf.stats.overlap import dice_by_label

        if predicted.ndim == 2:
            return values, predicted
        return self.strata(values), np.nan_to_num(dice_by_label(values, predicted[..., 0], len(self.names)), nan=-1)

    def scan_scores(self, values: Values, predicted: Predicted) -> dict[str, Any]:
        dice = self.tally(values, predicted)[1]
        return {"dice": dice.clip(0).sum(axis=1) / (dice >= 0).sum(axis=1).clip(1)}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Dice is the mean over the labels of a scan, and then over scans."""
        return {"dice": ratio(weights @ self.scan_scores(values, predicted)["dice"], weights.sum(axis=1))}

    def explained(self, target: Any = None) -> Explained:
        from geosurf.data.targets import match_label

        if target is None:
            raise InputError(f"Name the label to explain with --target (target=): {some(list(map(str, self.names)))}.")
        label = match_label(target, self.names)
        return Explained(self.names.index(label), label, -1)

    def summary(self) -> str:
        return f"{self.name} ({len(self.names)} labels at each vertex{', tied to places' * self.place})"

    def stored(self) -> dict[str, Any]:
        return Task.stored(replace(self, surface=None))

    def _counts(self, values: Values) -> NDArray[np.float32]:
        """[V, K] in how many scans each vertex has each label."""
        counts = np.zeros((values.shape[1], len(self.names) + 1), np.float32)
        for row in values:
            counts[np.arange(len(row)), row] += 1
        return counts[:, :-1]


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    """``part / whole``, and NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def _sizes(values: Values, count: int) -> NDArray[np.int64]:
    """[count] the number of vertices with each label, over all scans."""
    return sum((np.bincount(row + 1, minlength=count + 1)[1:] for row in values), np.zeros(count, np.int64))


def _label_map(cohort: "Cohort", y: Any) -> "LabelMap":
    from geosurf.data.labels import LabelMap

    if y is None and len(cohort.labels) == 1:
        y = next(iter(cohort.labels))
    if y is None or isinstance(y, str):
        if y not in cohort.labels:
            raise InputError(
                f"The cohort has no label map {y!r}; it has {some(list(cohort.labels)) or 'none'}. Add one with "
                "geosurf prepare --label 'NAME=labels/{id}_{hemi}.label', or cohort.with_labels(NAME, array)."
            )
        return cohort.labels[y]
    return LabelMap.of(y, cohort.surface, len(cohort))
