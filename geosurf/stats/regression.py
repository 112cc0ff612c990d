"""Least squares as weights on people, so that maps can pass a batch at a time and nobody's weighs too much."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.curves import Array
from geosurf.stats.sample import Sample

_TOLERANCE = 1e-7
_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class Regression:
    """The mean and the slopes of any values of a sample, as weighted sums over its scans."""

    terms: Array
    """[scans, terms] less ``centre``."""
    centre: Array
    """[terms] their mean over people."""
    weights: Array
    """[scans] give the mean over people."""
    operator: Array
    """[terms, scans] gives the slopes."""
    rank: int
    """With the intercept."""

    @classmethod
    def of(cls, terms: Array, sample: Sample, bounded: NDArray[np.bool_] | None = None) -> "Regression":
        """Ordinary least squares, unless ``bounded`` [terms] marks numbers in which a person may not stand out.

        A person far out on such a number is then drawn in towards the others for the purpose of weighting them. The
        slopes stay unbiased, being those of an instrumental variable, and no longer repeat that person's own values.
        """
        weights = sample.weights / sample.n_people
        centre, roots = weights @ terms, np.sqrt(weights)[:, None]
        centred = terms - centre
        inverse, rank = linalg.pinv(centred * roots, atol=_TOLERANCE, return_rank=True)
        operator = inverse * roots.T
        if bounded is not None and bounded.any() and (drawn := _drawn_in(centred, sample, bounded, rank)) is not None:
            instruments = _span(drawn * roots)
            if instruments.shape[1] == rank:
                operator = linalg.pinv(instruments.T @ (centred * roots), atol=_TOLERANCE) @ (instruments * roots).T
        return cls(centred, centre, weights, operator, rank + 1)

    @property
    def leverage(self) -> Array:
        """[scans] the weight of each scan in its own fitted value."""
        return self.weights + np.einsum("st,ts->s", self.terms, self.operator)

    def exposure(self, sample: Sample) -> Array:
        """[people] the largest share that a person has in any combination of the mean and the slopes.

        In a plain mean of n people it is 1/n. At 1, the person's values can be worked out from what is stored.
        """
        sums = sample.by_person(np.vstack([self.weights, self.operator]).T)
        return np.square(_span(sums / np.linalg.norm(sums, axis=0).clip(1e-9))).sum(axis=1)

    def covariance(self, sample: Sample) -> Array:
        """[terms, terms] of the slopes, in units of the residual variance. A person's scans share their error."""
        sums = sample.by_person(self.operator.T)
        return sums.T @ sums

    def fit(self, sample: Sample) -> tuple[Array, Array]:
        """The mean [V, C] and the slopes [terms, V, C] of a sample without missing values."""
        sums = sample.weighted_sums(np.vstack([self.weights, self.operator]))
        return sums[0], sums[1:]


def allowed_exposure(people: int, rank: int) -> float:
    """Less than one in four, which a mean of five people is; with few people for the terms, about the average."""
    return max(0.98 / (FEWEST_PEOPLE - 1), 1.4 * rank / people)


def _drawn_in(centred: Array, sample: Sample, bounded: NDArray[np.bool_], rank: int) -> Array | None:
    """The terms with outlying people's numbers moved towards their group's mean, or None if there are none such."""
    weights = sample.weights[:, None]
    groups = np.hstack([np.ones_like(weights), centred[:, ~bounded]])
    group_means = linalg.pinv(groups * np.sqrt(weights), atol=_TOLERANCE) * np.sqrt(weights.T)
    of_groups = np.square(_span(sample.by_person(groups * weights))).sum(axis=1)
    room = (0.92 * allowed_exposure(sample.n_people, rank + 1) - of_groups).clip(0.01)
    numbers, moved = centred[:, bounded], False
    for _ in range(_ROUNDS):
        numbers = numbers - groups @ (group_means @ numbers)
        sums = sample.by_person(numbers * weights)
        numbers, sums = (each / np.linalg.norm(sums, axis=0).clip(_TOLERANCE) for each in (numbers, sums))
        excess = np.square(_span(sums)).sum(axis=1) / room
        if excess.max() <= 1.02:
            break
        numbers, moved = numbers / excess.clip(1)[sample.persons, None], True
    drawn = centred.copy()
    drawn[:, bounded] = numbers - sample.weights @ numbers / sample.n_people
    return drawn if moved else None


def _span(columns: Array) -> Array:
    """An orthonormal basis of columns whose lengths are near 1 or above."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > _TOLERANCE]
