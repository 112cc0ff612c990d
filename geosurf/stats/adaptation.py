"""Adding a site to a fitted model, from a few of its controls."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError, some
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.adjustment import Adjustment
from geosurf.stats.bands import Bands
from geosurf.stats.covariates import Covariate, People
from geosurf.stats.curves import Array
from geosurf.stats.design import Design
from geosurf.stats.fitting import fit_line, shaped
from geosurf.stats.model import NormativeModel
from geosurf.stats.sample import Rows, Sample
from geosurf.stats.spread import moments, own_ratios

Residuals = Callable[[Rows], tuple[Array, Array]]
"""[rows, V, C] what the average site leaves unexplained, and the SD that it expects."""
NEW_SITE, FIRST_SITE = "new site", "the first controls' site"
_ANY_SITE = "adapted to"
"""The covariate of a model that reads no site from the table, and takes every scan to be from the new one."""
_OTHER_SCALE = 0.1
"""A site's maps have another scale where the logarithm of the factor exceeds this."""


@dataclass(frozen=True, eq=False)
class _NewTerms:
    """A design with more sites, and the terms of those sites' controls."""

    design: Design
    terms: Array
    moved: Rows
    """[former terms] where each stands now."""
    sites: Rows

    @classmethod
    def of(cls, design: Design, site: Covariate, controls: People) -> "_NewTerms":
        """``site`` is one of the design's covariates, or one more. Controls without such a column are of one site."""
        named = replace(site, default=None).column(controls).notna().any()
        default = site.default if named else NEW_SITE
        found = replace(site, levels=site.levels or (NEW_SITE,), default=default).values(controls).dropna().unique()
        wider = replace(site, levels=tuple(dict.fromkeys([*site.levels, *found])), default=default)
        covariates = [wider if each == site else each for each in dict.fromkeys([*design.covariates, site])]
        extended = Design(tuple(covariates))
        places = [where for _, where in extended.parts()]
        moved = [where[: len(each.terms)] for each, where in zip(design.covariates, places, strict=False)]
        sites = places[covariates.index(wider)]
        return cls(extended, extended.terms(controls), np.concatenate([sites[:0], *moved]), sites)

    def widened(self, array: NDArray[Any] | None, shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
        """[terms, …] with zeros for the new ones."""
        result = np.zeros((self.design.size, *shape), dtype)
        result[self.moved] = 0 if array is None else array
        return result

    def bounds(self, former: Array | None) -> Array:
        bounds = self.widened(None if former is None else former.T, (2,), float).T
        return np.where(self.design.is_level, [[0.0], [1.0]], bounds)

    def each_site(self, sample: Sample) -> Iterator[tuple[int, Sample, Array]]:
        """A site's term, its controls, and their terms as if they were of the average site."""
        names = [name for each in self.design.covariates for name in each.levels or each.terms]
        present = {int(term): self.terms[:, term] > 0 for term in self.sites if self.terms[:, term].any()}
        counts = {names[term]: sample.count(rows) for term, rows in present.items()} or {NEW_SITE: 0}
        if few := [f"{name} has {count}" for name, count in counts.items() if count < FEWEST_PEOPLE]:
            raise InputError(
                f"Adapting takes at least {FEWEST_PEOPLE} controls of a site, and about 30 for good scores; "
                f"{some(few, 5)}. Add controls, or leave that site out."
            )
        average = self.terms * ~np.isin(np.arange(self.design.size), self.sites)
        return ((term, sample[rows], average[rows]) for term, rows in present.items())


def adapt_norms(model: NormativeModel, controls: People, sample: Sample) -> NormativeModel:
    """The norms with a level and a spread for each site of ``controls``, in place of any that it had."""
    site = model.design.site or Covariate("site", (FIRST_SITE,), default=FIRST_SITE)
    new, shape, dtype = _NewTerms.of(model.design, site, controls), sample.shape, model.effects.dtype
    former = shaped(model, shape, dtype)
    covariance = np.zeros((new.design.size,) * 2)
    covariance[np.ix_(new.moved, new.moved)] = 0 if model.covariance is None else model.covariance
    arrays = former.effects, former.log_spreads, former.log_stretches
    effects, log_spreads, log_stretches = (new.widened(each, shape, dtype) for each in arrays)
    bounds, bands = new.bounds(model.bounds), Bands.around(former.mean, former.sd, sample.surface)
    wider = NormativeModel(new.design, former.mean, effects, former.sd, log_spreads, bounds, covariance)
    for term, own, terms in new.each_site(sample):

        def residuals(rows: Rows, term: int = term, own: Sample = own, terms: Array = terms) -> tuple[Array, Array]:
            explained = np.exp(log_stretches[term]) * (wider.expected(terms[rows]) - wider.mean)
            return own.read(rows) - wider.mean - explained, wider.spread(terms[rows])

        log_stretches[term] = 0
        _, spread, _ = _estimate_site(residuals, own, bands)
        log_stretches[term] = np.log1p(_stretched_share(residuals, own, wider, terms, spread) * np.expm1(spread))
        effects[term], log_spreads[term], unsure = _estimate_site(residuals, own, bands)
        log_spreads[term] += np.log1p(unsure) / 2
    return shaped(replace(wider, log_stretches=log_stretches), model.mean.shape, dtype)


def _stretched_share(residuals: Residuals, sample: Sample, model: NormativeModel, terms: Array, spread: Array) -> float:
    """How far a site's log ``spread`` [V, C] scales the effects of age and sex too: 1 for a gain, and 0 for noise.

    It starts at a half, and follows the controls as far as they tell. Their overall levels and their patterns count as
    two sources of evidence, since one of them is often much the noisier.
    """
    centred, sums = terms - sample.weights @ terms / sample.n_people, []
    level = sum(np.tensordot(sample.weights[rows], np.nan_to_num(residuals(rows)[0]), 1) for rows in sample.batches())
    for rows in sample.batches():
        left, sd = residuals(rows)
        both = np.array(
            [np.expm1(spread) * np.tensordot(centred[rows], model.effects, 1), left - level / sample.n_people]
        )
        both = np.ma.masked_invalid((both / sd + 0 * left).reshape(2, len(rows), -1))
        overall = both.mean(axis=2, keepdims=True)
        sums.append([(part[0] * part).mean(axis=2).filled(0) for part in (overall, both - overall)])
    precision, total = 4.0, 2.0
    for squares, products in np.concatenate(sums, axis=2) * sample.weights:
        if squares.sum() > 1e-12:
            estimate = products.sum() / squares.sum()
            weight = squares.sum() ** 2 / max(np.square(sample.by_person(products - estimate * squares)).sum(), 1e-24)
            precision, total = precision + weight, total + weight * estimate
    return float(np.clip(total / precision, 0, 1))


def describe_controls(controls: Cohort, sample: Sample, names: list[str], mean: NDArray[Any]) -> NormativeModel | None:
    """What a model keeps so that it can be adapted later: how its controls' inputs vary, also with ``names``.

    A new site's controls may be older than these, and that difference is not the site's. ``mean`` is the one that the
    model stores already, since two means that differ in one person's weight would give that person away. A column
    that can't be used is left out, and with fewer than five people the result is None.
    """
    usable: list[Covariate] = []
    for name in names:
        with suppress(InputError):
            design = Design.learn(controls, [name], rounded=True)
            terms = design.terms(controls)
            if min(map(sample.count, terms.T[design.is_level] > 0), default=FEWEST_PEOPLE) >= FEWEST_PEOPLE:
                usable += design.covariates
    for count in range(min(len(usable), sample.n_people // FEWEST_PEOPLE - 1), -1, -1):
        with suppress(InputError):
            terms = (design := Design(tuple(usable[:count]))).terms(controls)
            model = fit_line(design, terms, sample, spare=1, shareable=True)
            centred = replace(model, mean=mean - np.tensordot(terms.mean(axis=0), model.effects, 1))
            return shaped(replace(centred, mean_error=np.array([1 / sample.n_people])), sample.shape, np.float32)
    return None


def adapt_adjustment(
    adjustment: Adjustment | None, reference: NormativeModel, controls: Cohort, sample: Sample
) -> Adjustment:
    """An adjustment that also makes a new site's controls look like the ``reference`` of :func:`describe_controls`.

    ``sample`` reads the maps of ``controls`` as they are, with the model's order of channels.
    """
    former = adjustment or Adjustment(Design(()), np.zeros((0, *sample.shape), np.float32))
    added = next((each for each in former.covariates if each.name == _ANY_SITE), Covariate(_ANY_SITE))
    new = _NewTerms.of(former.design, former.design.site or added, controls)
    effects, log_spreads = (new.widened(each, sample.shape) for each in (former.effects, former.log_spreads))
    log_gains, bounds = new.widened(former.log_gains, sample.shape[1:]), new.bounds(former.bounds)
    mean = reference.mean if former.mean is None else former.mean
    bands, known = Bands.around(mean, reference.sd, sample.surface), _known_terms(reference.design, controls)
    for term, own, terms in new.each_site(sample):
        log_gains[term], log_spreads[term] = _log_gain(own, mean, bands.mask), 0

        def residuals(rows: Rows, term: int = term, own: Sample = own, terms: Array = terms) -> tuple[Array, Array]:
            scale = np.exp(np.tensordot(terms[rows].clip(*bounds), log_spreads, 1))
            wanted = reference.expected(known[new.terms[:, term] > 0][rows]) - mean
            maps = own.read(rows) * np.exp(log_gains[term]) - np.tensordot(terms[rows], effects, 1)
            sd = np.where(reference.sd > 0, reference.sd, np.nan)
            return maps - mean - wanted * scale * np.exp(log_spreads[term]), sd * scale

        # The network knows the training controls' sampling error as a sign of health, so no site may be given it.
        far = np.hstack([known[new.terms[:, term] > 0], terms[:, ~new.design.is_level]]).mean(axis=0)
        error = (1 + far @ far) * (1 / own.n_people if reference.mean_error is None else reference.mean_error[0])
        for _ in range(2):  # the expected effect of age is itself stretched by the site's spread
            effects[term], log_spreads[term], _ = _estimate_site(residuals, own, bands, error)
    return Adjustment(new.design, effects, mean, log_spreads, bounds, log_gains)


def _known_terms(design: Design, controls: Cohort) -> Array:
    """[scans, terms] where what the table does not say is taken to be as in the average training control."""
    return np.nan_to_num(
        np.hstack([np.zeros((len(controls), 0)), *(each.matrix(controls) for each in design.covariates)])
    )


def _log_gain(sample: Sample, mean: NDArray[Any], mask: NDArray[np.bool_]) -> Array:
    """[C] the log of the factor that gives the site's mean map the contrast of ``mean``, if it clearly lacks it."""
    inside = mask & mean.any(axis=1)
    own = sample.weighted_sums(sample.weights[None] / sample.n_people)[0][inside]
    own, wanted = own - own.mean(axis=0), mean[inside] - mean[inside].mean(axis=0)
    shared, own_power, power = (np.sum(a * b, axis=0) for a, b in ((own, wanted), (own, own), (wanted, wanted)))
    alike = shared > 0.8 * np.sqrt(own_power * power)
    gain = np.log(np.divide(power, shared, out=np.ones_like(shared), where=alike))
    return np.where(np.abs(gain) > _OTHER_SCALE, gain, 0)


def _estimate_site(
    residuals: Residuals, sample: Sample, bands: Bands, error: float = 0.0
) -> tuple[Array, Array, Array]:
    """A site's level and log spread [V, C], shrunk, and [C] the error left in its level over its variance.

    ``error`` is the variance of the expected value over one person's, which is then not given to the site.
    """
    sums, counts = np.zeros((2, *sample.shape))
    for rows in sample.batches():
        left = residuals(rows)[0]
        sums += np.tensordot(sample.weights[rows], np.nan_to_num(left), 1)
        counts += np.tensordot(sample.weights[rows], ~np.isnan(left), 1)
    known, people = counts.round(3) >= FEWEST_PEOPLE, sample.n_people
    level = np.where(known, sums / counts.clip(1), np.nan)

    def squares(rows: Rows) -> NDArray[np.float32]:
        left, sd = residuals(rows)
        return (np.square((left - level) / sd) * counts / (counts - 1).clip(1)).astype(np.float32)

    power = np.concatenate([bands.power(residuals(rows)[0] - level) for rows in sample.batches()])
    noise = np.array([power.mean(axis=0), power.std(axis=0)]) * people / (people - 1)
    keep = bands.site_shares(level[None], noise, np.full((1, 1), 1 / people + error))
    unsure = (keep[0] * noise[0]).sum(axis=1) / noise[0].sum(axis=1).clip(1e-30) / people

    def overall(rows: Rows) -> NDArray[np.float32]:
        return np.ma.masked_invalid(squares(rows)).mean(axis=1, keepdims=True).filled(np.nan)

    everyone = np.ones((1, len(sample)))
    ratio, variance, _ = (each[0] for each in moments(overall, replace(sample, shape=(1, sample.shape[1])), everyone))
    shared = np.log(ratio.clip(1e-12) / (1 + 3 * error))  # an estimated mean and SD inflate the squares
    shared *= (1 - variance / ratio.clip(1e-12) ** 2 / (people - 1) / np.square(shared).clip(1e-12)).clip(0)
    return bands.scaled(level[None], keep)[0], (shared + own_ratios(squares, sample, everyone, error)[0]) / 2, unsure
