"""Telling maps in other units, or from a scanner with another level, from those of someone who is very ill.

Disease takes tissue away, in proportion to what was there and more in some places than in others. So one person may
lie far below the training maps but not far above them, and a whole cohort may not lie evenly off them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.features import feature_kind
from geosurf.data.cohort import Cohort
from geosurf.errors import some
from geosurf.io.columns import find_column
from geosurf.privacy import FEWEST_PEOPLE

Array = NDArray[np.float64]
Reader = Callable[[NDArray[np.int64]], NDArray[np.float32]]
"""Gives [rows, V, C] maps for some row numbers."""

_PLACES, _FEWEST_PLACES = 600, 50
_MOST_SCANS, _FEWEST_SCANS, _COHORT = 150, 20, 5
_BLOCK_VALUES = 2**21
_WAY_OUT = (
    "If they are in other units, convert them. If they come from another scanner or pipeline, first adapt the model to "
    "some healthy people from there, with `geosurf adapt` (model.adapt(controls))."
)


@dataclass(frozen=True, eq=False)
class SampledNormalisation:
    """A model's ``mean`` and ``scale`` [places, C] at some ``vertices`` that are spread over its surface."""

    vertices: NDArray[np.int64]
    mean: Array
    scale: Array
    values_per_scan: int

    @classmethod
    def of(cls, mean: NDArray[Any], scale: NDArray[Any], mask: NDArray[np.bool_]) -> "SampledNormalisation":
        inside = np.flatnonzero(mask)
        vertices = inside[np.linspace(0, len(inside) - 1, min(_PLACES, len(inside))).astype(int)]
        return cls(vertices, mean[vertices].astype(float), scale[vertices].astype(float), mean.size)

    def sampled(self, read: Reader, rows: NDArray[np.int64]) -> Iterator[tuple[slice, Array]]:
        """Parts of ``rows`` and their values [rows, places, C], with a few scans in memory at a time."""
        step = max(1, _BLOCK_VALUES // self.values_per_scan)
        for start in range(0, len(rows), step):
            yield (part := slice(start, start + step)), read(rows[part])[:, self.vertices].astype(float)

    def is_amount(self, channel: int) -> bool:
        """Whether the feature is positive and far from 0, as thickness is, so that ratios mean something."""
        mean = self.mean[:, channel]
        return bool((mean > 0).mean() > 0.97 and np.median(mean / self.scale[:, channel]) > 2)


@dataclass(frozen=True, eq=False)
class ValueRange:
    """How far the level of a whole map varies among the training people.

    ``weights`` [places, C] sum to 1 and estimate a constant that was added to a map. They look past the ways in which
    those people differ, such as age and disease, and so find it more precisely than a mean does. ``offset_sd`` [C] is
    that estimate's spread in people left out, and ``gain_sd`` [C] the upward spread of the log of :func:`_gains`.
    """

    weights: Array
    offset_sd: Array
    gain_sd: Array

    @classmethod
    def assumed(cls, norm: SampledNormalisation, features: Sequence[str]) -> "ValueRange":
        """For a model that holds only a mean and a scale."""
        weights, level = norm.scale**-4, np.abs(np.median(norm.mean, axis=0))
        # On real maps, smoothed or not, people's mean thickness has an SD of about 5%.
        is_thickness = [_may_be_thickness(name) and norm.is_amount(channel) for channel, name in enumerate(features)]
        sd = np.minimum(0.6 * np.median(norm.scale, axis=0), np.where(is_thickness, 0.05 * level, np.inf))
        return cls(weights / weights.sum(axis=0), sd, sd / level.clip(1e-30))

    @classmethod
    def fit(
        cls, norm: SampledNormalisation, read: Reader, rows: NDArray[np.int64], features: Sequence[str]
    ) -> "ValueRange | None":
        """From the training ``rows``, one for each person. A few people can only widen what is :meth:`assumed`."""
        if len(rows) < FEWEST_PEOPLE or len(norm.vertices) < _FEWEST_PLACES:
            return None
        maps = np.concatenate([block for _, block in norm.sampled(read, _spread_over(rows))])
        fits = []
        for values, mean, scale in zip(np.moveaxis(maps, 2, 0), norm.mean.T, norm.scale.T, strict=True):
            # Generalised least squares for a constant, with the covariance shrunk halfway to its diagonal.
            scores, constant = (values - mean) / scale, 1 / scale
            inverse = np.linalg.inv(scores @ scores.T + len(scale) * np.eye(len(scores)))
            dual = inverse @ (scores @ constant)
            weights = (constant - dual @ scores) / scale
            left_out = dual / np.diag(inverse) / weights.sum()
            above = np.log(_gains(values, mean).clip(1))
            fits.append((weights / weights.sum(), np.sqrt(np.mean(left_out**2)), np.sqrt(2 * np.mean(above**2))))
        own = cls(*(np.stack(each, axis=-1) for each in zip(*fits, strict=True)))
        if len(rows) >= _FEWEST_SCANS:
            return own
        usual = cls.assumed(norm, features)
        return cls(usual.weights, np.maximum(usual.offset_sd, own.offset_sd), np.maximum(usual.gain_sd, own.gain_sd))

    def stored(self) -> dict[str, Array]:
        return {f"value_range.{name}": np.ascontiguousarray(values) for name, values in vars(self).items()}

    @classmethod
    def restore(cls, tensors: dict[str, Any]) -> "ValueRange | None":
        """The inverse of :meth:`stored`, which takes its arrays out of ``tensors``."""
        names = [name for name in tensors if name.startswith("value_range.")]
        return cls(**{name.partition(".")[2]: tensors.pop(name).numpy() for name in names}) if names else None

    def problems(self, norm: SampledNormalisation, read: Reader, cohort: Cohort, features: Sequence[str]) -> list[str]:
        """A message for each feature that the ``cohort``, a site of it or some scans have on another scale or level."""
        is_learned = norm.mean.any() or (norm.scale != 1).any()
        if not len(cohort) or len(norm.vertices) < _FEWEST_PLACES or not is_learned:
            return []
        maps = np.empty((len(cohort), *norm.mean.shape), np.float32)
        for rows, block in norm.sampled(read, np.arange(len(cohort))):
            maps[rows] = block
        groups, found = _groups(cohort), []
        for channel, name in enumerate(features):
            values, mean, scale = maps[..., channel], norm.mean[:, channel], norm.scale[:, channel]
            if norm.is_amount(channel):
                own = self.weights[:, channel], self.offset_sd[channel], self.gain_sd[channel]
                test: _Amount | _Signed = _Amount(mean, *own, _may_be_thickness(name, self.gain_sd[channel]))
            else:
                test = _Signed(mean, scale)
            typical = ((whose, np.median(values[rows], axis=0)) for whose, rows in groups.items())
            whose, shown = next(((whose, each) for whose, each in typical if test.is_off(each)), ("", mean))
            if not whose and (outliers := np.flatnonzero(test.outliers(values))).size:
                whose = "this scan" if len(cohort) == 1 else some(dict.fromkeys(cohort.ids[outliers]), 5)
                shown = values[outliers[0]]
            if whose:
                found.append(
                    f"The {name} of {whose} is on another scale or level than the model's training maps: "
                    f"{_described(shown, mean)}. {_WAY_OUT}"
                )
        return found


@dataclass(frozen=True, eq=False)
class _Amount:
    """The limits for one feature that is positive, such as thickness. See :class:`ValueRange`."""

    mean: Array
    weights: Array
    offset_sd: float
    gain_sd: float
    is_thickness: bool

    def outliers(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """[scans] who is off by more than one person can be."""
        gains = _gains(values, self.mean)
        too_low = gains < min(0.45, np.exp(-6 * self.gain_sd))
        if not self.is_thickness:  # another measure, such as a tracer's uptake, may well rise with disease
            return too_low | (gains > max(3, np.exp(6 * self.gain_sd)))
        wider = 1 + 0.09 * np.log(len(values))  # the most extreme of many people is further out than one person is
        offsets = (values - self.mean) @ self.weights
        is_raised = (offsets > wider * max(0.15 * np.median(self.mean), 3.4 * self.offset_sd)) & (gains > 1)
        return too_low | is_raised | (gains > np.exp(wider * max(0.2, 3.4 * self.gain_sd)))

    def is_off(self, typical: NDArray[Any]) -> bool:
        """Whether a group's median map [places] is a shifted or scaled one."""
        offset, gain = (typical - self.mean) @ self.weights, _gains(typical[None], self.mean)[0]
        share, factor = (0.12, 1.2) if self.is_thickness else (0.25, 1.3)
        limit = max(share * np.median(self.mean), 2.5 * self.offset_sd)
        # A group's age makes a shift less even, so a clear one needs less.
        if not _is_even(typical - self.mean, 0.45 if abs(offset) > 1.25 * limit else 0.55):
            return False
        # In a map that is lower in proportion, as with disease, the differences between places shrink too.
        is_shifted = offset > limit or (offset < -limit and _slopes(typical, self.mean) > gain + 0.4 * (1 - gain))
        usual = np.exp(2.5 * self.gain_sd)
        return bool(is_shifted or not min(0.72, 1 / usual) < gain < max(factor, usual))


@dataclass(frozen=True, eq=False)
class _Signed:
    """As :class:`_Amount`, for a feature such as sulcal depth or displacement."""

    mean: Array
    scale: Array

    @property
    def has_pattern(self) -> bool:
        """Whether everyone has much the same pattern, whose height then shows their scale."""
        return bool(self.mean.std() > 1.2 * np.median(self.scale))

    def outliers(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        slopes = np.abs(_slopes(values, self.mean))
        is_scaled = ((slopes < 0.2) | (slopes > 2.5)) & self.has_pattern
        return is_scaled | (np.median(np.abs(values - self.mean) / self.scale, axis=1) > 10)

    def is_off(self, typical: NDArray[Any]) -> bool:
        is_shifted = _is_even(typical - self.mean) and abs(np.median((typical - self.mean) / self.scale)) > 3
        return bool(is_shifted or (self.has_pattern and not 0.6 < _slopes(typical, self.mean) < 1.35))


def _groups(cohort: Cohort) -> dict[str, NDArray[np.int64]]:
    """One row for each of some people: of the whole cohort and of each site, by what a message calls them."""
    rows = np.sort(np.unique(cohort.ids, return_index=True)[1])
    groups = {"these scans": rows}
    if site := find_column(cohort.table, "site"):
        sites = cohort.table.iloc[rows].groupby(site, observed=True).indices
        groups |= {f"the scans from {site} {name}": rows[places] for name, places in sites.items() if len(sites) > 1}
    return {whose: _spread_over(members) for whose, members in groups.items() if len(members) >= _COHORT}


def _may_be_thickness(name: str, gain_sd: float = 0) -> bool:
    """An array's feature has no name. It may be, unless people's levels vary twice as much as in thickness."""
    return feature_kind(name) == "thickness" or (re.fullmatch(r"feature_\d+", name) is not None and gain_sd < 0.1)


def _spread_over(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_SCANS)).astype(int)]


def _gains(values: NDArray[Any], mean: Array) -> Array:
    """[scans] the median over places of a map divided by the mean map."""
    positive = mean > 0
    return np.median(values[:, positive] / mean[positive], axis=1) if positive.any() else np.ones(len(values))


def _slopes(values: NDArray[Any], mean: Array) -> Any:
    """Of each map's regression on the mean map."""
    centred = mean - mean.mean()
    return values @ centred / (centred @ centred or 1)


def _is_even(differences: Array, share: float = 0.55) -> bool:
    """Whether even the tenth of the places that differ least do so by this ``share`` of what the typical one does."""
    middle = np.median(differences)
    return bool(np.quantile(differences * np.sign(middle), 0.1) > share * abs(middle))


def _described(values: NDArray[Any], mean: Array) -> str:
    given, usual = ("{:.3g} to {:.3g}".format(*np.quantile(each, [0.1, 0.9])) for each in (values, mean))
    return f"as the model reads them, most values are from {given}, and were from {usual}"
