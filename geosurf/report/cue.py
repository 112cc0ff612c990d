"""X-SiT's cue for a wrong prediction (section 3.4): an explanation unlike the usual one of the predicted class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import mannwhitneyu

FEWEST = 5
"""Of right predictions for a class to have a usual pattern, and of wrong ones for the cue to be measured."""
SIGNIFICANCE = 0.025


@dataclass(frozen=True, eq=False)
class Cue:
    """The usual explanation of each class, and how well departing from it picks out held-out errors.

    Attributes
    ----------
    usual
        For each class, the mean explanation of those who were rightly given it.
    departures
        For each class, their sorted cosine distances from the mean of the others.
    errors, people
        The wrong predictions, among this many.
    auc
        Of the departure for telling wrong from right predictions; NaN if there are too few of either.
    p
        Of the one-sided Mann-Whitney test that wrong predictions depart further.
    probability_auc
        The same of a low probability, which needs no explanation.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> rng = np.random.default_rng(0)
    >>> cue = gs.report.Cue.fit(rng.normal(size=(40, 10)), np.tile([0.2, 0.8], (40, 1)), [1] * 30 + [0] * 10)
    >>> cue.errors, cue.people
    (10, 40)
    """

    usual: dict[int, NDArray[np.float64]]
    departures: dict[int, NDArray[np.float64]]
    errors: int
    people: int
    auc: float
    p: float
    probability_auc: float

    @classmethod
    def fit(cls, explanations: ArrayLike, probabilities: ArrayLike, truth: ArrayLike) -> "Cue":
        """From held-out people's ``explanations`` [n, regions], ``probabilities`` [n, classes] and class numbers."""
        points, given = np.nan_to_num(np.asarray(explanations, dtype=float)), np.asarray(probabilities)
        predicted = given.argmax(axis=1)
        wrong = predicted != np.asarray(truth)
        usual, departures, rank = {}, {}, np.full(len(points), np.nan)
        for label in np.unique(predicted).tolist():
            own = predicted == label
            if (right := own & ~wrong).sum() >= FEWEST:
                usual[label] = points[right].mean(axis=0)
                # Nobody is part of the pattern that they are held against, or right predictions would look closer.
                distances = _distance(points, points[right].sum(axis=0) - points * right[:, None])
                departures[label] = np.sort(distances[right])
                rank[own] = np.searchsorted(departures[label], distances[own]) / (right.sum() - right[own])
        errors, hits = wrong & ~np.isnan(rank), ~wrong & ~np.isnan(rank)
        auc = p = probability_auc = np.nan
        if errors.sum() >= FEWEST:
            test, plain = (
                mannwhitneyu(score[errors], score[hits], alternative="greater") for score in (rank, -given.max(axis=1))
            )
            pairs = errors.sum() * hits.sum()
            auc, p, probability_auc = test.statistic / pairs, test.pvalue, plain.statistic / pairs
        return cls(usual, departures, int(errors.sum()), int(errors.sum() + hits.sum()), auc, p, probability_auc)

    @property
    def works(self) -> bool:
        """Whether wrong predictions depart further than right ones, beyond chance."""
        return bool(self.p < SIGNIFICANCE)

    def rank(self, explanation: ArrayLike, predicted: int) -> float:
        """The share of right predictions of that class which depart less than ``explanation`` [regions] does."""
        distance = _distance(np.nan_to_num(np.asarray(explanation, dtype=float)), self.usual[predicted])
        return float(np.mean(self.departures[predicted] < distance))

    def verdict(self) -> str:
        """How the cue fared, in a sentence."""
        if np.isnan(self.auc):
            return f"Checking it needs at least {FEWEST} wrong and {FEWEST} right held-out predictions."
        return (
            f"Among {self.people:,} held-out people it {'picked' if self.works else 'did not pick'} out the "
            f"{self.errors:,} wrong predictions better than chance (AUC {self.auc:.2f}; a low probability alone: "
            f"{self.probability_auc:.2f})."
        )


def _distance(points: NDArray[np.float64], patterns: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.linalg.norm(points, axis=-1) * np.linalg.norm(patterns, axis=-1)
    return 1 - (points * patterns).sum(axis=-1) / np.where(lengths > 0, lengths, 1)
