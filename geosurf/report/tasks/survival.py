"""The reports of a model that predicts the time to an event."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from geosurf.data.cohort import Cohort
from geosurf.report.held_out import HeldOut
from geosurf.report.page import Block, Image, percent
from geosurf.report.style import BLUE, GREY, ORANGE, VERMILION, Picture, styled
from geosurf.report.tasks.base import FEWEST_ALIKE, Output, Rows, Sections, TaskPages, pages_of
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.survival import Survival

_THIRDS = {"Lowest third of risk": BLUE, "Middle third": ORANGE, "Highest third": VERMILION}


@pages_of(Survival)
class SurvivalPages(TaskPages):
    @property
    def midway(self) -> float:
        """The time that is quoted."""
        return float(f"{self.task.horizon / 2:.2g}")

    def when(self, time: float) -> str:
        """With the unit that the column's name gives, or else with that name."""
        column = self.task.columns[0]
        unit = re.search(r"(?<![a-z])(day|week|month|year)s?(?![a-z])", column.lower())
        return f"{time:g} {unit[1]}{'s' * (time != 1)}" if unit else f"{column} = {time:g}"

    def headline(self, output: Output) -> str:
        event, chance = self.task.columns[1], 1 - self.task.curves(output[None], self.midway).iloc[0, 0]
        ratio = float(f"{np.exp(output[0]):.2g}")
        return f"Risk of {event}: {percent(chance)} by {self.when(self.midway)}, at {ratio:g} times the usual rate"

    def sureness(self, output: Output, others: HeldOut) -> str:
        value, lower, upper = others.main_score(self.task)
        if np.isnan(value):
            return "Too few of the people whom the model had not seen had the event to say how sure that is."
        text = (
            f"Among {len(others):,} people whom the model had not seen, the one of two with the higher risk had the "
            f"event first {value:.0%} of the time (95% interval {lower:.0%} to {upper:.0%}; chance is 50%)."
        )
        nearest = np.argsort(np.abs(others.outputs[:, 0] - output[0]))[: max(FEWEST_ALIKE, len(others) // 3)]
        alike = others.truth[nearest]
        if alike[:, 0].max() < self.midway:
            return text
        free, low, high = _kaplan_meier(alike).loc[: self.midway].iloc[-1]
        # Without any event, Greenwood's interval has no width; the exact binomial one stands in.
        low = 0.025 ** (1 / (alike[:, 0] >= self.midway).sum()) if free == 1 else low
        return (
            f"{text} Of the {len(alike):,} with the nearest risk, {1 - free:.0%} had it by {self.when(self.midway)} "
            f"(95% interval {1 - high:.0%} to {1 - low:.0%})."
        )

    def cautions(self, output: Output) -> list[str]:
        return [
            "The risk is that of people like those in training, and takes its ratio to the usual one to stay the same "
            f"over time. Nothing is known beyond {self.when(self.task.horizon)}."
        ]

    def details(self, output: Output) -> list[Block]:
        curves = self.task.curves(np.array([output, [0.0]]))
        lines = {"This person": (curves[0], VERMILION), "A person at the usual risk": (curves[1], GREY)}
        return [Image(plot_event_free(lines, {}, self.task.columns), "The predicted chance of no event yet.")]

    def effect(self, target: Any) -> str:
        return f"raises {target}"

    def leans_against(self, output: Output, target: Any) -> bool:
        return bool(output[0] < 0)

    def groups(self, cohort: Cohort, values: Values) -> dict[Any, Rows]:
        event = self.task.columns[1]
        groups = {f"Not {event} when last seen": values[:, 1] == 0, event: values[:, 1] == 1}
        return {name: rows for name, rows in groups.items() if rows.any()}

    def results(self, name: str, trial: HeldOut, outputs: Mapping[str, Predicted]) -> Sections:
        once = trial[trial.firsts]
        if len(once) < len(_THIRDS):
            return {}
        predicted, observed = {}, {}
        for (label, colour), rows in zip(_THIRDS.items(), np.array_split(once.outputs[:, 0].argsort(), 3), strict=True):
            predicted[label] = self.task.curves(once.outputs[rows]).mean(axis=1), colour
            observed[label] = _kaplan_meier(once.truth[rows])
        caption = (
            f"{name}: {len(once):,} held-out people by their predicted risk. Steps are what happened (Kaplan-Meier, "
            "with 95% bands), and dashes what the model predicted."
        )
        return {"Calibration": [Image(plot_event_free(predicted, observed, self.task.columns), caption)]}

    def example(self, values: Values, predicted: Predicted) -> int:
        """Of those who had the event, the one at the highest risk."""
        return int(np.lexsort([predicted[:, 0], values[:, 1] == 1])[-1])


def _kaplan_meier(values: Values) -> pd.DataFrame:
    """By time: the share without an event, and its lower and upper bound."""
    from lifelines import KaplanMeierFitter

    fitted = KaplanMeierFitter().fit(*values.T)
    return fitted.survival_function_.join(fitted.confidence_interval_)


@styled
def plot_event_free(
    predicted: Mapping[str, tuple[pd.Series, str]], observed: Mapping[str, pd.DataFrame], columns: tuple[str, str]
) -> Picture:
    """Each group's ``predicted`` curve in its colour, and the ``observed`` one where there is one."""
    figure = Picture(figsize=(6.5, 3), layout="constrained")
    axes = figure.subplots()
    for label, (curve, colour) in predicted.items():
        axes.plot(curve.index, curve, "--" if observed else "-", color=colour, label=None if observed else label)
        if label in observed:
            times, (free, lower, upper) = observed[label].index, observed[label].to_numpy().T
            axes.step(times, free, where="post", color=colour, label=label)
            axes.fill_between(times, lower, upper, step="post", color=colour, alpha=0.15, linewidth=0)
    axes.set(xlim=(0, curve.index[-1]), ylim=(0, 1.02), xlabel=columns[0], ylabel=f"Not yet {columns[1]}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(predicted))
    return figure
