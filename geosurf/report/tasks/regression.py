"""The reports of a model that predicts one number or several."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geosurf.analysis.trajectories import SCORES
from geosurf.data.cohort import Cohort
from geosurf.data.targets import thirds
from geosurf.io import find_column
from geosurf.report.held_out import HeldOut
from geosurf.report.intervals import prediction_interval
from geosurf.report.page import Block, Image
from geosurf.report.performance import plot_predictions
from geosurf.report.tasks.base import FEWEST_ALIKE, LEVEL, Output, Rows, Sections, TaskPages, pages_of
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.regression import Regression

MOST_EXPLAINED = 4


@pages_of(Regression)
class NumberPages(TaskPages):
    def headline(self, output: Output) -> str:
        parts = (f"{name}: {value:.4g}" for name, value in zip(self.task.columns, output, strict=True))
        return f"Predicted {'; '.join(parts)}"

    def sureness(self, output: Output, others: HeldOut) -> str:
        sentences, truths = [], others.truth.reshape(len(others), -1).T
        for name, value, predicted, truth in zip(self.task.columns, output, others.outputs.T, truths, strict=True):
            opening, known = f"{name}, " * (len(output) > 1), ~np.isnan(truth)
            if known.sum() < FEWEST_ALIKE:
                sentences.append(f"Too few people have {name} to say how sure that is.")
                continue
            lower, upper = prediction_interval(value, predicted[known], truth[known], LEVEL, _scale(name, truth[known]))
            digits = max(0, 2 - int(np.floor(np.log10(upper - lower or 1))))
            sentences.append(
                f"{opening}{LEVEL:.0%} interval: {lower:.{digits}f} to {upper:.{digits}f}, from the errors in "
                f"{known.sum():,} people whom the model had not seen."
            )
        return " ".join(sentences)

    def cautions(self, output: Output) -> list[str]:
        scales = {name: _scale(name) or (-np.inf, np.inf) for name in self.task.columns}
        return [
            *(
                f"The predicted {name} is off its scale, which ends at {np.clip(value, low, high):g}."
                for (name, (low, high)), value in zip(scales.items(), output, strict=True)
                if not low <= value <= high
            ),
            "A model pulls its predictions towards the average, so the highest and lowest values are understated.",
        ]

    def details(self, output: Output) -> list[Block]:
        return []

    def explained(self, output: Output) -> list[Any]:
        return list(self.task.columns[:MOST_EXPLAINED])

    def leans_against(self, output: Output, target: Any) -> bool:
        explained = self.task.explained(target)
        return bool(output[explained.number] < explained.offset)

    def evidence_groups(self, cohort: Cohort, values: Values) -> dict[Any, tuple[Rows, Any]]:
        """The thirds of one target, or the highest third of each of several."""
        if len(self.task.columns) == 1:
            return super().evidence_groups(cohort, values)
        parts = {
            name: thirds(pd.Series(column), name) for name, column in zip(self.task.columns, values.T, strict=True)
        }
        return {each.cat.categories[-1]: ((each.cat.codes == 2).to_numpy(), name) for name, each in parts.items()}

    def results(self, name: str, trial: HeldOut, outputs: Mapping[str, Predicted]) -> Sections:
        blocks: list[Block] = []
        for number, truth in enumerate(trial.truth.reshape(len(trial), -1).T):
            if (known := ~np.isnan(truth)).any():
                predicted = {model: values[known, number] for model, values in outputs.items()}
                figure = plot_predictions(predicted, truth[known], self.task.columns[number])
                blocks.append(Image(figure, "Held-out predictions; the dotted line is no error."))
        return {"Held-out performance": blocks}

    def example(self, values: Values, predicted: Predicted) -> int:
        """The one with the median error."""
        errors = np.abs(predicted[:, 0] - values.reshape(len(values), -1)[:, 0])
        return int(np.argsort(errors)[len(errors) // 2])


def _scale(name: str, observed: Values | None = None) -> tuple[float, float] | None:
    """The range of an age or a clinical score, unless the ``observed`` values show that the column is another thing."""
    for role, (low, high) in {"age": (0.0, np.inf), **SCORES}.items():
        if find_column(pd.DataFrame(columns=[name]), role):
            return (low, high) if observed is None or low <= observed.min() <= observed.max() <= high else None
    return None
