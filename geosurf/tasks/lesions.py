"""Lesions: small patches with a label, on a background without one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.errors import InputError
from geosurf.tasks.base import Explained, Predicted, Values, register_task
from geosurf.tasks.segmentation import Segmentation, ratio

if TYPE_CHECKING:
    import pandas as pd

    from geosurf.mesh.atlas import Atlas

_DICE_WEIGHT = 0.05
_COUNTS = ("dice", "lesions", "lesions_found", "false_clusters")


@register_task("lesions")
@dataclass(frozen=True)
class Lesions(Segmentation):
    """Lesions of one or more kinds, where label 0 is healthy. A vertex's confidence is that it is in any lesion."""

    has_clusters = True
    main_score = "average_precision"
    score_names: ClassVar[Mapping[str, str]] = {
        "average_precision": "average precision",
        "dice": "Dice",
        "lesions_found": "share of lesions found",
        "false_clusters_per_control": "false clusters per control",
        "false_clusters_per_patient": "false clusters per patient",
    }
    baselines: ClassVar[tuple[str, ...]] = ("z-map", "template-labels")

    def strata(self, values: Values) -> NDArray[Any]:
        """Whether a scan has a lesion."""
        return (values.max(axis=1, initial=0) > 0).astype(np.float64)

    def check(self, values: Values, people: NDArray[Any]) -> None:
        super().check(values, people)
        if (count := len(np.unique(people[self.strata(values) > 0]))) < 2:
            raise InputError(
                f"{count} of the training people have a {self.name}, and at least 2 are needed. Add patients."
            )

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Cross-entropy, and the soft Dice of all the batch's lesions, without which few would pass a half."""
        found, true = (1 - outputs.softmax(dim=-1)[..., 0]) * (targets >= 0), targets > 0
        dice = (2 * (found * true).sum() + 1) / (found.sum() + true.sum() + 1)
        return super().loss(outputs, targets, weights) + _DICE_WEIGHT * (1 - dice)

    def decode(self, outputs: Tensor) -> Tensor:
        """Where there are no data, there is no lesion."""
        mask = torch.tensor(self.mesh.mask, device=outputs.device)[:, None]
        return torch.where(mask, outputs.softmax(dim=-1), torch.arange(len(self.names), device=outputs.device) == 0)

    def compact(self, decoded: Tensor) -> Tensor:
        return torch.stack([decoded.max(dim=-1).indices, decoded[..., 1:].sum(dim=-1).clamp(max=1)], dim=-1).float()

    @property
    def file_labels(self) -> list[str]:
        from geosurf.anatomy.names import BACKGROUND

        return [BACKGROUND, *super().file_labels[1:]]

    def clusters(
        self, predicted: Predicted, atlas: "Atlas | None" = None, *, threshold: float | None = None, min_area: float = 0
    ) -> tuple[NDArray[np.int64], "pd.DataFrame"]:
        from geosurf.anatomy.clusters import cluster_table, find_clusters

        label, confidence = predicted.T
        found = find_clusters(label > 0 if threshold is None else confidence >= threshold, self.mesh)
        table = cluster_table(found, confidence, self.mesh, atlas).rename(columns={"peak": "confidence"})
        table = table[table["area"] >= min_area].sort_values(["confidence", "area"], ascending=False)
        ranks = np.full(found.max() + 2, -1)
        ranks[table["cluster"]] = np.arange(1, len(table) + 1)
        table = table.assign(cluster=ranks[table["cluster"]]).rename(columns={"mean": "mean_confidence"})
        if len(self.names) > 2:
            votes = [np.bincount(label[ranks[found] == rank].astype(int), minlength=2)[1:] for rank in table["cluster"]]
            table.insert(1, "label", [self.names[1 + each.argmax()] for each in votes])
        return ranks[found], table.reset_index(drop=True)

    def table(self, predicted: Predicted) -> dict[str, Any]:
        """Whether a scan has a cluster, how many, the first one's place and area, and the highest confidence."""
        tables = [self.clusters(scan)[1] for scan in predicted]
        return {
            "prediction": ["lesion" if len(table) else "none" for table in tables],
            "clusters": [len(table) for table in tables],
            "region": [table["region"].get(0) for table in tables],
            "area": [table["area"].get(0, np.nan) for table in tables],
            "confidence": predicted[..., 1].max(axis=1),
        }

    def observed(self, values: Values) -> dict[str, Any]:
        return {
            "observed": np.where(self.known(values), np.where(self.strata(values), "lesion", "none"), np.array(None))
        }

    def tally(self, values: Values, predicted: Predicted) -> tuple[Values, Predicted]:
        """Whether each scan has a lesion; and its Dice, its detections, and its counts of vertices by confidence."""
        from geosurf.stats.overlap import BINS, detections, dice_by_label, probability_counts

        if predicted.ndim == 2:
            return values, predicted
        dice = dice_by_label((row.clip(max=1) for row in values), (scan[:, 0] > 0 for scan in predicted), 2)[:, 1]
        counts = probability_counts(values, predicted[..., 1]).reshape(-1, 2 * BINS)
        return self.strata(values), np.c_[np.nan_to_num(dice), detections(values, predicted[..., 0], self.mesh), counts]

    def scan_scores(self, values: Values, predicted: Predicted) -> dict[str, Any]:
        ill, tallies = self.tally(values, predicted)
        counts = {name: tallies[:, column].astype(int) for column, name in enumerate(_COUNTS)}
        return counts | {"dice": np.where(ill, tallies[:, 0], np.nan)}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Average precision pools the patients' vertices, and Dice is their mean. Controls count by false clusters."""
        from geosurf.stats.overlap import BINS, average_precision

        ill, tallies = self.tally(values, predicted)
        patients, controls = weights * ill, weights * (1 - ill)
        dice, lesions, found, false = tallies[:, : len(_COUNTS)].T
        return {
            "average_precision": average_precision((patients @ tallies[:, len(_COUNTS) :]).reshape(-1, 2, BINS)),
            "dice": ratio(patients @ dice, patients.sum(axis=1)),
            "lesions_found": ratio(patients @ found, patients @ lesions),
            "false_clusters_per_control": ratio(controls @ false, controls.sum(axis=1)),
            "false_clusters_per_patient": ratio(patients @ false, patients.sum(axis=1)),
        }

    def explained(self, target: Any = None) -> Explained:
        return super().explained(self.names[1] if target is None and len(self.names) == 2 else target)

    def summary(self) -> str:
        return f"{self.name} (lesions{' that keep to a place' if self.place else ' anywhere'})"
