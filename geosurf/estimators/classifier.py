"""Predicting a class from surface maps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from geosurf.data.targets import Label, Selection, distinct_labels
from geosurf.estimators.base import SurfaceEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceClassifier(ClassifierMixin, SurfaceEstimator):
    """A surface network for classes. :class:`SurfaceEstimator` describes the other parameters.

    ``score`` is the balanced accuracy over the scans of the selected classes, after merging.

    Parameters
    ----------
    control
        The control class. By default it is the label 0 or a usual name such as CN; never the first in the alphabet.
    classes
        The classes to keep, as ``["CN", "AD"]``, or to merge, as ``{"CN": "CN", "AD": ["AD", "MCI"]}``.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort[:30], "diagnosis")
    >>> clf.predict_proba(cohort[30:]).shape
    (10, 2)
    """

    task: str = field(default="classification", init=False)
    control: Label | None = None
    classes: Selection | None = None

    score = SurfaceEstimator.score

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

    def _task_options(self) -> dict[str, Any]:
        return {"control": self.control, "classes": self.classes}
