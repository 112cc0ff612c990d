"""Predicting a number from surface maps."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from geosurf.data.cohort import Cohort
from geosurf.data.splits import per_scan
from geosurf.data.targets import Targets, number_targets
from geosurf.estimators.base import SurfaceEstimator


class SurfaceRegressor(RegressorMixin, SurfaceEstimator):
    """A surface network for a number, such as age. :class:`SurfaceEstimator` describes the parameters."""

    def targets(self, cohort: Cohort, y: Any) -> Targets:
        values = per_scan(cohort, y, "y")
        return number_targets(values, str(values.name or "y"), cohort.ids)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """[scans] in the target's units."""
        return self.outputs(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the scans that have a target."""
        truth = pd.to_numeric(per_scan(X, y, "y")).to_numpy(dtype=float, na_value=np.nan)
        known = ~np.isnan(truth)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], self.predict(X)[known], sample_weight=weights))
