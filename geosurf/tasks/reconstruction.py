"""Filling in hidden patches of the maps, which needs no labels (SiT's masked patch prediction, and sMAE)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.data.augmentation import patch_of
from geosurf.errors import InputError
from geosurf.tasks.base import Explained, Predicted, Task, Values, register_task

if TYPE_CHECKING:
    from geosurf.data.batch import Batch
    from geosurf.data.cohort import Cohort


@register_task("reconstruction")
@dataclass(frozen=True)
class Reconstruction(Task):
    """Pretraining without labels: hidden patches are predicted from the rest of the normalised maps.

    A prediction is two mean squares for each scan: of the error with every other patch hidden, and of the map itself.
    """

    columns: tuple[str, ...] = ()
    channels: int = 1
    most_hidden: float = 0.75
    """Each training scan loses a random share of its patches up to this, so that whole scans are familiar too."""

    main_score = "explained"
    score_names: ClassVar[Mapping[str, str]] = {"explained": "share of the hidden variance explained"}
    default_model = "mixer"
    default_head = "patches"
    baselines = ()
    self_supervised = True

    @classmethod
    def of(cls, cohort: "Cohort", y: Any) -> Self:
        return cls(channels=len(cohort.features))

    def read(self, cohort: "Cohort", y: Any = None) -> Values:
        return np.zeros(len(cohort))

    @property
    def name(self) -> str:
        return "hidden patches"

    @property
    def num_outputs(self) -> int:
        return self.channels

    @property
    def head_task(self) -> str:
        return "reconstruction"

    def recipe(self, scans: int) -> dict[str, Any]:
        """About 400 steps, however few the scans. All of them train, since masks leave little to learn by heart."""
        epochs = max(10, min(200, 400 // math.ceil(scans / 16)))
        return {"max_epochs": epochs, "learning_rate": 3e-3, "validation_fraction": 0, "augmentation": {}}

    def augment(self, batch: "Batch", augmenter: Any) -> "Batch":
        maps, patch = augmenter(batch.maps, batch.targets)[0], augmenter.patch_of
        draws = torch.rand(len(maps), 1 + augmenter.n_patches, device=maps.device)
        share = self.most_hidden * draws[:, :1]
        hidden = (draws[:, 1:] < share)[:, patch, None]
        # As in dropout, what is left is scaled up, so that sums over patches keep their size.
        shown = maps * ~hidden / (1 - share[..., None])
        return batch._replace(maps=shown, targets=maps.where(hidden & augmenter.mask[:, None], torch.nan))

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The squared error where the targets are not NaN, per value of the whole maps."""
        return (outputs - torch.where(targets.isnan(), outputs.detach(), targets)).square().mean()

    def filled(self, net: Any, maps: Tensor) -> tuple[Tensor, Tensor]:
        """[B, V, C] twice: the normalised maps, and each half of their patches as it is predicted from the other."""
        x, mask, patch = net.normalisation(maps), net.normalisation.mask, patch_of(net.surface)
        # The parity of the bits scatters the halves, where that of the number would follow the patches' order.
        hidden = torch.as_tensor(np.bitwise_count(patch) % 2 == 1, device=x.device)[:, None]
        filled = torch.where(hidden, *(net.decode(net.tokenise(2 * x * shown)) for shown in (~hidden, hidden)))
        return x * mask, filled * mask

    def forward(self, net: Any, maps: Tensor) -> Tensor:
        x, filled = self.filled(net, maps)
        squares = torch.stack([each.square().sum(dim=(1, 2)) for each in (filled - x, x)], dim=1)
        return squares / (net.normalisation.mask.sum() * self.channels)

    def table(self, predicted: Predicted) -> dict[str, Any]:
        """The prediction is the error, which is large for a scan unlike the training people's."""
        return {"prediction": predicted[:, 0], "variance": predicted[:, 1]}

    def predicted_in(self, table: Any) -> Predicted:
        return table[["prediction", "variance"]].to_numpy(float)

    def observed(self, values: Values) -> dict[str, Any]:
        return {}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        error, variance = (weights @ predicted).T
        return {"explained": 1 - error / variance}

    def explained(self, target: Any = None) -> Explained:
        raise InputError(
            "An encoder predicts no target, so there is nothing to explain. Train a model from it with --init (init=)."
        )
