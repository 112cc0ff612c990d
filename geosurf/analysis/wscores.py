"""W-scores on their own, for any table of features."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError, some
from geosurf.stats.covariates import People
from geosurf.stats.norms import Norms


class WScore(Norms):
    """The explanation-space paper's w-scores: each feature's residual from a straight line in controls, over their SD.

    It is :class:`~geosurf.stats.Norms` with ``curves=False``, for tables, series or arrays with a row per person. Text
    columns are categories, and so are columns named sex or site. Tables come back as tables, without the features
    that have no norm, and everyone needs every covariate.

    Examples
    --------
    >>> import geosurf as gs
    >>> table = gs.simulate({"CN": 20}, order=2).cohort.table
    >>> w = gs.analysis.WScore().fit(table[["mmse"]], table[["age"]]).transform(table[["mmse"]], table[["age"]])
    >>> float(abs(w["mmse"].mean().round(6)))
    0.0
    """

    def __init__(self) -> None:
        super().__init__(curves=False)

    def fit(self, features: Any, covariates: Any = None, groups: ArrayLike | None = None) -> Self:
        """Fit the line to controls' ``features`` [people, features] and ``covariates`` [people, covariates]."""
        super().fit(features, covariates, groups)
        # An array has no names to say which columns are left.
        if not self.layout_.columns and (gaps := self.model_.gaps(self.layout_.names)):
            raise InputError.listing(gaps)
        return self

    def transform(self, features: Any, covariates: Any = None) -> Any:
        """The w-scores of any people, shaped like ``features``. A missing value stays missing, with a warning."""
        scores = super().transform(features, covariates)
        if isinstance(scores, pd.DataFrame):
            scores = scores.loc[:, self.model_.sd[:, 0] > 0]
        if (missing := pd.DataFrame(scores if np.ndim(scores) < 3 else []).isna()).any(axis=None):
            count, where = missing.to_numpy().sum(), some(missing.columns[missing.any()])
            warnings.warn(f"{count:,} values are missing, and so are their w-scores: {where}.", stacklevel=2)
        return scores

    def _complete(self, people: People) -> NDArray[np.bool_]:
        return np.ones(len(people), bool)
