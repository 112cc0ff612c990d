"""Taking the effects of age, sex, site or other covariates out of the maps that a model sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError, some
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.bands import Bands
from geosurf.stats.covariates import Covariate, columns_for
from geosurf.stats.curves import Array
from geosurf.stats.design import Design
from geosurf.stats.fitting import LeastSquares, require_cover, usable_terms
from geosurf.stats.model import restored_model, stored_model
from geosurf.stats.regression import Regression
from geosurf.stats.sample import Sample

METHODS = ("norms", "linear")
_FEWEST_CONTROLS = 3
_FAR = 5
"""Standard deviations of a power, which chance passes at some scale in about one map of fifty."""
Maps = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Each scan as if it had the average control's covariates, in the maps' own units.

    For a scan with the terms t that is ``mean + (maps · exp(t · log_gains) − t · effects − mean) / exp(t ·
    log_spreads)``, where t is held within ``bounds`` for the spread. A part that is None is left out.
    """

    design: Design
    effects: Maps
    """[terms, V, C] the change for one SD of a number, or a level's difference from the average control."""
    mean: Maps | None = None
    """[V, C] the average control, around which the spread is taken out."""
    log_spreads: Maps | None = None
    """[terms, V, C]"""
    bounds: Array | None = None
    """[2, terms]"""
    log_gains: Maps | None = None
    """[terms, C] for a site that was added later, and whose maps have another scale."""

    @classmethod
    def fit(
        cls,
        training: Cohort,
        names: str | Sequence[str],
        *,
        controls: NDArray[np.bool_] | None = None,
        targets: Sequence[str] = (),
        kept: Array | None = None,
        method: str = "norms",
    ) -> "Adjustment":
        """Learn the effects of the columns ``names`` from the ``controls`` [scans] of ``training``, or from everyone.

        ``targets`` are the columns to be predicted, and ``kept`` [scans, K] their values as numbers, which are not
        counted as spread. The ``method`` ``linear`` takes out straight lines and levels, and leaves the spread.
        """
        if method not in METHODS:
            raise InputError(f"The adjustment's method is {' or '.join(METHODS)}; got {method!r}.")
        who, curves = "training people" if controls is None else "training controls", method == "norms"
        is_control = np.ones(len(training), bool) if controls is None else np.asarray(controls, bool)
        wanted = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
        design = Design.learn(training[is_control], wanted, curves=curves, rounded=True)
        _check_covariates(design, training, is_control, targets, who, FEWEST_PEOPLE if curves else _FEWEST_CONTROLS)
        terms, sample = design.terms(training), Sample.of(training)
        _check_rank(design, terms[is_control], sample.count(is_control), who)
        # Numbers are centred on the average control, who is a person and not a scan.
        centre = sample[is_control].weights @ terms[is_control] / sample.count(is_control) * ~design.is_curve
        moved = [
            each if each.levels else replace(each, mean=float(each.mean + centre[where[0]] * each.scale))
            for each, where in design.parts()
        ]
        design, terms = Design(tuple(moved)), terms - centre * ~design.is_level
        used = terms * usable_terms(design, terms[is_control], sample[is_control])
        groups = np.column_stack([~is_control, np.zeros((len(terms), 0)) if kept is None else kept]).astype(float)
        groups = np.nan_to_num((pd.DataFrame(groups) - np.nanmean(groups, 0)) / np.nanstd(groups, 0).clip(1e-12))
        effects, scales = _fit_effects(design, used, sample, is_control, curves)
        inside = training.surface.mask[:, None]
        if not curves:
            return cls(design, (effects * inside).astype(np.float32))
        everyone = LeastSquares.fit(np.hstack([used, groups]), sample, spare=1)
        _, log_spreads, bounds, _ = everyone.spread(design, np.hstack([terms, groups]), groups.shape[1], levelling=True)
        arrays = (np.asarray(each * inside, np.float32) for each in (effects, log_spreads))
        model = cls(design, next(arrays), None, next(arrays), bounds)
        return replace(model, mean=(_centre(model, terms, sample, is_control, scales) * inside).astype(np.float32))

    @property
    def covariates(self) -> tuple[Covariate, ...]:
        return self.design.covariates

    def terms(self, cohort: Cohort) -> Array:
        """[scans, terms]. Raises if a scan lacks a covariate, or comes from a site that is not known here."""
        return self.design.terms(cohort)

    def apply(self, maps: Maps, terms: Array) -> Maps:
        """Adjusted copies of ``maps`` [scans, V, C], given the same scans' rows of :meth:`terms`."""
        single = terms.astype(np.float32)
        if self.log_gains is not None:
            maps = maps * np.exp(single @ self.log_gains)[:, None]
        maps = maps - np.tensordot(single, self.effects, 1)
        if self.mean is None or self.log_spreads is None or self.bounds is None:
            return maps
        held = terms.clip(*self.bounds).astype(np.float32)
        return self.mean + (maps - self.mean) * np.exp(-np.tensordot(held, self.log_spreads, 1))

    def stored(self) -> tuple[list[dict[str, Any]], dict[str, NDArray[Any]]]:
        """What JSON holds, and the arrays by name. Neither says anything of one person."""
        return stored_model(self, "adjustment")

    @classmethod
    def restore(cls, description: list[Mapping[str, Any]], arrays: dict[str, Any]) -> "Adjustment":
        """The inverse of :meth:`stored`. It takes its own entries out of ``arrays``."""
        return cls(**restored_model(description, arrays, "adjustment"))


@dataclass(frozen=True, eq=False)
class _Scales:
    """The spatial scales of a map, and ``noise`` [2, C, bands]: the mean and SD of a person's power in each."""

    bands: Bands
    noise: Array

    @classmethod
    def of(cls, fit: LeastSquares) -> "_Scales":
        surface = fit.sample.surface
        is_mesh = surface is not None and len(surface.faces) > 0
        bands = Bands.on_surface(surface, fit.mean) if surface and is_mesh else Bands.around(fit.mean, fit.sd, None)
        return cls(bands, fit.noise(bands))

    def beyond_chance(self, maps: Array, errors: Array, gated: bool = True) -> Array:
        """``maps`` [n, V, C], whose variances are ``errors`` [n] of a person's, where they have twice that power.

        On real brains a scale has few independent values, and often exceeds its error by chance. So if ``gated``,
        nothing of a map is kept unless one of its scales is far beyond that.
        """
        expected, scatter = errors[:, None, None] * self.noise[:, None]
        share = self.bands.signal_share(maps, expected)
        is_real = (self.bands.power(maps) > expected + _FAR * scatter).any(axis=(1, 2), keepdims=True)
        return self.bands.scaled(maps, share * (share > 0.5) * (is_real | (not gated)))


def _centre(model: Adjustment, terms: Array, sample: Sample, is_control: Maps, scales: _Scales | None) -> Array:
    """[V, C] around which the spread is taken out: everyone's mean, moved to the controls' as far as that is no chance.

    A chance difference between the classes would be stretched at one site and shrunk at another, and so mark them.
    Both means are those of the adjusted scans, as a network stores them: two that differed mostly in one person's
    weight would give that person away.
    """
    assert model.bounds is not None and model.log_spreads is not None
    members, sums = np.array([np.ones(len(terms)), is_control]), np.zeros((2, 2, *sample.shape))
    for rows in sample.batches():
        weights = np.exp(-np.tensordot(terms[rows].clip(*model.bounds).astype(np.float32), model.log_spreads, 1))
        levelled = sample.read(rows) - np.tensordot(terms[rows], model.effects, 1)
        sums += [np.tensordot(members[:, rows], each, 1) for each in (levelled * weights, weights)]
    everyone, controls = sums[0] / sums[1]
    if scales is None or sample.count(~is_control) < FEWEST_PEOPLE:
        return controls
    error = 1 / sample.count(is_control) - 1 / sample.n_people
    return everyone + scales.beyond_chance((controls - everyone)[None], np.array([error]))[0]


def _fit_effects(
    design: Design, terms: Array, sample: Sample, is_control: NDArray[np.bool_], shareable: bool
) -> tuple[Array, _Scales | None]:
    """[terms, V, C] from the estimate among everyone, corrected step by step towards that among the controls.

    The controls' effects are free of disease, but their sampling error is subtracted from every scan of a site, and a
    model reads that as easily as the site itself. The error of the effects among all the training people is of no use
    to a model, but they hold part of the disease. Between the two lies the fit to everyone with a term for being ill.
    Each step is kept only at the spatial scales where it is beyond chance.
    """
    everyone, controls = np.ones_like(is_control), sample[is_control]
    steps = [(everyone, terms)]
    if shareable and sample.count(~is_control) >= FEWEST_PEOPLE:
        steps.append((everyone, np.column_stack([terms, is_control])))
    smallest = min(map(controls.count, terms[is_control].T[design.is_level] > 0), default=FEWEST_PEOPLE)
    if not is_control.all() and (smallest >= FEWEST_PEOPLE or not shareable):
        steps.append((is_control, terms[is_control]))
    contrasts = design.contrasts(controls.weights @ terms[is_control] / controls.n_people)
    estimates, operators = [], np.zeros((len(steps), design.size, len(sample)))
    for (rows, own_terms), operator in zip(steps, operators, strict=True):
        bounded = np.append(~design.is_level, False)[: own_terms.shape[1]] if shareable else None
        regression = Regression.of(own_terms, own := sample[rows], bounded)
        if shareable:
            require_cover(design, own_terms, own, regression)
        elif regression.exposure(own).max() > 0.99:
            raise InputError(
                f"One person alone decides an effect of {some(design.varying, 5)}, so it would give back their own "
                "maps, in a model that can be shared. Leave that covariate out."
            )
        operator[:, rows] = contrasts @ regression.operator[: design.size]
        estimates.append(own.weighted_sums(operator[:, rows]))
    if len(steps) == 1:
        return estimates[0], None
    scales, effects = _Scales.of(LeastSquares.fit(own_terms, own, bounded, spare=0)), estimates[0]
    for change, operator in zip(np.diff(estimates, axis=0), np.diff(operators, axis=0), strict=True):
        effects = effects + scales.beyond_chance(change, np.square(sample.by_person(operator.T)).sum(axis=0), shareable)
    return effects, scales


def _check_covariates(
    design: Design, training: Cohort, is_control: NDArray[np.bool_], targets: Sequence[str], who: str, fewest: int
) -> None:
    problems = [] if design.covariates else ["Name at least one column to adjust for, such as age, sex or site."]
    for covariate in design.covariates:
        name, values, ids = covariate.name, covariate.values(training), pd.Series(training.identity(maps=False).persons)
        if target := next((each for each in targets if each in columns_for(training, name)), None):
            problems.append(f"{target} is the target, so the maps can't be adjusted for it.")
        elif covariate.levels:
            people = ids.groupby(values).nunique()
            controls = ids[is_control].groupby(values[is_control]).nunique().reindex(people.index, fill_value=0)
            if len(rare := controls[(controls < _FEWEST_CONTROLS) | (people < fewest)].sort_values()):
                problems.append(
                    f"Adjusting for {name} needs at least {_FEWEST_CONTROLS} {who} of each {name}, and {fewest} people "
                    "in all, or its effect can't be told from a person's own; too few are in "
                    f"{some((f'{level} ({count})' for level, count in rare.items()), 5)}. "
                    "Merge small groups in a new column and adjust for that, or leave those scans out."
                )
        elif not covariate.varies:
            problems.append(
                f"{name} is {covariate.mean:g} for all {who}, so its effect is unknown. Don't adjust for it."
            )
    if problems:
        raise InputError.listing(problems)


def _check_rank(design: Design, terms: Array, people: int, who: str) -> None:
    """Raise if the effects can't be told apart."""
    centred = (terms - terms.mean(axis=0)) * ~design.is_curve
    free = np.cumsum([max(len(each.levels) - 1, not each.levels) for each in design.covariates])
    if people < 2 * (free[-1] + 1):
        raise InputError(
            f"There are {people} {who}, and this adjustment needs at least {2 * (free[-1] + 1)}. Adjust for less."
        )
    for number, (covariate, where) in enumerate(design.parts()):
        if np.linalg.matrix_rank(centred[:, : where[-1] + 1], tol=1e-6 * np.sqrt(len(centred))) < free[number]:
            raise InputError(
                f"Among the {who}, {covariate.name} follows, in whole or in part, from "
                f"{', '.join(each.name for each in design.covariates[:number])}, so their effects can't be told "
                "apart. Adjust for one of them only."
            )
