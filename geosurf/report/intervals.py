"""The interval around a predicted number, from the predictions for held-out people."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from geosurf.stats.scores import Array

MOST_PEOPLE = 2000
_AS_IF_SEEN = 300
"""An interval can reach the values that so many people would show."""
_STEPS = 4001
_BENDS = (0.0, 1.0, 4.0, -1.0, -4.0)
_GROWTHS = np.linspace(-3, 3, 25)


def prediction_interval(
    prediction: float,
    predicted: ArrayLike,
    observed: ArrayLike,
    level: float = 0.9,
    possible: tuple[float, float] | None = None,
) -> tuple[float, float]:
    """Where the true value lies, from the ``predicted`` and ``observed`` values of held-out people, one scan each.

    A model pulls people with high and low values towards the mean, so an interval that is right on average misses
    them. This one holds the values that people with this prediction have, and also every value whose people can get
    this prediction (Neyman's construction). It thus covers ``level`` at each true value and at each prediction, and
    widens where the errors do. ``possible`` is the target's range; by default the observed values suggest it.
    """
    given, truth = np.asarray(predicted, dtype=float), np.asarray(observed, dtype=float)
    low, high = possible or _plausible_range(truth)
    # New people may lie beyond those seen. With an exponential tail, the range of n people grows as log n.
    margin = np.ptp(truth) * np.clip(np.log(_AS_IF_SEEN / len(truth)) / np.log1p(len(truth)), 0.1, 1)
    values = np.linspace(truth.min() - margin, truth.max() + margin, _STEPS)
    some = np.random.default_rng(0).permutation(len(truth))[:MOST_PEOPLE]
    lowest, highest = _Band.fit(truth[some], given[some], level).at(values)
    usual = _Band.fit(given[some], truth[some], level).at(np.array([prediction]))
    inside = np.r_[values[(lowest <= prediction) & (prediction <= highest)], *usual, prediction].clip(low, high)
    return float(inside.min()), float(inside.max())


def _plausible_range(truth: Array) -> tuple[float, float]:
    """A quantity that nobody has below 0 stays so, and a value at which many people pile up is a floor or ceiling."""
    piled = [(truth == end).sum() >= max(4, 0.05 * len(truth)) for end in (truth.min(), truth.max())]
    return truth.min() if piled[0] else 0.0 if truth.min() >= 0 else -np.inf, truth.max() if piled[1] else np.inf


@dataclass(frozen=True)
class _Band:
    """y is a line in x, bent to level off, ± a reach that grows or shrinks with x."""

    start: float
    span: float
    bend: float
    growth: float
    line: Array
    reach: float

    @classmethod
    def fit(cls, x: Array, y: Array, level: float) -> "_Band":
        """The likeliest bend and growth, and the reach within which ``level`` of the leave-one-out errors lie."""
        start, span, trials = x.min(), np.ptp(x) or 1.0, []
        for bend, growth in product(_BENDS, _GROWTHS):
            u = _bent((x - start) / span, bend)
            scale = _spread((x - start) / span, growth)
            design = np.column_stack([np.ones(len(u)), u]) / scale[:, None]
            solver = np.linalg.pinv(design)
            errors = y / scale - design @ (line := solver @ (y / scale))
            # The last term, a standard normal prior, keeps a few people from setting the growth.
            deviance = len(u) * np.log(np.mean(errors**2) + 1e-300) + 2 * np.log(scale).sum() + growth**2
            leverage = np.einsum("ij,ji->i", design, solver).clip(max=0.9)
            rank = min(len(u), int(np.ceil(level * (len(u) + 1))))
            reach = np.sort(np.abs(errors) / (1 - leverage))[rank - 1]
            trials.append((deviance, cls(start, span, bend, growth, line, reach)))
        return min(trials, key=lambda trial: trial[0])[1]

    def at(self, x: Array) -> tuple[Array, Array]:
        share = (x - self.start) / self.span
        centre = self.line[0] + self.line[1] * _bent(share, self.bend)
        reach = self.reach * _spread(share, self.growth)
        return centre - reach, centre + reach


def _spread(share: Array, growth: float) -> Array:
    """A straight line from 1 at the low end to exp(growth) at the high one, and level beyond them."""
    return 1 + np.expm1(growth) * share.clip(0, 1)


def _bent(share: Array, bend: float) -> Array:
    """A logarithm that levels off towards 1, or for a negative ``bend`` towards 0; straight beyond its steep end."""
    if bend < 0:
        return 1 - _bent(1 - share, -bend)
    return np.where(share > 0, np.log1p(bend * share.clip(min=0)), bend * share) / np.log1p(bend) if bend else share
