"""Whether a person's findings are more than healthy people have by chance, over a hundred regions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp, stdtr

from geosurf.analysis.features import Array
from geosurf.analysis.findings import ABNORMAL, ONLY_LOW, STRONG
from geosurf.tables.regions import SUBTYPE, kind_of, region_of

FALSE_ALARMS = 0.1
"""The share of controls whose findings may pass as more than chance."""
_ANYWHERE = 0.2
"""The share of the weight that is spread over all regions, for a disease that the reference does not have."""
_GRAVE, _AS_GRAVE = 0.01, 0.04
"""One finding passes alone below this p, corrected for all regions, if at most this share of controls match it."""
_BY_CHANCE = 0.03


@dataclass(frozen=True, eq=False)
class ChanceFindings:
    """The reference controls' evidence of disease, against which one person's is ranked.

    A finding with tail probability p adds log(1 + weight / p). Its weight is larger the more of the reference's
    patients have it, in that direction. The weights never see a control, so the controls' ranks stay fair.
    """

    features: list[str]
    weights: Array
    """[2, regions] for a low and for a high value."""
    controls: Array
    """[controls] their evidence."""
    gravest: Array
    """[controls] the −log p of each one's worst finding."""

    @classmethod
    def fit(cls, w_scores: pd.DataFrame, is_control: NDArray[np.bool_]) -> "ChanceFindings":
        names = [name for name in w_scores if not name.startswith(SUBTYPE)]
        w = w_scores[names].to_numpy()
        excess = ((_surprise(names, w[~is_control]) > 0).mean(axis=0) - _BY_CHANCE).clip(min=1e-9)
        weights = _ANYWHERE / excess.size + (1 - _ANYWHERE) * excess / excess.sum()
        surprise = _surprise(names, _as_newcomers(w[is_control]))
        return cls(names, weights, _evidence(surprise, weights), surprise.max(axis=(1, 2)))

    def share(self, w_scores: pd.DataFrame | Array) -> Array:
        """[rows] the share of controls whose findings weigh as much as these people's, or more: a p-value."""
        w = w_scores[self.features].to_numpy() if isinstance(w_scores, pd.DataFrame) else w_scores
        surprise, count = _surprise(self.features, w), len(self.controls)
        ranked = (1 + (self.controls >= _evidence(surprise, self.weights)[:, None]).sum(axis=1)) / (1 + count)
        # One grave finding must pass even where some controls have many mild ones, as with early disease.
        worst = surprise.max(axis=(1, 2)).clip(min=1e-9)
        bonferroni = stdtr(count / 2, ndtri_exp(-worst)) * self.weights.size
        as_grave = (self.gravest >= worst[:, None]).mean(axis=1)
        return np.minimum(ranked, FALSE_ALARMS * np.maximum(bonferroni / _GRAVE, as_grave / _AS_GRAVE))


def _evidence(surprise: Array, weights: Array) -> Array:
    return np.where(surprise > 0, np.logaddexp(0, surprise + np.log(weights)), 0).sum(axis=(1, 2))


def _surprise(names: list[str], w: Array) -> Array:
    """[rows, 2, regions] −log p of each low and each high finding, and 0 where there is none."""
    only_low, is_measured, order, starts = _arrangement(tuple(names))
    sizes = np.where(only_low, -w, np.abs(w))

    def by_region(values: NDArray[Any], combine: np.ufunc = np.add) -> Array:
        return combine.reduceat(np.where(np.isnan(values), 0.0, values)[:, order], starts, axis=1)

    count = by_region(~np.isnan(w))
    # A region's kinds are taken to correlate at a half.
    together = by_region(sizes) / np.sqrt(count * (count + 1) / 2).clip(min=1)
    alone = by_region(sizes * is_measured, np.maximum)
    z = np.maximum(together * (by_region(sizes <= ABNORMAL) == 0), alone * (alone > STRONG))
    is_high, surprise = by_region(w * ~only_low) > 0, np.where(z > 0, -log_ndtr(-z), 0)
    return np.stack([surprise * ~is_high, surprise * is_high], axis=1)


@lru_cache(maxsize=4)
def _arrangement(names: tuple[str, ...]) -> tuple[NDArray[Any], ...]:
    """Which features count only when low, and which are no relevance; their order by region, and each one's start."""
    region = pd.factorize(np.array([region_of(name) for name in names], dtype=object))[0]
    kinds, order = np.array([kind_of(name) for name in names]), np.argsort(region, kind="stable")
    starts = np.searchsorted(region[order], np.arange(region.max() + 1))
    return np.isin(kinds, ONLY_LOW), kinds != "relevance", order, starts


def _as_newcomers(w: Array) -> Array:
    """The w-scores that controls would have had if the norms had been fitted without them, at the mean leverage."""
    count = (~np.isnan(w)).sum(axis=0)
    # Least-squares residuals over their SD have squares that sum to their degrees of freedom.
    freedom = np.clip(np.nansum(w**2, axis=0), count / 2, count - 1).clip(min=2)
    kept = freedom / count.clip(min=3)
    return w / kept * np.sqrt((freedom - 1) / (freedom - w**2 / kept).clip(min=1))
