"""How sure a diagnosis is: calibrated probabilities, and conformal sets that cover in every class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from geosurf.analysis.features import Array
from geosurf.analysis.subspace import Fold
from geosurf.errors import InputError, some

_BINS = 10
_ROUNDING = 1e-12
"""A threshold is a reference person's own probability, which is computed again for their set."""


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Calibrates any classifier's probabilities and gives conformal sets. :meth:`fit` makes one, from held-out people.

    Attributes
    ----------
    classes
        The columns of the probabilities.
    sharpness
        The inverse of the temperature.
    offsets
        [classes] added to the logits.
    thresholds
        [classes] the least uncalibrated probability with which a class is in the set.
    level
        The share of each class's people whose set holds it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import geosurf as gs
    >>> chance = np.linspace(0.05, 0.95, 40)
    >>> held_out = pd.DataFrame({"CN": 1 - chance, "AD": chance})
    >>> labels = np.where(np.random.default_rng(0).random(40) < chance, "AD", "CN")
    >>> gs.analysis.Calibrator.fit(held_out, labels).sets(held_out[:3]).shape
    (3, 2)
    """

    classes: list[Any]
    sharpness: float
    offsets: Array
    thresholds: Array
    level: float

    @classmethod
    def fit(cls, probabilities: pd.DataFrame, labels: Any, level: float = 0.9) -> "Calibrator":
        """``probabilities`` has a column for each class and a held-out person in each row."""
        from scipy.optimize import minimize

        classes = probabilities.columns.tolist()
        truth = probabilities.columns.get_indexer(list(labels))
        if len(truth) != len(probabilities) or (truth < 0).any() or probabilities.isna().any(axis=None):
            raise InputError(f"Each row needs all its probabilities, and a label from {some(classes, 12)}.")
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1; got {level!r}.")
        given = probabilities.to_numpy(dtype=float)
        # Platt's softened targets keep the fit finite where the classes separate.
        doubt = len(classes) / (np.bincount(truth)[truth, None] + len(classes))
        targets = (1 - doubt) * np.eye(len(classes))[truth] + doubt / len(classes)
        logits = _log(given)

        def loss(parameters: Array) -> tuple[float, Array]:
            fitted = softmax(parameters[0] * logits + parameters[1:], axis=1)
            error = (fitted - targets) / len(truth)
            return -(targets * _log(fitted)).sum() / len(truth), np.r_[(error * logits).sum(), error.sum(axis=0)]

        bounds = [(0, None)] + [(None, None)] * len(classes)
        best = minimize(loss, np.r_[1.0, np.zeros(len(classes))], jac=True, bounds=bounds).x
        # The sets use the probabilities as given: a score tuned on the same people would lose the guarantee.
        scores = [np.sort(np.r_[0.0, given[truth == code, code]]) for code in range(len(classes))]
        thresholds = np.array([own[int((1 - level) * len(own) + 1e-9)] for own in scores])
        return cls(classes, float(best[0]), best[1:], thresholds, level)

    def probabilities(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """The calibrated probabilities."""
        calibrated, _ = self.apply(probabilities[self.classes].to_numpy(dtype=float))
        return pd.DataFrame(calibrated, probabilities.index, self.classes)

    def sets(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """Whether each class is in each person's set, which holds the true class for ``level`` of every class."""
        _, sets = self.apply(probabilities[self.classes].to_numpy(dtype=float))
        return pd.DataFrame(sets, probabilities.index, self.classes)

    def apply(self, given: Array) -> tuple[Array, NDArray[np.bool_]]:
        """Probabilities and sets. A set always holds the likeliest class, and any class too rare to be ruled out."""
        calibrated = softmax(self.sharpness * _log(given) + self.offsets, axis=1)
        return calibrated, (given >= self.thresholds - _ROUNDING) | (
            calibrated == calibrated.max(axis=1, keepdims=True)
        )


@dataclass(frozen=True, eq=False)
class Classifier:
    """Multinomial logistic regression on a space's coordinates."""

    weights: Array
    bias: Array

    @classmethod
    def fit(cls, points: Array, classes: NDArray[np.int64]) -> "Classifier":
        from sklearn.linear_model import LogisticRegression

        mean, scale = points.mean(axis=0), points.std(axis=0).clip(min=1e-9)
        # The prior variance of the logit then stays the same however many features there are.
        weight = np.full(len(points), 4 / points.shape[1])
        model = LogisticRegression(max_iter=2000).fit((points - mean) / scale, classes, weight)
        weights, bias = model.coef_.T / scale[:, None], model.intercept_ - model.coef_ @ (mean / scale)
        if len(bias) == 1:
            weights, bias = np.hstack([0 * weights, weights]), np.r_[0, bias]
        return cls(weights, bias)

    def probabilities(self, points: Array) -> Array:
        return softmax(points @ self.weights + self.bias, axis=1)


@dataclass(frozen=True, eq=False)
class Calibration:
    """How the probabilities and sets fare on people whom neither the classifier nor the calibrator was fitted to.

    Attributes
    ----------
    probabilities
        People × diagnoses; the index gives their rows in the reference.
    reliability
        diagnosis, predicted, observed, people: a row for each tenth of the probability scale that holds anyone.
    coverage
        diagnosis, people, coverage, set_size.
    level
        The share of each diagnosis's people whose set should hold it.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> list(space.reference_.calibration.coverage)
    ['diagnosis', 'people', 'coverage', 'set_size']
    """

    probabilities: pd.DataFrame
    reliability: pd.DataFrame
    coverage: pd.DataFrame
    level: float


def cross_validate(
    folds: Sequence[Fold], labels: pd.Series, classes: list[str], level: float
) -> tuple[list[Classifier], Calibrator, Calibration]:
    """Each fold's classifier of ``classes``, the calibrator of their held-out probabilities, and its assessment."""
    codes = pd.Index(classes).get_indexer(labels)
    known = codes >= 0
    classifiers, given = [], pd.DataFrame(0.0, labels.index, classes)
    for fold in folds:
        points = fold.subspace.axes.coordinates(fold.w)
        classifiers.append(Classifier.fit(points[fold.train & known], codes[fold.train & known]))
        given[~fold.train] = classifiers[-1].probabilities(points[~fold.train])
    calibrated, sets = np.empty(given.shape), np.empty(given.shape, dtype=bool)
    for fold in folds:
        others = Calibrator.fit(given[fold.train & known], labels[fold.train & known], level)
        calibrated[~fold.train], sets[~fold.train] = others.apply(given[~fold.train].to_numpy())

    reliability, coverage = [], []
    for code, name in enumerate(classes):
        own = codes == code
        coverage.append((name, own.sum(), sets[own, code].mean(), sets[own].sum(axis=1).mean()))
        bins = np.minimum(calibrated[:, code] * _BINS, _BINS - 1).astype(int)
        for rows in ((bins == each) & known for each in np.unique(bins[known])):
            reliability.append((name, calibrated[rows, code].mean(), own[rows].mean(), rows.sum()))
    assessment = Calibration(
        pd.DataFrame(calibrated, labels.index, classes)[known],
        pd.DataFrame(reliability, columns=["diagnosis", "predicted", "observed", "people"]),
        pd.DataFrame(coverage, columns=["diagnosis", "people", "coverage", "set_size"]),
        level,
    )
    return classifiers, Calibrator.fit(given[known], labels[known], level), assessment


def _log(probabilities: Array) -> Array:
    return np.log(probabilities.clip(min=1e-300))
