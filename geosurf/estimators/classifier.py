"""Predicting a class from surface maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from geosurf.data.cohort import Cohort
from geosurf.data.splits import per_scan
from geosurf.data.targets import Label, Selection, Targets, class_targets, distinct_labels, select_classes
from geosurf.estimators.base import SurfaceEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceClassifier(ClassifierMixin, SurfaceEstimator):
    """A surface network for classes. :class:`SurfaceEstimator` describes the other parameters.

    Parameters
    ----------
    control
        The control class. By default it is the label 0 or a usual name such as CN; never the first in the alphabet.
    classes
        The classes to keep, as ``["CN", "AD"]``, or to merge, as ``{"CN": "CN", "AD": ["AD", "MCI"]}``.
    """

    control: Label | None = None
    classes: Selection | None = None

    def targets(self, cohort: Cohort, y: Any) -> Targets:
        labels = per_scan(cohort, y, "y")
        return class_targets(labels, str(labels.name or "y"), self.control, self.classes)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, as scikit-learn's scorers expect."""
        return np.array(distinct_labels(self.trained_.classes))

    @property
    def control_(self) -> Label | None:
        return self.trained_.control

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[scans, classes] with columns in the order of :attr:`classes_`."""
        classes = self.trained_.classes
        return self.outputs(X)[:, [classes.index(label) for label in distinct_labels(classes)]]

    def predict(self, X: Any) -> NDArray[Any]:
        """[scans] the most probable class."""
        return np.array(self.trained_.classes)[self.outputs(X).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Balanced accuracy over the scans of the selected classes, after merging."""
        truth = select_classes(per_scan(X, y, "y"), self.classes, strict=False).to_numpy()
        right = self.predict(X).astype(object) == truth
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        members = [truth == label for label in distinct_labels(truth)]
        return float(np.mean([np.average(right[rows], weights=weights[rows]) for rows in members]))
