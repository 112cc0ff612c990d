"""Fitting the model of covariates and sites to controls."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError, some
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.bands import Bands
from geosurf.stats.curves import Array, supported_curves
from geosurf.stats.design import Design
from geosurf.stats.model import NormativeModel
from geosurf.stats.regression import Regression, allowed_exposure
from geosurf.stats.sample import Rows, Sample
from geosurf.stats.spread import fit_spread, term_bounds

SPARE_CONTROLS = 10
"""The fewest residual degrees of freedom from which a standard deviation is taken."""


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A regression of each feature on the people who have it."""

    sample: Sample
    regression: Regression
    mean: Array
    """[V, C] the fitted value at the centre of the terms."""
    slopes: Array
    sd: Array
    """[V, C] of the residuals, on n − p degrees of freedom."""
    freedom: Array

    @classmethod
    def fit(
        cls, terms: Array, sample: Sample, bounded: NDArray[np.bool_] | None = None, spare: int = SPARE_CONTROLS
    ) -> "LeastSquares":
        """``bounded`` is that of :meth:`Regression.of`. With fewer than ``spare`` degrees of freedom, ``sd`` is NaN."""
        regression = Regression.of(terms, sample, bounded)
        (mean, slopes), rank = regression.fit(sample), np.full(sample.shape, regression.rank)
        people = np.full(sample.shape, float(sample.n_people))
        for has, features in _gaps(sample):
            people[features] = count = sample.count(has)
            if count:
                own = Regression.of(terms[has], (part := sample[has]), bounded)
                values = sample.read(np.flatnonzero(has))[:, features[0], features[1]]
                slopes[:, features[0], features[1]] = own_slopes = own.operator @ values
                mean[features] = own.weights @ values + (regression.centre - own.centre) @ own_slopes
                exposed = bounded is not None and own.exposure(part).max() > 0.5
                rank[features] = count if exposed else own.rank
        fit = cls(sample, regression, mean, slopes, mean, people - rank)
        squares = np.zeros(sample.shape)
        for rows in sample.batches():
            squares += np.tensordot(sample.weights[rows], np.nan_to_num(np.square(fit.residuals(rows))), 1)
        sd, enough = np.sqrt(squares / fit.freedom.clip(1)), fit.freedom >= spare
        # What is left of a constant in single precision is rounding, not variance.
        sd = np.where(enough, sd * (sd > 1e-7 * (np.abs(mean) + np.abs(slopes).sum(axis=0))), np.nan)
        return replace(fit, mean=mean * enough, slopes=slopes * enough, sd=sd)

    def residuals(self, rows: Rows) -> Array:
        """[rows, V, C]"""
        return self.sample.read(rows) - self.mean - np.tensordot(self.regression.terms[rows], self.slopes, 1)

    def spread(
        self, design: Design, terms: Array, others: int = 0, *, levelling: bool = False
    ) -> tuple[Array, Array, Array, Array]:
        """The SD, log spreads, bounds and excess kurtosis for ``terms``: the design's, then ``others``.

        For ``levelling`` these very people, any difference left between sites is one that a model can learn. So it is
        not shrunk, and is measured without each person's overall level, which would be most of its error.
        """
        bounds = term_bounds(terms, np.r_[design.is_level, np.zeros(others, bool)], self.sample)
        room = (1 - self.sample.by_person(self.regression.leverage)[self.sample.persons]).clip(0.1)
        sd = np.where(self.sd > 0, self.sd, np.nan)

        def squares(rows: Rows) -> NDArray[np.float32]:
            scores = self.residuals(rows) / sd
            if levelling and len(sd) > 1:
                scores -= np.nansum(scores, axis=1, keepdims=True) / (self.sd > 0).sum(axis=0).clip(1)
            return (np.square(scores) / room[rows, None, None]).astype(np.float32)

        groups = [part for each, where in design.parts() for part in ([where] if each.levels else where[:, None])]
        groups += list(np.arange(design.size, terms.shape[1])[:, None])
        age = design.positions("age")
        held, age = terms.clip(*bounds), age[~design.is_level[age]]
        level, slopes, kurtosis = fit_spread(
            squares, self.sample, held, groups, age, design.positions("site"), not levelling
        )
        # A level's spread is stated against the average, which a level that has no estimate of its own then gets.
        centre = (self.regression.weights @ held)[: design.size]
        own = slopes[: design.size]
        level = level + np.tensordot(centre * design.is_level, own, 1)
        log_spreads = np.tensordot(design.contrasts(centre), own, 1)
        return self.sd * np.exp(level), log_spreads, bounds[:, : design.size], kurtosis

    def noise(self, bands: Bands) -> Array:
        """[2, C, bands] the mean and the SD of the power of one person's residuals."""
        power = np.concatenate([bands.power(self.residuals(rows)) for rows in self.sample.batches()])
        mean = np.tensordot(weights := self.regression.weights, power, 1)
        sd = np.sqrt(np.tensordot(weights, np.square(power - mean), 1))
        return np.array([mean, sd]) / (1 - self.regression.rank / self.sample.n_people)


def fit_line(
    design: Design, terms: Array, sample: Sample, *, spare: int = SPARE_CONTROLS, shareable: bool = False
) -> NormativeModel:
    """Least squares with one SD for everyone: the w-scores of the explanation-space paper. Arrays end in [V, C]."""
    fit = LeastSquares.fit(terms, sample, ~design.is_level if shareable else None, spare)
    if shareable:
        require_cover(design, terms, sample, fit.regression)
    return NormativeModel(design, *_effects(design, fit.mean, fit.slopes, fit.regression.centre), fit.sd)


def fit_curves(
    design: Design,
    terms: Array,
    sample: Sample,
    *,
    spare: int = SPARE_CONTROLS,
    shareable: bool = False,
    predictive: bool = True,
) -> NormativeModel:
    """Mean and spread as curves in age, with shrunk effects of the sites on both. Arrays end in [V, C].

    If ``shareable``, no combination of what is stored comes near one person's values, or the design is refused. If
    ``predictive``, the SD is a new control's, which allows for the error of the fit; or else that of the residuals.
    """
    merge, counted = _merge_rare(design, terms, sample, every_category=shareable)
    terms, sample = terms[counted] @ merge, sample[counted]
    used = terms * usable_terms(design, terms, sample)
    fit = LeastSquares.fit(used, sample, ~design.is_level if shareable else None, spare)
    if shareable:
        require_cover(design, used, sample, fit.regression)
    mean, effects = _effects(design, fit.mean, fit.slopes, fit.regression.centre)
    if not (fit.sd > 0).any():
        return NormativeModel(design, mean, effects, fit.sd)
    sd, log_spreads, bounds, kurtosis = fit.spread(design, terms)
    sites, numbers = design.positions("site"), ~design.is_level
    within = Regression.of(used * ~np.isin(np.arange(design.size), sites), sample, numbers if shareable else None)
    if len(sites) > 1:
        estimated = effects[sites]
        effects[sites], unsure = _shrunk_sites(fit, design, estimated, log_spreads[sites])
        log_spreads[sites] += predictive * np.log1p(unsure)[:, None] / 2
        # What was not given to the sites goes to the covariates in which they differ.
        released = estimated - effects[sites]
        mean_gain, gain = (np.tensordot(w @ terms[:, sites], released, 1) for w in (within.weights, within.operator))
        mean_gain, gain = _effects(design, mean_gain, gain, within.centre)
        mean, effects = mean + mean_gain, effects + gain
    effects, log_spreads = np.tensordot(merge, effects, 1), np.tensordot(merge, log_spreads, 1)
    if (unknown := ~merge[sites].any(axis=1)).any():
        between = np.square(effects[sites[~unknown]] / np.where(sd > 0, sd, np.inf)).mean(axis=0)
        log_spreads[sites[unknown]] = np.log1p(between) / 2
    if not predictive:
        return NormativeModel(design, mean, effects, sd, log_spreads, bounds)
    contrasts = merge @ design.contrasts(within.centre)
    # An estimated SD widens z as in Student's t, and more so where rare values decide it. The mean is estimated too.
    freedom = fit.freedom.clip(3)
    widened = sd * np.sqrt((freedom + 2 * kurtosis.clip(0)) / (freedom - 2) * (1 + 1 / sample.n_people))
    covariance = contrasts @ within.covariance(sample) @ contrasts.T
    return NormativeModel(design, mean, effects, widened, log_spreads, bounds, covariance)


def fit_table(
    design: Design, terms: Array, values: Array, *, curves: bool, spare: int = SPARE_CONTROLS
) -> NormativeModel:
    """The model behind the w-scores of ``values`` [people, features], whose arrays end in [features]."""
    fit = partial(fit_curves, predictive=False) if curves else fit_line
    return shaped(fit(design, terms, Sample.of(values), spare=spare), values.shape[1:])


def shaped(model: NormativeModel, shape: tuple[int, ...], dtype: Any = np.float64) -> NormativeModel:
    """The same model for values of another shape with as many entries, such as [V] for [V, 1]."""
    shapes = {"mean": shape, "sd": shape} | dict.fromkeys(
        ("effects", "log_spreads", "log_stretches"), (model.design.size, *shape)
    )
    arrays = {name: array for name in shapes if (array := getattr(model, name)) is not None}
    return replace(model, **{name: array.reshape(shapes[name]).astype(dtype) for name, array in arrays.items()})


def usable_terms(design: Design, terms: Array, sample: Sample) -> NDArray[np.bool_]:
    """[terms] all but those curves of age that the sample does not support."""
    usable, curves = ~design.is_curve, np.flatnonzero(design.is_curve)
    if len(curves):
        count = supported_curves(
            terms[:, usable], terms[:, curves], sample.some_features(), sample.weights, sample.persons
        )
        usable[curves[:count]] = True
    return usable


def require_controls(terms: Array) -> None:
    """Raise unless the controls, whose terms these are, are enough for norms."""
    rank = np.linalg.matrix_rank(np.column_stack([np.ones(len(terms)), terms])) if len(terms) else 1
    if len(terms) < SPARE_CONTROLS + rank:
        raise InputError(
            f"There are {len(terms)} controls, and norms with these covariates need at least {SPARE_CONTROLS + rank}. "
            "Add controls, or adjust for fewer covariates."
        )


def require_cover(design: Design, terms: Array, sample: Sample, regression: Regression) -> None:
    """Raise if a person's values could be worked out, in large part, from the fitted effects."""
    way = "Leave that covariate out, merge its rare values in a new column, or add such people."
    for each, where in design.parts():
        values, counts = np.unique(terms[:, where[0]], return_counts=True)
        others = sample.count(terms[:, where[0]] != values[counts.argmax()])
        if not each.levels and 0 < others < FEWEST_PEOPLE:
            raise InputError(
                f"{each.name} is the same for all but {others} of the people from whom its effect is learnt. The "
                f"effect would be their own maps, in a model that can be shared; it takes {FEWEST_PEOPLE}. {way}"
            )
    of_levels = Regression.of(terms[:, np.flatnonzero(design.is_level)], sample).exposure(sample)
    allowed = allowed_exposure(sample.n_people, regression.rank)
    exposure = regression.exposure(sample)
    if (exposure > np.maximum(allowed, (of_levels + 0.03).clip(max=max(1 / 3, 1.5 * allowed)))).any():
        person = sample.persons == exposure.argmax()
        blamed = [
            each.name
            for each, where in design.parts()
            if Regression.of(np.delete(terms, where, 1), sample).leverage[person].sum() < 0.75 * exposure.max()
        ]
        raise InputError(
            f"Fewer than {FEWEST_PEOPLE} people decide the effect of {some(blamed or design.varying, 5)}, so it would "
            f"give back their own maps, in a model that can be shared. {way}"
        )


def _effects(design: Design, mean: Array, slopes: Array, centre: Array) -> tuple[Array, Array]:
    """The value where the numbers' terms are 0 and the levels are mixed as in the sample, and the effects on it."""
    return mean - np.tensordot(centre * ~design.is_level, slopes, 1), np.tensordot(design.contrasts(centre), slopes, 1)


def _shrunk_sites(fit: LeastSquares, design: Design, effects: Array, log_spreads: Array) -> tuple[Array, Array]:
    """The sites' effects without what is chance, and [sites, C] the error left in them over the residual variance."""
    contrasts = design.contrasts(fit.regression.centre)[design.positions("site")]
    error = np.einsum("st,tu,su->s", contrasts, fit.regression.covariance(fit.sample), contrasts)
    bands = Bands.around(fit.mean, fit.sd, fit.sample.surface)
    noise, relative = fit.noise(bands), np.exp(2 * np.median(log_spreads, axis=1))
    keep = bands.site_shares(effects, noise, error[:, None] * relative)
    unsure = error[:, None] * (keep * noise[0]).sum(axis=2) / noise[0].sum(axis=1).clip(1e-30)
    return bands.scaled(effects, keep), unsure


def _merge_rare(design: Design, terms: Array, sample: Sample, every_category: bool) -> tuple[Array, NDArray[np.bool_]]:
    """[terms, terms] which joins the levels of too few people into one, and [scans] who takes part in the fit.

    Levels that are too few even together get no term, and their people are left out.
    """
    merge, counted = np.eye(design.size), np.ones(len(terms), bool)
    for each, where in design.parts():
        if each.levels and each.varies and (every_category or each.role == "site"):
            rare = where[[sample.count(terms[:, term] > 0) < FEWEST_PEOPLE for term in where]]
            members = terms[:, rare].any(axis=1)
            merge[rare] = 0
            if sample.count(members) >= FEWEST_PEOPLE:
                merge[rare, rare[0]] = 1
            else:
                counted &= ~members
    return merge, counted


def _gaps(sample: Sample) -> list[tuple[NDArray[np.bool_], tuple[Any, ...]]]:
    """For each pattern of missing values: [scans] who has the features, and where those stand in [V, C]."""
    if sample.missing is None:
        return []
    alike: dict[bytes, list[int]] = {}
    missing = sample.missing.reshape(len(sample), -1)
    for feature in np.flatnonzero(missing.any(axis=0)).tolist():
        alike.setdefault(missing[:, feature].tobytes(), []).append(feature)
    return [(~np.frombuffer(key, bool), np.unravel_index(found, sample.shape)) for key, found in alike.items()]
