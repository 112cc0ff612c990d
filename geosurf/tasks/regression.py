"""One number for each scan, or several of which some may be missing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.errors import InputError
from geosurf.tasks.base import Explained, Predicted, Task, Values, register_task


@register_task("regression")
@dataclass(frozen=True)
class Regression(Task):
    """A number such as age, or several at once. A prediction is ``offsets + scales · outputs``."""

    offsets: tuple[float, ...] = (0.0,)
    scales: tuple[float, ...] = (1.0,)

    lower_is_better = True

    @property
    def main_score(self) -> str:  # type: ignore[override]
        """Several targets have no common unit, so each one's error is divided by its SD."""
        return "mae" if len(self.columns) == 1 else "relative_mae"

    @property
    def baselines(self) -> tuple[str, ...]:  # type: ignore[override]
        return Task.baselines + ("linear-log",) * (len(self.columns) == 1)

    @property
    def score_names(self) -> Mapping[str, str]:  # type: ignore[override]
        each = {f"{key}_{name}": f"{word} of {name}" for name in self.columns for key, word in self._WORDS.items()}
        return {**self._WORDS, "relative_mae": "mean MAE in SDs", **each}

    _WORDS: ClassVar[Mapping[str, str]] = {"mae": "MAE", "r2": "R²"}

    def check(self, values: Values, people: NDArray[Any]) -> None:
        for name, column, known in self._each(values):
            Task((name,)).check(column[known], people[known])
            if np.ptp(column[known]) == 0:
                raise InputError(f"{name} does not vary, so there is nothing to predict.")

    def fit(self, values: Values) -> Self:
        offsets, scales = zip(*((c[known].mean(), c[known].std()) for _, c, known in self._each(values)), strict=True)
        return replace(self, offsets=tuple(map(float, offsets)), scales=tuple(map(float, scales)))

    @property
    def num_outputs(self) -> int:
        return len(self.columns)

    def encode(self, values: Values) -> Tensor:
        return torch.tensor((values.reshape(len(values), len(self.columns)) - self.offsets) / self.scales).float()

    def labels(self, values: Values) -> Tensor:
        return self.encode(values).squeeze(1)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The Huber loss, to which a missing target adds nothing."""
        return super().loss(outputs, torch.where(targets.isnan(), outputs.detach(), targets), weights)

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.new_tensor(self.offsets) + outputs.new_tensor(self.scales) * outputs

    def table(self, predicted: Predicted) -> dict[str, Any]:
        if len(self.columns) == 1:
            return super().table(predicted)
        return {f"prediction_{name}": column for name, column in zip(self.columns, predicted.T, strict=True)}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        errors, fits, relative = {}, {}, []
        for (name, column, known), guess in zip(self._each(values), predicted.T, strict=True):
            counts, miss = weights[:, known].sum(axis=1, keepdims=True), (guess - column)[known]
            shares = weights[:, known] / np.where(counts > 0, counts, np.nan)
            errors[self._key("mae", name)] = error = shares @ np.abs(miss) if known.any() else counts[:, 0] * np.nan
            variance = (shares * (column[known] - shares @ column[known, None]) ** 2).sum(axis=1)
            fits[self._key("r2", name)] = 1 - shares @ miss**2 / np.where(variance > 1e-20, variance, np.nan)
            if known.any() and column[known].std():
                relative.append(error / column[known].std())
        if len(self.columns) == 1:
            return errors | fits
        return {"relative_mae": np.mean(relative or [np.full(len(weights), np.nan)], axis=0), **errors, **fits}

    def explained(self, target: Any = None) -> Explained:
        """By default the first target."""
        names = [name.casefold() for name in self.columns]
        if target is not None and str(target).casefold() not in names:
            raise InputError(f"This model predicts the number {self.summary()}, so it has no {target!r} to explain.")
        number = 0 if target is None else names.index(str(target).casefold())
        return Explained(number, self.columns[number], 1, self.scales[number], self.offsets[number])

    def summary(self) -> str:
        return " and ".join(self.columns)

    def _each(self, values: Values) -> Iterator[tuple[str, NDArray[np.float64], NDArray[np.bool_]]]:
        """Each target's name, its values, and where they are known."""
        columns = values.reshape(len(values), len(self.columns)).T
        return zip(self.columns, columns, ~np.isnan(columns), strict=True)

    def _key(self, score: str, name: str) -> str:
        return score if len(self.columns) == 1 else f"{score}_{name}"
