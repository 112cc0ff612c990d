"""W-scores on their own, for any table of features."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd

from geosurf.analysis.features import Array, some
from geosurf.analysis.norms import Design, Norms, require_controls
from geosurf.errors import InputError
from geosurf.io.columns import find_column


class WScore:
    """Z-scores adjusted for covariates: each feature's residual from a regression on controls, over their SD.

    Features and covariates are tables, series or arrays with a row per person. Text columns are categories, and so are
    columns named sex or site. Tables come back as tables, without the features that have no norm.
    """

    def fit(self, features: Any, covariates: Any) -> Self:
        """Fit the norms to controls."""
        table, adjusted = _tables(features, covariates)
        self.design_ = Design.fit(adjusted, [find_column(adjusted, role) or "" for role in ("sex", "site")])
        require_controls(matrix := self.design_.matrix(adjusted))
        self.norms_ = Norms.fit(matrix, _values(table))
        self.features_ = list(table.columns)
        gaps = self.norms_.gaps(self.features_)
        # An array has no names to say which columns are left.
        if gaps and not (isinstance(features, pd.DataFrame) and (self.norms_.sd > 0).any()):
            raise InputError.listing(gaps)
        for gap in gaps:
            warnings.warn(gap, stacklevel=2)
        return self

    def transform(self, features: Any, covariates: Any) -> Any:
        """The w-scores of any people. A missing value stays missing, with a warning."""
        if not hasattr(self, "norms_"):
            raise InputError("This WScore is not fitted. Call fit(control_features, control_covariates) first.")
        table, adjusted = _tables(features, covariates)
        if absent := [name for name in self.features_ if name not in table]:
            raise InputError(f"The features lack {some(map(repr, absent))}, which the norms were fitted to.")
        named = isinstance(features, pd.DataFrame | pd.Series)
        if not named and table.shape[1] != len(self.features_):
            raise InputError(f"There are {table.shape[1]} features, but the norms are of {len(self.features_)}.")
        scores = self.norms_.w_scores(self.design_.matrix(adjusted), _values(table[self.features_]))
        result = pd.DataFrame(scores, table.index, self.features_).loc[:, self.norms_.sd > 0]
        if missing := int(result.isna().to_numpy().sum()):
            where = some(result.columns[result.isna().any()])
            warnings.warn(f"{missing:,} values are missing, and so are their w-scores: {where}.", stacklevel=2)
        for name, (low, high) in self.design_.ranges.items():
            if low == high and name in adjusted and (adjusted[name] != low).any():
                warnings.warn(f"{name} is {low:g} in all controls, so other values are not adjusted for.", stacklevel=2)
        if isinstance(features, pd.Series):
            return result.iloc[:, 0].rename(features.name)
        return result if named else result.to_numpy().reshape(np.shape(features))


def _tables(features: Any, covariates: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    table, adjusted = pd.DataFrame(features), pd.DataFrame(covariates).infer_objects()
    if len(table) != len(adjusted):
        raise InputError(f"There are features for {len(table):,} people, but covariates for {len(adjusted):,}.")
    labelled = all(isinstance(each, pd.DataFrame | pd.Series) for each in (features, covariates))
    if labelled and not table.index.equals(adjusted.index) and set(table.index) == set(adjusted.index):
        raise InputError("The features and the covariates have their rows in different orders. Sort them alike.")
    return table, adjusted.rename(columns=str)


def _values(table: pd.DataFrame) -> Array:
    if text := [name for name, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise InputError(f"Features must be numbers, and {some(map(repr, text))} holds something else.")
    values = table.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)
