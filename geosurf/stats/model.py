"""The one model of covariates and sites, behind norms, w-scores and adjusted maps."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import some
from geosurf.stats.covariates import Covariate
from geosurf.stats.curves import Array
from geosurf.stats.design import Design


@dataclass(frozen=True, eq=False)
class NormativeModel:
    """What controls lead us to expect of a person with the terms t, at each vertex or for each feature.

    The expected value is ``mean + t · effects``, and the SD around it ``sd · exp(t · log_spreads)``. Arrays have the
    shape of one person's values, [features] or [V, C], after the axis of the terms where they have one.
    """

    design: Design
    mean: NDArray[Any]
    effects: NDArray[Any]
    """The change for one unit of a number's term, or a level's difference from the average control."""
    sd: NDArray[Any]
    """NaN for a feature that too few controls have, and 0 for one that does not vary."""
    log_spreads: NDArray[Any] | None = None
    bounds: Array | None = None
    """[2, terms] within which the spread follows the terms."""
    covariance: Array | None = None
    """[terms, terms] of the effects over the residual variance. It widens the SD where the expected value is unsure."""
    mean_error: Array | None = None
    """[1] the variance of ``mean`` over the residual variance, where ``sd`` does not allow for it."""
    log_stretches: NDArray[Any] | None = None
    """By how much a site that was added later magnifies the effects of the other covariates."""

    def expected(self, terms: Array) -> NDArray[Any]:
        """[rows, …] for ``terms`` [rows, terms]."""
        terms = terms.astype(self.effects.dtype)
        expected = self.mean + np.tensordot(terms, self.effects, 1)
        if self.log_stretches is None:
            return expected
        others = terms * ~np.isin(np.arange(self.design.size), self.design.positions("site"))
        return expected + np.expm1(np.tensordot(terms, self.log_stretches, 1)) * np.tensordot(others, self.effects, 1)

    def spread(self, terms: Array) -> NDArray[Any]:
        """[rows, …] the SD of a new control around the expected value; NaN where there is no norm."""
        sd = np.where(self.sd > 0, self.sd, np.nan)[None]
        if self.covariance is not None:
            unsure = np.sqrt(1 + np.einsum("rs,st,rt->r", terms, self.covariance, terms))
            sd = sd * unsure.reshape(-1, *[1] * self.sd.ndim).astype(sd.dtype)
        if self.log_spreads is None or self.bounds is None:
            return np.broadcast_to(sd, (len(terms), *self.sd.shape))
        return sd * np.exp(np.tensordot(terms.clip(*self.bounds).astype(self.log_spreads.dtype), self.log_spreads, 1))

    def w_scores(self, terms: Array, values: NDArray[Any]) -> NDArray[Any]:
        """(observed − expected) / SD: the w-score of the explanation-space paper's eq. 1. [rows, …]"""
        return (values - self.expected(terms)) / self.spread(terms)

    def gaps(self, names: list[str]) -> list[str]:
        """A sentence for each reason for which some features have no scores."""
        causes = {"too few controls have them": np.isnan(self.sd), "they don't vary among controls": self.sd == 0}
        return [
            f"{lost.sum():,} of the features have no w-scores, as {cause}: {some(np.array(names)[lost.ravel()])}."
            for cause, lost in causes.items()
            if lost.any()
        ]


def stored_model(model: Any, prefix: str) -> tuple[list[dict[str, Any]], dict[str, NDArray[Any]]]:
    """A dataclass of a ``design`` and arrays, as what JSON holds and the arrays by name."""
    arrays = {f"{prefix}.{each.name}": getattr(model, each.name) for each in fields(model) if each.name != "design"}
    kept = {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}
    return [asdict(each) for each in model.design.covariates], kept


def restored_model(description: list[Mapping[str, Any]], arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The fields that :func:`stored_model` wrote. It takes its own entries out of ``arrays``."""
    names = [name for name in arrays if name.startswith(f"{prefix}.")]
    own = {name.removeprefix(f"{prefix}."): np.asarray(arrays.pop(name)) for name in names}
    return {"design": Design(tuple(map(Covariate.restore, description))), **own}
