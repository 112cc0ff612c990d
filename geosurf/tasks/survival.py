"""The time to an event, which for some people had not come when they were last seen."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.errors import InputError
from geosurf.tasks.base import Explained, Predicted, Task, Values, register_task

if TYPE_CHECKING:
    import pandas as pd

    from geosurf.data.cohort import Cohort

_EVENT_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "y", "event"), 1.0),
    **dict.fromkeys(("0", "false", "no", "n", "censored"), 0.0),
}
_MIN_EVENTS = 5
# Curves are kept at even steps, since a step at each event would put people's own times into a model that is shared.
_STEPS = 40


@register_task("survival")
@dataclass(frozen=True)
class Survival(Task):
    """Time to an event with censoring, under proportional hazards. Name two columns: the time, then the event.

    Values are [scans, 2]: the time, and 1 for an event or 0 for censoring. A prediction is the log of the hazard ratio
    to the average training person, ``slope · (output − centre)``, so higher is sooner.
    """

    horizon: float = 1.0
    """The time up to which at least five training people were followed."""
    mean_hazard: tuple[float, ...] = (0.0, 1.0)
    """The cumulative hazard of all training people, at even steps from 0 to the horizon."""
    baseline_hazard: tuple[float, ...] = (0.0, 1.0)
    """The same for a person whose prediction is 0."""
    residual_scale: float = 1.0
    slope: float = 1.0
    centre: float = 0.0

    main_score = "concordance"
    baselines = ("cox-components", "linear-vertices", "linear-covariates")

    @classmethod
    def of(cls, cohort: "Cohort", y: Any) -> Self:
        return cls(tuple(_time_and_event(cohort, y)))

    def read(self, cohort: "Cohort", y: Any = None) -> Values:
        from geosurf.data.targets import numbers_in

        table = _time_and_event(cohort, self.columns if y is None else y)
        time, given = numbers_in(table.iloc[:, :1], cohort.ids)[:, 0], table.iloc[:, 1]
        words = given.astype(str).str.strip().str.casefold().str.removesuffix(".0")
        event = words.map(_EVENT_WORDS).to_numpy(float)
        if len(bad := np.flatnonzero(given.notna() & np.isnan(event))):
            raise InputError(
                f"{cohort.ids[bad[0]]}: {given.name} is {given.iloc[bad[0]]} ({len(bad):,} such values). Name the time "
                "first and then the event, which is 1 or yes where it came, and 0 or no for censoring."
            )
        if len(bad := np.flatnonzero(time < 0)):
            raise InputError(
                f"{cohort.ids[bad[0]]}: {table.columns[0]} is {time[bad[0]]:g}, but a time since the scan is at least "
                "0. Empty it for scans that were made after the event."
            )
        values = np.column_stack([time, event])
        values[np.isnan(values).any(axis=1)] = np.nan
        return values

    def strata(self, values: Values) -> NDArray[Any]:
        """Censored, and early or late events."""
        time, event = values.T
        return event * (1 + (time > np.median(time[event == 1]))) if (event == 1).any() else event

    def check(self, values: Values, people: NDArray[Any]) -> None:
        if (count := len(np.unique(people[values[:, 1] == 1]))) < _MIN_EVENTS or np.ptp(values[:, 0]) == 0:
            raise InputError(
                f"{self.columns[1]} came to {count} of the people to train on, and at least {_MIN_EVENTS} are needed, "
                f"with times ({self.columns[0]}) that differ."
            )

    def fit(self, values: Values) -> Self:
        from lifelines import NelsonAalenFitter

        time, event = values.T
        fitted = replace(self, horizon=float(f"{np.sort(time)[-_MIN_EVENTS] or time.max():.2g}"))
        hazard = tuple(NelsonAalenFitter().fit(time, event).cumulative_hazard_at_times(fitted._times))
        fitted = replace(fitted, mean_hazard=hazard, baseline_hazard=hazard, residual_scale=1.0)
        return replace(fitted, residual_scale=float(fitted.labels(values).std()) or 1.0)

    def encode(self, values: Values) -> Tensor:
        """[scans, 2] the event, and the number of events that the average person has by that time."""
        expected = np.interp(values[:, 0], self._times, self.mean_hazard)
        return torch.tensor(np.column_stack([values[:, 1], expected])).float()

    def labels(self, values: Values) -> Tensor:
        """Martingale residuals, which are the slope of the likelihood where nobody's risk differs."""
        event, expected = self.encode(values).T
        return (event - expected) / self.residual_scale

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The negative log-likelihood with the hazard's shape held fixed. Unlike Cox's, it needs no large batch."""
        event, expected = targets.T
        return (expected * outputs[:, 0].clamp(max=8).exp() - event * outputs[:, 0]).mean()

    def calibrate(self, outputs: Predicted, values: Values) -> Self:
        """A Cox model on the one output gives the slope and the baseline."""
        import pandas as pd
        from lifelines import CoxPHFitter

        centre, spread = float(outputs.mean()), float(outputs.std())
        if values[:, 1].sum() < 2 or spread < 1e-6:
            return self
        table = pd.DataFrame({"score": (outputs[:, 0] - centre) / spread, "time": values[:, 0], "event": values[:, 1]})
        cox = CoxPHFitter(penalizer=1 / len(table)).fit(table, "time", "event")
        if (slope := float(cox.params_.iloc[0])) <= 0:
            # The model has learned nothing. Its order stays, and everyone gets all but the average curve.
            return replace(self, slope=0.01 / spread, centre=centre)
        hazard = cox.predict_cumulative_hazard(table[:1] * 0, times=self._times).iloc[:, 0]
        return replace(self, slope=slope / spread, centre=centre, baseline_hazard=(0.0, *hazard.iloc[1:]))

    def decode(self, outputs: Tensor) -> Tensor:
        return self.slope * (outputs - self.centre)

    def curves(self, predicted: Predicted, times: Any = None) -> "pd.DataFrame":
        """[times, scans] the probability of no event yet. It is NaN beyond the horizon."""
        import pandas as pd

        times = self._times if times is None else np.atleast_1d(np.asarray(times, float))
        baseline = np.interp(times, self._times, self.baseline_hazard, right=np.nan)
        return pd.DataFrame(np.exp(-np.outer(baseline, np.exp(predicted[:, 0]))), pd.Index(times, name=self.columns[0]))

    def table(self, predicted: Predicted) -> dict[str, Any]:
        """Also the hazard ratio, and the probability of no event by a quarter, half and all of the horizon."""
        curves = self.curves(predicted, [float(f"{self.horizon * share:.2g}") for share in (0.25, 0.5, 1)])
        free = {f"event_free_at_{time:g}": row.to_numpy() for time, row in curves.iterrows()}
        return {"prediction": predicted[:, 0], "hazard_ratio": np.exp(predicted[:, 0]), **free}

    def predicted_in(self, table: "pd.DataFrame") -> Predicted:
        return table[["prediction"]].to_numpy(float)

    def scores(self, values: Values, predicted: Predicted) -> dict[str, float]:
        from lifelines.utils import concordance_index

        try:
            return {"concordance": float(concordance_index(values[:, 0], -predicted[:, 0], values[:, 1]))}
        except ZeroDivisionError:
            return {"concordance": np.nan}

    def resampled(self, values: Values, predicted: Predicted, weights: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Harrell's concordance as two quadratic forms in the weights, a block of events at a time."""
        (time, event), risk = values.T, predicted[:, 0]
        right, pairs = np.zeros((2, len(weights)))
        events = np.flatnonzero(event == 1)
        for block in np.array_split(events, max(1, len(events) // 500)):
            later = (time[:, None] > time[block]) | ((time[:, None] == time[block]) & (event[:, None] == 0))
            ranked = later * (np.sign(risk[block] - risk[:, None]) + 1) / 2
            right += (weights @ ranked * weights[:, block]).sum(axis=1)
            pairs += (weights @ later * weights[:, block]).sum(axis=1)
        return {"concordance": right / np.where(pairs > 0, pairs, np.nan)}

    def explained(self, target: Any = None) -> Explained:
        label = f"the risk of {self.columns[1]}"
        super().explained(None if target in (label, self.columns[1]) else target)
        return Explained(0, label, -1, self.slope, -self.slope * self.centre)

    def summary(self) -> str:
        return f"the time ({self.columns[0]}) to {self.columns[1]}"

    @property
    def _times(self) -> NDArray[np.float64]:
        return np.linspace(0, self.horizon, _STEPS + 1)


def _time_and_event(cohort: "Cohort", y: Any) -> "pd.DataFrame":
    """Two columns in that order, or those that are named so among any."""
    from geosurf.data.targets import target_table

    table = target_table(cohort, y)
    named = {str(name).casefold(): name for name in table}
    if {"time", "event"} <= set(named):
        return table[[named["time"], named["event"]]]
    if table.shape[1] != 2:
        raise InputError(
            f"Survival needs two columns, the time and the event, as in --target months,converted; got "
            f"{', '.join(table)}."
        )
    return table.rename(columns={"y0": "time", "y1": "event"})
