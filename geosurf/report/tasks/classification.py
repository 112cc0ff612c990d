"""The reports of a model that predicts a class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geosurf.analysis.confidence import Calibrator
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.cohort import Cohort
from geosurf.data.targets import distinct_labels
from geosurf.report.held_out import HeldOut
from geosurf.report.page import Bars, Block, Image, Table, percent
from geosurf.report.performance import plot_calibration
from geosurf.report.tasks.base import FEWEST_ALIKE, LEVEL, Output, Rows, Sections, TaskPages, pages_of
from geosurf.stats.scores import at_prevalence
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.classification import Classification

_CONTROLS_IN_TEN = 9


@pages_of(Classification)
class ClassPages(TaskPages):
    def headline(self, output: Output) -> str:
        return f"Predicted {self.task.name}: {self.task.classes[output.argmax()]}, {percent(output.max())}"

    def sureness(self, output: Output, others: HeldOut) -> str:
        best = int(output.argmax())
        calibrator = Calibrator.fit(pd.DataFrame(others.outputs), others.truth.astype(int), LEVEL)
        possible = calibrator.apply(output[None])[1][0]
        rivals = [str(self.task.classes[k]) for k in np.argsort(-output) if possible[k] and k != best]
        rest = f"{' and '.join(rivals)} can't be ruled out" if rivals else "it is the only one"
        shortlist = f"On a shortlist that holds the true class for {LEVEL:.0%} of people, {rest}."
        return f"{self._track_record(output, others)} {shortlist}"

    def _track_record(self, output: Output, others: HeldOut) -> str:
        from scipy.stats import binomtest

        best = int(output.argmax())
        same, label = others[others.outputs.argmax(axis=1) == best], self.task.classes[best]
        if not len(same):
            return f"Nobody whom the model had not seen was predicted {label}, so nothing says how often that is right."
        nearest = np.argsort(np.abs(same.outputs[:, best] - output[best]), kind="stable")
        alike = nearest[: max(FEWEST_ALIKE, len(same) // 3)]
        given, right = same.outputs[alike, best], int((same.truth[alike] == best).sum())
        lower, upper = binomtest(right, len(alike)).proportion_ci()
        span = " to ".join(dict.fromkeys([percent(given.min()), percent(given.max())]))
        return (
            f"Of {len(alike):,} people whom the model had not seen and also called {label} (at {span}), it was right "
            f"for {right:,} (95% interval {lower:.0%} to {upper:.0%})."
        )

    def cautions(self, output: Output) -> list[str]:
        classes, (target,) = self.task.classes, self.explained(output)
        named = f"all {len(classes)} classes" if len(classes) > 2 else " and ".join(map(str, classes))
        text = f"The probability takes {named} to be equally likely before the scan."
        if self.task.control is not None:
            shares = np.r_[_CONTROLS_IN_TEN * (len(classes) - 1), np.ones(len(classes) - 1)]
            chance = percent(at_prevalence(output[None], shares)[0, classes.index(target)])
            text += f" Where nine people in ten are {self.task.control}, that of {target} would be {chance}."
        return [text]

    def details(self, output: Output) -> list[Block]:
        surface = self.model.net.surface
        source = "regional measures" if isinstance(surface, RegionSurface) else surface.structure
        return [Bars({f"The model, from the {source}": pd.Series(output, self.task.classes)})]

    def explained(self, output: Output) -> list[Any]:
        """The likeliest class but the control, so that red speaks for disease in every report."""
        return [next(self.task.classes[k] for k in np.argsort(-output) if self.task.classes[k] != self.task.control)]

    def effect(self, target: Any) -> str:
        return f"speaks for {target}"

    def leans_against(self, output: Output, target: Any) -> bool:
        return bool(self.task.classes[output.argmax()] != target)

    def groups(self, cohort: Cohort, values: Values) -> dict[Any, Rows]:
        """Each value of the target as the table has it, also those that the model leaves out; the control first."""
        given = cohort.table.get(self.task.name, pd.Series(None, cohort.table.index, object)).astype(object)
        labels = sorted(distinct_labels(given), key=lambda label: label != self.task.control)
        return {label: given.isin([label]).to_numpy() for label in labels}

    def evidence_groups(self, cohort: Cohort, values: Values) -> dict[Any, tuple[Rows, Any]]:
        return {label: (values == k, label) for k, label in enumerate(self.task.classes) if label != self.task.control}

    def rightly_predicted(self, cohort: Cohort, target: Any) -> Rows:
        return np.asarray(self.model.predict(cohort).argmax(axis=1) == self.task.classes.index(target))

    def results(self, name: str, trial: HeldOut, outputs: Mapping[str, Predicted]) -> Sections:
        names, once = np.array(self.task.classes, dtype=object), trial[trial.firsts]
        cells = np.zeros((len(names), len(names)), dtype=int)
        np.add.at(cells, (trial.truth.astype(int), trial.outputs.argmax(axis=1)), 1)
        confusion = pd.DataFrame(cells, pd.Index(names, name="Observed"), [f"Predicted {label}" for label in names])
        figure = plot_calibration(pd.DataFrame(once.outputs, columns=names), names[once.truth.astype(int)])
        caption = (
            f"{name}: probabilities against what was so in {len(once):,} held-out people, with 95% intervals. Training "
            "weights the classes equally, so a rare class's probability tends to be too high."
        )
        table = Table(confusion.reset_index(), f"{name}: held-out scans by observed and predicted class.")
        return {"Held-out performance": [table], "Calibration": [Image(figure, caption)]}

    def example(self, values: Values, predicted: Predicted) -> int:
        """The surest right prediction."""
        return int((predicted * (values[:, None] == np.arange(predicted.shape[1]))).sum(axis=1).argmax())
