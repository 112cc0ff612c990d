"""The space that selected w-scores span, fitted to a cohort or to one fold of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.analysis.features import Array
from geosurf.analysis.selection import mutual_information, passing
from geosurf.analysis.settings import Settings
from geosurf.stats.design import Design
from geosurf.stats.fitting import fit_table
from geosurf.stats.model import NormativeModel

FOLDS = 4
MOSTLY = 0.5
"""A feature joins the space only if more than this share of people have it, and a person only with as much of it."""


@dataclass(frozen=True, eq=False)
class Axes:
    """Some features as coordinates. A missing one is filled with what the person's others predict, never with 0."""

    features: NDArray[np.int64]
    mean: Array
    precision: Array

    @classmethod
    def fit(cls, w: Array, features: NDArray[np.int64]) -> "Axes":
        mean = np.nanmean(w[:, features], axis=0)
        centred = np.nan_to_num(w[:, features] - mean)
        # Parents repeat their leaves, and features may outnumber people: a prior of independence keeps this invertible.
        prior = len(features) * np.diag(centred.var(axis=0) + 1e-9)
        return cls(features, mean, np.linalg.inv((centred.T @ centred + prior) / len(w)))

    def coordinates(self, w: Array) -> Array:
        """[rows, features], with the Gaussian conditional mean where ``w`` is missing."""
        points = w[:, self.features]
        for row in np.flatnonzero(np.isnan(points).any(axis=1)):
            gap = np.isnan(points[row])
            pull = self.precision[gap] @ np.nan_to_num(points[row] - self.mean)
            points[row, gap] = self.mean[gap] - np.linalg.solve(self.precision[np.ix_(gap, gap)], pull)
        return points


@dataclass(frozen=True, eq=False)
class Subspace:
    """Norms and selection, which are all that is learnt before clustering."""

    norms: NormativeModel
    information: Array
    """[features] NaN for a feature that can't join the space."""
    axes: Axes

    @classmethod
    def fit(
        cls, norms: NormativeModel, w: Array, diagnoses: NDArray[np.int64], threshold: float, random_state: int
    ) -> "Subspace":
        information = mutual_information(w, diagnoses, random_state)
        information[np.isnan(w).mean(axis=0) >= MOSTLY] = np.nan
        return cls(norms, information, Axes.fit(w, chosen(information, threshold)))


@dataclass(frozen=True, eq=False)
class Fold:
    """A subspace that has seen only the people in ``train``, and everyone's w-scores in it."""

    train: NDArray[np.bool_]
    subspace: Subspace
    w: Array


def chosen(information: Array, threshold: float) -> NDArray[np.int64]:
    """The features that pass, or else the best one, so that held-out people can still be scored."""
    features = np.flatnonzero(passing(information, threshold))
    return features if len(features) else np.argsort(-information)[:1]


def fit_fold(
    train: NDArray[np.bool_],
    design: Design,
    terms: Array,
    values: Array,
    diagnoses: NDArray[np.int64],
    settings: Settings,
) -> Fold:
    """Diagnosis 0 is the control class."""
    controls = train & (diagnoses == 0)
    norms = fit_table(design, terms[controls], values[controls], curves=settings.curves, spare=1)
    w = norms.w_scores(terms, values)
    return Fold(train, Subspace.fit(norms, w[train], diagnoses[train], settings.threshold, settings.random_state), w)
