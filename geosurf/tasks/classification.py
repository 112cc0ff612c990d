"""A class for each scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.tasks.base import Explained, Predicted, Task, Values, register_task

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort


@register_task("classification")
@dataclass(frozen=True)
class Classification(Task):
    """One of some classes, such as a diagnosis. Values are positions in ``names``, and classes weigh equally."""

    names: tuple[Any, ...] = (0, 1)
    """The classes in the order of the network's outputs, the control first."""
    has_control: bool = True
    selection: Any = None
    """The user's choice of classes to keep or to merge."""

    main_score = "balanced_accuracy"
    can_mix = True
    score_names: ClassVar[Mapping[str, str]] = {"balanced_accuracy": "balanced accuracy", "f1": "F1", "auc": "AUC"}

    @classmethod
    def of(cls, cohort: "Cohort", y: Any, control: Any = None, classes: Any = None) -> Self:
        from geosurf.data.targets import find_classes, target_column

        labels = target_column(cohort, y)
        names, control = find_classes(labels, control, classes)
        return cls((str(labels.name),), names, control is not None, classes)

    def read(self, cohort: "Cohort", y: Any = None) -> Values:
        from geosurf.data.targets import class_numbers, target_column

        return class_numbers(target_column(cohort, self.name if y is None else y), self.names, self.selection)

    def controls(self, values: Values) -> NDArray[np.bool_]:
        return values == 0 if self.has_control else self.known(values)

    def check(self, values: Values, people: NDArray[Any]) -> None:
        for number, label in enumerate(self.names):
            # The mean of one person would be that person's own maps, in a model that can be shared.
            if (count := len(np.unique(people[values == number]))) < 2:
                raise InputError(
                    f"{self.name} has {count} person to train on in the class {label!r}, and at least 2 are needed. "
                    "Add people, or select or merge classes with --classes (classes=)."
                )

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.names

    @property
    def control(self) -> Any:
        return self.names[0] if self.has_control else None

    @property
    def num_outputs(self) -> int:
        return len(self.names)

    @property
    def head_task(self) -> str:
        return "binary" if len(self.names) == 2 else "multiclass"

    def encode(self, values: Values) -> Tensor:
        return functional.one_hot(self.labels(values), len(self.names)).float()

    def labels(self, values: Values) -> Tensor:
        return torch.tensor(values).long()

    def output_weights(self, values: Values) -> Tensor:
        """Inverse class frequencies, 1 on average over the scans."""
        return len(values) / (len(self.names) * self.encode(values).sum(dim=0).clamp_min(1))

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Class-weighted cross-entropy. ``targets`` are class shares: one-hot unless scans were mixed."""
        return -torch.sum(weights * targets * outputs.log_softmax(dim=1), dim=1).mean()

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def table(self, predicted: Predicted) -> dict[str, Any]:
        probabilities = {f"p_{label}": column for label, column in zip(self.names, predicted.T, strict=True)}
        return {"prediction": [self.names[best] for best in predicted.argmax(axis=1)], **probabilities}

    def observed(self, values: Values) -> dict[str, Any]:
        return {"observed": [None if np.isnan(each) else self.names[int(each)] for each in values]}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """With two classes F1 is the disease's; with more, F1 and AUC are means. AUC needs every class present."""
        from geosurf.stats.scores import classification

        return classification(values, predicted, weights)

    def explained(self, target: Any = None) -> Explained:
        """By default the disease, or among several diseases the control class."""
        from geosurf.data.targets import match_label

        if target is None and not self.has_control:
            raise InputError(
                f"Nothing says which of {', '.join(map(str, self.names))} is the control class. Train with --control "
                "(control=), or name the class to explain with --target (target=)."
            )
        number = int(len(self.names) == 2) if target is None else self.names.index(match_label(target, self.names))
        return Explained(number, self.names[number], 1 if self.has_control and not number else -1)

    def summary(self) -> str:
        control = f"control: {self.control}" if self.has_control else "none is known as the control: use --control"
        return f"{self.name} ({', '.join(map(str, self.names))}; {control})"
