"""Predicting one or several numbers from surface maps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from geosurf.estimators.base import SurfaceEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceRegressor(RegressorMixin, SurfaceEstimator):
    """A surface network for a number, such as age, or for several. :class:`SurfaceEstimator` describes the parameters.

    Several targets are a list of columns, or an array [subjects, targets]; each may be missing for some scans.
    ``predict`` gives [scans], or [scans, targets], in the targets' units.

    Parameters
    ----------
    model, backbone, head, options
        A preset, or parts by name, and their options.
    adjust, covariates
        Columns whose effects are taken out of the maps; columns that are inputs beside them.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> gs.SurfaceRegressor().fit(cohort[:30], ["age", "mmse"]).predict(cohort[30:]).shape
    (10, 2)
    """

    task: str = field(default="regression", init=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² over the scans that have a target; for several targets, its mean."""
        values, predicted, weights = self._scored(X, y, sample_weight)
        columns = values.reshape(predicted.shape).T
        each = zip(columns, predicted.T, ~np.isnan(columns), strict=True)
        return float(np.mean([r2_score(a[known], b[known], sample_weight=weights[known]) for a, b, known in each]))
