"""Telling from the maps that two scans are of one brain, or of twins.

A scan is reduced to a *sketch*, its values at a few hundred places. What many people share (age, size, site, disease)
lies in the leading principal components of a cohort's sketches, so these are damped. What is left is individual:
different people then correlate near 0, with a spread that the cohort itself shows, and scans of one brain far beyond.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from geosurf.mesh.mesh import Mesh
from geosurf.tables.identity import MOST_SCANS_OF_A_PERSON, Identity, linked

Values = NDArray[np.float32]
Rows = NDArray[np.int64]

PLACES = 768
FEWEST_SCANS, FEWEST_VALUES = 6, 30
"""Fewer can't show how alike different people are."""
_REFERENCE_SCANS, _MOST_DAMPED = 400, 48
_FALSE_PAIRS = 1e-3
"""How many pairs of different people would pass the threshold in a whole cohort, if the tails were Gaussian."""
_MARGIN = 1.25
"""They are heavier than that."""
_LEAST_WITHIN, _LEAST_BETWEEN = 0.4, 0.6
"""Correlations. A small cohort understates how alike someone from outside it can be."""
_FARTHEST, _NEAR = 0.45, 0.25
"""Of the usual squared distance. Two very ill patients can correlate, but are as far apart as any two people."""
_BLOCK_PAIRS = 2**23


def sketch(blocks: Iterable[Values], surface: Mesh) -> Values:
    """[scans, places, C] the mean around each of some fixed vertices, from blocks [scans, V, C] of maps."""
    inside = np.flatnonzero(surface.mask)
    centres = inside[places(len(inside))]
    weights = sparse.eye_array(surface.n_vertices, dtype=np.float32, format="csr")[centres]
    if len(inside) > PLACES:
        weights = sparse.csr_array(weights + surface.adjacency[centres] * surface.mask)
    means = sparse.csr_array(weights / weights.sum(axis=1)[:, None], dtype=np.float32)
    return np.array([means @ scan for block in blocks for scan in block], np.float32)


def places(count: int) -> Rows:
    """At most ``PLACES`` of ``count`` positions. Unlike random numbers, these never change with NumPy's version."""
    return np.sort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1, kind="stable")[:PLACES])


def alike(sketches: Values) -> Rows:
    """[scans] one number for the scans whose sketches are the same, or far too alike for unrelated people."""
    count = len(sketches)
    codes = _plausible(pd.factorize(np.array(digests(sketches), dtype=object))[0], np.arange(count))
    # Where each person has many scans, strong damping would take the people themselves out. So the plainest rescans
    # are first found with little of it, in cohorts small enough for one person to make a leading component.
    for scans_per_damped, farthest in [(16, _NEAR), (4, _FARTHEST)][count > 4 * _REFERENCE_SCANS :]:
        if likeness := Likeness.fit(sketches[np.unique(codes, return_index=True)[1]], scans_per_damped):
            found = codes
            for first, second, _ in likeness.pairs(likeness.points(sketches), farthest=farthest):
                found = linked(count, found[first], found[second])[found]
            codes = _plausible(found, codes)
    return codes


def digests(sketches: Values) -> list[str]:
    """What is equal for copies of a scan."""
    return [hashlib.sha256(each.tobytes()).hexdigest()[:32] for each in sketches]


class Directions(NamedTuple):
    """:meth:`Likeness.points` as unit vectors [scans, D], and their squared lengths [scans]."""

    units: Values
    squares: Values

    @classmethod
    def of(cls, points: Values) -> "Directions":
        squares = np.einsum("ij,ij->i", points, points)
        return cls(points / np.sqrt(squares).clip(min=1e-30)[:, None], squares)


@dataclass(frozen=True, eq=False)
class Likeness:
    """How alike the different people of one cohort are: the yardstick for any pair of scans."""

    mean: Values
    scale: Values
    axes: Values
    """[D, damped] the mean map and the leading principal components."""
    damping: Values
    """[damped] the share of each that is taken out."""
    centre: float
    spread: float
    """The median and the robust SD of Fisher's z between different people."""
    distance: float
    """Their median squared distance."""

    @classmethod
    def fit(cls, sketches: Values, scans_per_damped: int = 4) -> "Likeness | None":
        """From [scans, places, C], in which most pairs are different people. None if they are too few or all equal."""
        if len(sketches) < FEWEST_SCANS or sketches[0].size < FEWEST_VALUES:
            return None
        some = _levelled(sketches[np.linspace(0, len(sketches) - 1, min(len(sketches), _REFERENCE_SCANS)).astype(int)])
        mean = np.nansum(some, axis=0) / np.isfinite(some).sum(axis=0, dtype=np.float32).clip(min=1)
        centred = np.nan_to_num(some - mean)
        spread = np.sqrt(np.square(centred).mean(axis=0))
        # Places where next to nothing varies would add only rounding errors.
        scale = np.maximum(spread, np.maximum(0.5 * spread.mean(axis=0), 1e-5 * np.abs(mean).max() + 1e-30))
        points = (centred / scale).reshape(len(some), -1)
        # A scanner that measures everything larger moves a scan along the mean map, which is taken out whole.
        gain = (mean / scale).ravel()
        gain /= max(np.linalg.norm(gain), 1e-30)
        points -= np.outer(points @ gain, gain)
        variances, directions = np.linalg.eigh((points @ points.T).astype(float))
        if not variances[-1] > 0:
            return None
        cap = _cap(variances[::-1].clip(min=0), min(_MOST_DAMPED, min(points.shape) / scans_per_damped))
        large = variances > cap
        axes = (points.T @ (directions[:, large] / np.sqrt(variances[large]))).astype(np.float32)
        damping = (1 - np.sqrt(cap / variances[large])).astype(np.float32)
        points -= points @ axes * damping @ axes.T
        axes, damping = np.column_stack([gain, axes]), np.append(np.float32(1), damping)
        first, second = np.triu_indices(len(points), 1)
        squares = np.square(points).sum(axis=1)
        correlation, distance = _compared((points @ points.T)[first, second], squares[first], squares[second])
        z = np.arctanh(correlation.clip(-0.999, 0.999))
        centre = float(np.median(z))
        robust = 1.4826 * float(np.median(np.abs(z - centre)))
        return cls(mean, scale, axes, damping, centre, max(robust, points.shape[1] ** -0.5), float(np.median(distance)))

    def points(self, sketches: Values) -> Values:
        """[scans, D] what is individual in each sketch."""
        points = np.nan_to_num((_levelled(sketches) - self.mean) / self.scale, copy=False).reshape(len(sketches), -1)
        points -= points @ self.axes * self.damping @ self.axes.T
        return points

    def threshold(self, pairs: float, margin: float = _MARGIN) -> float:
        """The correlation that none of so many ``pairs`` of different people is expected to reach."""
        return float(np.tanh(self.centre - margin * NormalDist().inv_cdf(_FALSE_PAIRS / max(pairs, 1)) * self.spread))

    def pairs(
        self, points: Values, others: Directions | None = None, *, farthest: float = _FARTHEST
    ) -> Iterator[tuple[Rows, Rows, Values]]:
        """Blocks of the pairs that are too alike for unrelated people.

        Each is a row of ``points``, one of ``others``, and their correlation. Without ``others``, these are the pairs
        within ``points``, each once.
        """
        within, (units, other_squares) = others is None, others or Directions.of(points)
        least = max(
            _LEAST_WITHIN if within else _LEAST_BETWEEN, self.threshold(len(points) * len(units) / (1 + within))
        )
        squares = np.einsum("ij,ij->i", points, points)
        lengths, step = np.sqrt(squares), max(1, _BLOCK_PAIRS // len(units))
        for start in range(0, len(points), step):
            skipped = start if within else 0
            products = points[start : start + step] @ units[skipped:].T
            passing = np.flatnonzero(products > least * lengths[start : start + step, None])
            first, second = np.divmod(passing, products.shape[1]) + np.array([[start], [skipped]])
            products = products.ravel()[passing] * np.sqrt(other_squares[second])
            correlation, distance = _compared(products, squares[first], other_squares[second])
            kept = (distance < farthest * self.distance) & ((first < second) | (not within))
            yield first[kept], second[kept], correlation[kept]


def correlations(points: Values, others: Values) -> Values:
    """[scans] of two sets of :meth:`Likeness.points`, row by row."""
    return _compared(*(np.einsum("ij,ij->i", *pair) for pair in ((points, others), (points,) * 2, (others,) * 2)))[0]


def _plausible(codes: Rows, otherwise: Rows) -> Rows:
    """Maps that a large part of a cohort shares, such as empty ones, are no person's."""
    crowded = np.bincount(codes)[codes] > max(4, min(len(codes) / 4, MOST_SCANS_OF_A_PERSON))
    return np.unique(np.where(crowded, len(codes) + otherwise, codes), return_inverse=True)[1]


def _levelled(sketches: Values) -> Values:
    """Without each scan's own level, which another scanner or another pose shifts."""
    known = np.isfinite(sketches)
    level = sketches.sum(axis=1, where=known, keepdims=True) / known.sum(axis=1, keepdims=True).clip(min=1)
    return sketches - level.astype(np.float32)


def _cap(variances: NDArray[np.float64], count: float) -> float:
    """The variance at which components are cut off so that none holds more than 1 / ``count`` of what is left."""
    damped = np.arange(int(np.ceil(count)))
    caps = np.cumsum(variances[::-1])[::-1][damped] / (count - damped)
    return max(float(caps.min()), 1e-6 * float(variances[0]))


def _compared(products: Values, squares: Values, other_squares: Values) -> tuple[Values, Values]:
    """Correlations and squared distances, from inner products."""
    return products / np.sqrt(squares * other_squares).clip(min=1e-30), squares + other_squares - 2 * products


class Sketches:
    """The sketches of all ``count`` scans that a cohort was made with, and which are alike. Its subsets share this.

    They are made when first needed, by a function ``make`` that gives those of some rows.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._values: Values | None = None
        self._alike: Rows | None = None

    def of(self, rows: Rows, make: Callable[[Rows], Values]) -> Values:
        """[rows, places, C]"""
        return make(rows) if self._values is None else self._values[rows]

    def join_alike(self, identity: Identity, rows: Rows, make: Callable[[Rows], Values]) -> Identity:
        """The ``identity`` of some ``rows``, with copies of a scan as one person, and alike scans in one group."""
        if self._alike is None:
            self._values = make(np.arange(self.count))
            self._alike = alike(self._values)
        codes, copies = self._alike[rows], np.full(len(rows), -1)
        if len(paired := np.flatnonzero(np.bincount(codes)[codes] > 1)):
            copies[paired] = pd.factorize(pd.Series(digests(self.of(rows[paired], make))))[0]
        identity = identity.joined(copies, "Some scans have the very same maps as another", same_person=True)
        reason = "Some maps are as alike as only a person's own scans, or twins', are"
        return identity.joined(codes, reason, same_person=False)

    def __getstate__(self) -> dict[str, object]:
        """Another process makes the sketches again if it needs them."""
        return {**vars(self), "_values": None}
