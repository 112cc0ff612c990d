"""Predicting a class from surface maps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from geosurf.data.targets import Label, Selection, distinct_labels
from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.models.subtypes import SubtypeMeans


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

    def predict_subtype(self, X: Any) -> NDArray[np.float64]:
        """Which kind of patient each scan resembles. The default model finds the kinds without being told them.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].

        Returns
        -------
        ndarray
            [scans, subtypes] shares that sum to 1, in the order of :attr:`subtypes_`. They take the scan to be a
            patient's: :meth:`predict_proba` says whether it is.

        Examples
        --------
        >>> import geosurf as gs
        >>> cohort = gs.simulate({"CN": 40, "AD": 20, "FTD": 20}, order=3, effect=2).cohort
        >>> clf = gs.SurfaceClassifier(classes={"CN": "CN", "ill": ["AD", "FTD"]}).fit(cohort, "diagnosis")
        >>> clf.predict_subtype(cohort).shape, clf.subtype_maps_.shape
        ((80, 2), (2, 1284, 1))
        """
        self.trained_.require_subtypes()
        return self._placed().subtype_shares(self.trained_.cohort_of(X))

    @property
    def subtypes_(self) -> pd.DataFrame:
        """A row for each subtype: its class, how many training ``people`` it has, and its ``stability``.

        Stability is the mean Jaccard index between its members and the most alike subtype that is found again in 80%
        of the people. It is 1 for a class with one subtype.
        """
        return self._subtypes.table()

    @property
    def subtype_maps_(self) -> NDArray[np.float32]:
        """[subtypes, vertices, channels] the mean of each one's people minus the controls', in the maps' units.

        A map is NaN if its class, or the controls, have fewer than five people, whose values it would give away.
        """
        return self._subtypes.maps.copy()

    @property
    def _subtypes(self) -> SubtypeMeans:
        # scikit-learn and notebooks probe attributes, and expect AttributeError of one that an estimator lacks.
        try:
            return self.trained_.require_subtypes()
        except InputError as error:
            raise AttributeError(str(error)) from None

    def prediction_table(self, X: Any) -> pd.DataFrame:
        """A row per scan: its id, the prediction, and a probability ``p_<class>`` for each class.

        If a class has several subtypes, the likeliest ``subtype`` and each one's share ``subtype_<name>`` follow.
        """
        cohort = self.trained_.cohort_of(X)
        return super().prediction_table(cohort).assign(**self.trained_.subtype_columns(cohort))

    def _task_options(self) -> dict[str, Any]:
        return {"control": self.control, "classes": self.classes}
