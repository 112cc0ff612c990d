"""Linear models that a surface network has to beat: on vertices, on regions, and on age, sex and site alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from geosurf.anatomy.regions import area_shares
from geosurf.data.adjustment import Adjustment
from geosurf.data.cohort import Cohort
from geosurf.data.covariates import Covariate, usual_covariates
from geosurf.data.splits import PersonSplit, people_of
from geosurf.data.targets import Label, Selection, Targets, distinct_labels, match_label, require_control
from geosurf.errors import InputError
from geosurf.estimators.classifier import SurfaceClassifier
from geosurf.estimators.regressor import SurfaceRegressor
from geosurf.explanation.explanation import Explanation
from geosurf.mesh.mesh import Mesh

Inputs = Literal["vertices", "regions", "covariates"]

DEFAULT_C = {"vertices": 0.01, "regions": 0.1, "covariates": 1.0}
# Up to this many training scans the fit is exact. Beyond, the weights lie in the span of so many of them.
MAX_BASIS = 3_000
_BLOCK_VALUES = 32_000_000


@dataclass(eq=False, repr=False)
class LinearBaseline(BaseEstimator):
    """A penalised linear model on standardised inputs. ``X`` is a cohort, or an array [subjects, vertices, channels].

    Parameters
    ----------
    inputs
        ``vertices``; ``regions``, the maps' means in the cohort's atlas; or ``covariates``, those of age, sex
        and site that the cohort has. An empty covariate or an unknown site counts as the average.
    adjust
        Columns whose effects are first taken out of the maps: see :class:`~geosurf.data.adjustment.Adjustment`.
    surface
        The mesh of an array that is not on fsaverage5, 6 or 7.
    """

    inputs: Inputs = "vertices"
    _: KW_ONLY
    adjust: Sequence[str] | None = None
    surface: Mesh | None = None

    def targets(self, cohort: Cohort, y: Any) -> Targets:
        """``y`` as this estimator would learn it."""
        raise NotImplementedError

    def _solver(self, people: NDArray[np.int64]) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn ``y``, the targets or the name of a cohort's column. Scans without a target are left out."""
        if self.inputs not in DEFAULT_C:
            raise InputError(f"inputs is one of {', '.join(DEFAULT_C)}; got {self.inputs!r}.")
        cohort = X if isinstance(X, Cohort) else Cohort.from_array(X, groups=groups, surface=self.surface)
        targets = self.targets(cohort, y)
        training, values = cohort[targets.known], targets.values[targets.known]
        self.target_, self.labels_, self.control_ = targets.name, targets.classes, targets.control
        self.surface_, self.features_ = cohort.surface, cohort.features
        on_maps = self.inputs != "covariates"
        names = [] if on_maps else usual_covariates(training, targets.name)
        self.covariates_ = [Covariate.learn(training, name) for name in names]
        self.regions_ = area_shares(cohort.surface, cohort.atlas) if self.inputs == "regions" else None
        self.adjustment_ = (
            Adjustment.fit(cohort, self.adjust, targets, targets.known) if self.adjust and on_maps else None
        )

        read = self._reader(training)
        self.mean_, self.scale_ = _moments(read, len(training))
        design, back = _reduced(lambda rows: self._standardised(read(rows)), len(training), len(self.mean_))
        solver = self._solver(people_of(cohort, groups)[targets.known]).fit(design, values)
        weights, intercept = back(np.atleast_2d(solver.coef_)), np.atleast_1d(solver.intercept_)
        if len(targets.classes) == 2:
            weights, intercept = np.vstack([0 * weights, weights]), np.append(0, intercept)
        self.coef_, self.intercept_ = weights, intercept
        return self

    def outputs(self, X: Any) -> NDArray[np.float64]:
        """[scans, classes] probabilities in the order of ``labels_``, the control first; or [scans, 1] values."""
        outputs = np.vstack([inputs @ self.coef_.T for inputs in self._inputs(self._cohort_of(X))]) + self.intercept_
        return softmax(outputs, axis=1) if self.labels_ else outputs

    def coefficient_map(self, target: Label | None = None) -> NDArray[np.float64]:
        """[V] the weights of the standardised inputs, channels summed, with a region's spread over its vertices.

        They speak for the class ``target`` against the others, by default for the last class, the disease.
        """
        return self._on_surface(self._contrast(target)[1] @ self.coef_[None])[0]

    def explain(self, X: Any, target: Label | None = None) -> Explanation:
        """Weight times standardised input, which adds up with the intercept to the log-odds or the predicted value."""
        cohort, (label, contrast) = self._cohort_of(X), self._contrast(target)
        weights = contrast @ self.coef_
        maps = np.vstack([self._on_surface(inputs * weights).astype(np.float32) for inputs in self._inputs(cohort)])
        return Explanation(
            maps,
            maps.sum(axis=1) + np.float32(contrast @ self.intercept_),
            label,
            "coefficients",
            cohort.surface,
            orientation=-1 if self.labels_ and label != self.control_ else 1,
            features=self.features_,
            keys=cohort.keys,
            simulated=cohort.simulated,
        )

    def _contrast(self, target: Label | None) -> tuple[Label, NDArray[np.float64]]:
        """What is explained, and [outputs] the weights that set it against the other outputs."""
        check_is_fitted(self)
        if not self.labels_:
            return self.target_, np.ones(1)
        if target is None:
            require_control(self.labels_, self.control_)
        label = self.labels_[-1] if target is None else match_label(target, self.labels_)
        return label, np.array([1 if each == label else -1 / (len(self.labels_) - 1) for each in self.labels_])

    def _on_surface(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """[n, F] → [n, V]."""
        if self.inputs == "covariates":
            raise InputError("A model of the covariates has no weights on the surface; they are in coef_.")
        summed = values.reshape(len(values), -1, len(self.features_)).sum(axis=2)
        return summed if self.regions_ is None else summed @ self.regions_

    def _cohort_of(self, X: Any) -> Cohort:
        check_is_fitted(self)
        cohort = X if isinstance(X, Cohort) else Cohort.from_array(X, surface=self.surface_, features=self.features_)
        if self.inputs != "covariates" and (
            cohort.features != self.features_ or not np.array_equal(cohort.surface.faces, self.surface_.faces)
        ):
            raise InputError(
                f"The baseline was fitted on {', '.join(self.features_)} on {self.surface_}, but the cohort has "
                f"{', '.join(cohort.features)} on {cohort.surface}."
            )
        return cohort

    def _inputs(self, cohort: Cohort) -> Iterator[NDArray[np.float32]]:
        read = self._reader(cohort)
        return (self._standardised(read(rows)) for rows in _blocks(len(cohort), 4 * len(self.mean_)))

    def _reader(self, cohort: Cohort) -> Callable[[Any], NDArray[np.float32]]:
        """A function from some rows to their inputs [rows, F]."""
        if self.inputs == "covariates":
            # The column of zeros leaves a model of the intercept alone where the cohort has no covariate.
            table = np.hstack([np.zeros((len(cohort), 1)), *(each.matrix(cohort) for each in self.covariates_)])
            return lambda rows: table[rows].astype(np.float32)
        terms = None if self.adjustment_ is None else self.adjustment_.terms(cohort)

        def read(rows: Any) -> NDArray[np.float32]:
            maps = cohort.read(rows)
            if self.adjustment_ is not None and terms is not None:
                maps = self.adjustment_.apply(maps, terms[rows])
            if self.regions_ is not None:
                return np.array([(self.regions_ @ scan).ravel() for scan in maps], dtype=np.float32)
            return maps.reshape(len(maps), -1)

        if self.regions_ is None:
            return read
        means = np.vstack([read(rows) for rows in _blocks(len(cohort), cohort.shape[1] * cohort.shape[2])])
        return lambda rows: means[rows]

    def _standardised(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        inputs = inputs - self.mean_
        inputs /= self.scale_
        return np.nan_to_num(inputs, copy=False) if self.inputs == "covariates" else inputs


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(ClassifierMixin, LinearBaseline):
    """Logistic regression with balanced classes. ``control`` and ``classes`` are those of ``SurfaceClassifier``.

    ``C`` is scikit-learn's inverse penalty: by default 0.01 on vertices, 0.1 on regions and 1 on covariates.
    """

    control: Label | None = None
    classes: Selection | None = None
    C: float | None = None

    targets = SurfaceClassifier.targets
    score = SurfaceClassifier.score

    def _solver(self, people: NDArray[np.int64]) -> LogisticRegression:
        return LogisticRegression(C=self.C or DEFAULT_C[self.inputs], class_weight="balanced", max_iter=2000)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, as scikit-learn's scorers expect."""
        return np.array(distinct_labels(self.labels_))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[scans, classes] with columns in the order of :attr:`classes_`."""
        return self.outputs(X)[:, [self.labels_.index(label) for label in distinct_labels(self.labels_)]]

    def predict(self, X: Any) -> NDArray[Any]:
        """[scans] the most probable class."""
        best = self.outputs(X).argmax(axis=1)
        return np.array(self.labels_)[best]


class LinearRegressor(RegressorMixin, LinearBaseline):
    """Ridge regression, whose penalty is chosen by cross-validation among the training people."""

    targets = SurfaceRegressor.targets
    score = SurfaceRegressor.score

    def _solver(self, people: NDArray[np.int64]) -> RidgeCV:
        alphas = 10 ** np.arange(1 if self.inputs == "vertices" else -2, 6.5, 0.5)
        count = len(np.unique(people))
        # Leaving one scan out would leave that person's other scans in.
        folds = None if count == len(people) else list(PersonSplit(min(5, count)).split(people, groups=people))
        return RidgeCV(alphas, cv=folds, scoring=folds and "neg_mean_squared_error")

    def predict(self, X: Any) -> NDArray[np.float64]:
        """[scans] in the target's units."""
        return self.outputs(X)[:, 0]


def _blocks(count: int, width: int) -> Iterator[NDArray[np.int64]]:
    """The rows up to ``count`` in blocks that fit in memory, at ``width`` values a row."""
    size = max(1, _BLOCK_VALUES // width)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def _moments(read: Callable[[Any], NDArray[np.float32]], count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[F] each input's mean and SD; an input that does not vary gets an infinite SD, and so no weight."""
    width, scaler = read([0]).shape[1], StandardScaler()
    for rows in _blocks(count, 8 * width):
        scaler.partial_fit(read(rows))
    varies = scaler.var_ > (1e-6 * scaler.mean_) ** 2
    return scaler.mean_.astype(np.float32), np.where(varies, scaler.scale_, np.inf).astype(np.float32)


def _reduced(
    read: Callable[[Any], NDArray[np.float32]], count: int, width: int
) -> tuple[NDArray[np.float64], Callable[[NDArray[np.float64]], NDArray[np.float64]]]:
    """The scans as [count, K] coordinates in their own span, and a function from weights on those to [.., F].

    A model with an L2 penalty has its weights in that span, so it is the same model. The maps pass through memory a
    block at a time, and the solver sees a small matrix.
    """
    if width <= min(count, MAX_BASIS):
        return read(np.arange(count)).astype(float), lambda weights: weights
    basis = np.linspace(0, count - 1, min(count, MAX_BASIS)).round().astype(int)
    products = np.empty((count, len(basis)))
    for columns in _blocks(len(basis), width):
        spanning = read(basis[columns])
        for rows in _blocks(count, width):
            same = np.array_equal(rows, basis[columns])
            products[np.ix_(rows, columns)] = (spanning if same else read(rows)) @ spanning.T
    power, directions = np.linalg.eigh(products[basis])
    kept = power >= max(1e-7 * power[-1], np.finfo(float).tiny)
    if not kept.any():
        raise InputError("All the training scans have the same maps, so there is nothing to learn from.")
    mixing = directions[:, kept] / np.sqrt(power[kept])

    def back(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        shares = (weights @ mixing.T).astype(np.float32)
        return np.sum([shares[:, part] @ read(basis[part]) for part in _blocks(len(basis), width)], axis=0, dtype=float)

    return products @ mixing, back
