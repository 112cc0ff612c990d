"""A linear model with a random intercept for each person."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.analysis.features import Array
from geosurf.errors import InputError

_LOG_RATIOS = np.linspace(-8, 12, 41)


@dataclass(frozen=True, eq=False)
class MixedFit:
    coefficients: Array
    """0 for a column that the others already span."""
    covariance: Array
    """As the model has it."""
    influences: Array
    """[people, terms] how far the coefficients move when each person is left out."""
    person_sd: float
    residual_sd: float

    def estimate(self, contrasts: Array) -> Array:
        """[rows, 3] each contrast with its 95% interval.

        The model gives a group one slope, and so too narrow an interval where its people have slopes of their own, as
        in a cluster. The jackknife over people does not; the wider of the two is taken.
        """
        from scipy.stats import norm, t

        model = np.einsum("ij,jk,ik->i", contrasts, self.covariance, contrasts)
        squares = np.square(self.influences @ contrasts.T)
        jackknife = squares.sum(axis=0)
        # Satterthwaite's degrees of freedom: few where a few people make up the variance.
        freedom = (3 * jackknife**2 / np.square(squares).sum(axis=0).clip(min=1e-300)).clip(2, len(squares))
        reach = np.maximum(norm.ppf(0.975) * np.sqrt(model), t.ppf(0.975, freedom) * np.sqrt(jackknife))
        return (contrasts @ self.coefficients)[:, None] + np.outer(reach, [0, -1, 1])


def fit_mixed(design: Array, scores: Array, person: NDArray[np.int64]) -> MixedFit:
    """statsmodels' ``MixedLM`` by REML, started at the optimum of the profile likelihood.

    Left to search, it is slow, and near a variance of zero it can report convergence with wrong coefficients
    (statsmodels issue 10239). The profile shows that case, in which the model is ordinary least squares.
    """
    from statsmodels.regression.linear_model import OLS
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

    kept = _independent(design)
    x = design[:, kept]
    if len(scores) <= len(kept) + 1:
        raise InputError(f"{len(scores)} visits are too few for its {len(kept)} terms")
    person = np.unique(person, return_inverse=True)[1]
    ratio, expected = _profile(x, scores, person)
    with warnings.catch_warnings(action="ignore"):  # its optimiser's doubts are settled by the check below
        if ratio == 0:
            fit = OLS(scores, x).fit()
        else:
            start = MixedLMParams.from_components(expected, cov_re=np.array([[ratio]]))
            try:
                fit = MixedLM(scores, x, person).fit(start_params=start, reml=True, method="bfgs", gtol=1e-3)
            except np.linalg.LinAlgError as error:
                raise InputError(f"statsmodels could not fit it ({error})") from error
        estimates, spread = fit.params[: len(kept)], fit.cov_params()[: len(kept), : len(kept)]
        if not (np.abs(estimates - expected) <= 0.05 * np.sqrt(spread.diagonal())).all():
            raise InputError("it did not converge")
    return fit_at_variances(design, scores, person, float(np.sqrt(ratio * fit.scale)), float(np.sqrt(fit.scale)))


def fit_at_variances(
    design: Array, scores: Array, person: NDArray[np.int64], person_sd: float, residual_sd: float
) -> MixedFit:
    """Generalised least squares with these standard deviations, and again without each person."""
    kept, person = _independent(design), np.unique(person, return_inverse=True)[1]
    both, visits = np.column_stack([design[:, kept], scores]), np.bincount(person)
    means = np.column_stack([np.bincount(person, column) for column in both.T]) / visits[:, None]
    # Taking off this share of each person's mean leaves independent errors.
    share = 1 - (1 + visits * (person_sd / residual_sd) ** 2) ** -0.5
    white = (both - (share[:, None] * means)[person])[np.argsort(person, kind="stable")]
    x, total = white[:, :-1], white[:, :-1].T @ white[:, :-1]
    estimates = np.linalg.solve(total, x.T @ white[:, -1])
    # The small ridge serves a person who alone makes up a term.
    ridged, ends = total + 1e-9 * np.diag(total.diagonal()), visits.cumsum()[:-1]
    changes = [
        np.linalg.solve(ridged - own.T @ own, own.T @ residuals)
        for own, residuals in zip(np.split(x, ends), np.split(white[:, -1] - x @ estimates, ends), strict=True)
    ]
    place = np.eye(design.shape[1])[kept]
    covariance = residual_sd**2 * place.T @ np.linalg.inv(total) @ place
    return MixedFit(estimates @ place, covariance, np.array(changes) @ place, person_sd, residual_sd)


def _independent(design: Array) -> NDArray[np.int64]:
    """Columns that span the design."""
    from scipy.linalg import qr

    triangle, order = qr(design, mode="r", pivoting=True)
    return np.sort(order[: np.sum(np.abs(triangle.diagonal()) > 1e-9 * abs(triangle[0, 0]))])


def _profile(x: Array, scores: Array, person: NDArray[np.int64]) -> tuple[float, Array]:
    """The REML ratio of the person's variance to the residual's, and the coefficients at it."""
    from scipy.optimize import minimize_scalar

    both, visits = np.column_stack([x, scores]), np.bincount(person)
    means = np.column_stack([np.bincount(person, column) for column in both.T]) / visits[:, None]
    centred = both - means[person]
    unexplained = centred[:, -1] - centred[:, :-1] @ np.linalg.lstsq(centred[:, :-1], centred[:, -1], rcond=1e-10)[0]
    if np.abs(unexplained).max() < 1e-8:
        raise InputError("the score never changes within a person, or does so without any scatter")
    within = centred.T @ centred

    def products(ratio: float) -> Array:
        return within + (means.T * (visits / (1 + visits * ratio))) @ means

    def deviance(log_ratio: float) -> float:
        pivots = 2 * np.log(np.linalg.cholesky(products(np.exp(log_ratio))).diagonal())
        return np.log1p(visits * np.exp(log_ratio)).sum() + pivots[:-1].sum() + (len(x) - x.shape[1]) * pivots[-1]

    best = int(np.argmin([deviance(each) for each in _LOG_RATIOS]))
    bracket = _LOG_RATIOS[best] - 0.5, _LOG_RATIOS[best] + 0.5
    ratio = float(np.exp(minimize_scalar(deviance, bounds=bracket, options={"xatol": 1e-7}).x)) if best else 0.0
    optimum = products(ratio)
    return ratio, np.linalg.solve(optimum[:-1, :-1], optimum[:-1, -1]).astype(float)
