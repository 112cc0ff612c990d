"""What shows only when scans are compared: two scales, two signs, and outliers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.features import feature_kind
from geosurf.data.preparation.measures import MEASURES
from geosurf.data.preparation.plan import Plan
from geosurf.data.preparation.recipe import Recipe
from geosurf.data.preparation.rows import Written
from geosurf.data.provenance import SCALE_RATIO

OUTLIER_Z = 5
_MIN_FOR_OUTLIERS = 10
_MEAN, _SPREAD, _ROUGHNESS, _LIKENESS = range(4)
_OTHER_UNITS = 6
"""No disease changes the mean of a map by this factor, and the smallest change of units is by 10."""


def mixed_conventions(written: Mapping[int, Written], features: Sequence[str]) -> dict[int, str]:
    """By row, units, a scale of sulcal depth or a sign that are not those of most scans."""
    rows, problems = list(written), {}
    for channel, name in enumerate(features if rows else ()):
        measures = _measures(written, channel)
        spreads, usual = measures[..., _SPREAD], _middle(measures[..., _SPREAD])
        if feature_kind(name) == "sulc":
            for index, side in np.argwhere((spreads > usual * SCALE_RATIO) | (spreads < usual / SCALE_RATIO)):
                problems[rows[index]] = (
                    f"{name} is on another scale than in the other scans: its standard deviation is "
                    f"{spreads[index, side]:.2g}, and theirs {usual:.2g}. FreeSurfer 6 made sulcal depth ten times "
                    "larger. Process everyone with one version, or leave this feature out."
                )
        means, level = measures[..., _MEAN], _middle(measures[..., _MEAN])
        if level > 2 * usual or feature_kind(name) in ("thickness", "area"):
            for index, side in np.argwhere((means > level * _OTHER_UNITS) | (means < level / _OTHER_UNITS)):
                problems[rows[index]] = (
                    f"{name} is in other units than in the other scans: its mean is {means[index, side]:.3g}, and "
                    f"theirs {level:.3g}. Convert the file."
                )
        if sign := _sign(measures):
            for index, _ in np.argwhere(measures[..., _LIKENESS] * sign < 0):
                problems[rows[index]] = (
                    f"{name} has the opposite sign to the other scans', as HCP's has to FreeSurfer's."
                )
    return problems


def provenance_of(written: Mapping[int, Written], plan: Plan, recipe: Recipe) -> dict[str, Any]:
    """See :mod:`geosurf.data.provenance`."""
    features = {}
    for channel, name in enumerate(plan.features):
        measures, kind = _measures(written, channel), feature_kind(name)
        order = recipe.source_orders[channel] if recipe.source_orders else None
        features[name] = {
            "source_order": order,
            **recipe.smoothings[channel].record(),
            "roughness": _rounded(measures[..., _ROUGHNESS]) if order is None or order >= 5 else None,
            "spread": _rounded(measures[..., _SPREAD]) if kind == "sulc" else None,
            "sign": _sign(measures) if kind in ("curv", "sulc") else None,
        }
    return {"route": plan.route, "features": features}


def outliers(written: Mapping[int, Written], recipe: Recipe) -> dict[int, str]:
    """By row, the measure that lies furthest beyond ``OUTLIER_Z`` robust standard deviations of the cohort."""
    rows, found, worst = list(written), {}, np.full(len(written), float(OUTLIER_Z))
    for channel, name in enumerate(recipe.features if len(rows) >= _MIN_FOR_OUTLIERS else ()):
        measures = _measures(written, channel)
        for side, index in np.ndindex(len(recipe.layout.sides), len(MEASURES)):
            values = measures[:, side, index]
            usual = _middle(values)
            # The floor keeps a very uniform cohort from making outliers of differences that don't matter.
            floor = 0.03 * (1 if index == _LIKENESS else _middle(measures[:, side, max(index, _SPREAD)]))
            scores = np.abs(values - usual) / max(1.4826 * _middle(np.abs(values - usual)), floor, 1e-12)
            for place in np.flatnonzero(scores > worst):
                worst[place] = scores[place]
                hemisphere = "" if recipe.layout.whole else ("left ", "right ")[recipe.layout.sides[side]]
                found[rows[place]] = f"{hemisphere}{name}: {MEASURES[index]} {values[place]:.3g}, usually {usual:.3g}"
    return dict(sorted(found.items()))


def _measures(written: Mapping[int, Written], channel: int) -> NDArray[np.float64]:
    """[scans, sides, MEASURES]"""
    return np.array([entry.measures[channel] for entry in written.values()])


def _middle(values: NDArray[np.float64]) -> float:
    """A median that is one of the values, so that it falls in one of two equal groups and not between them."""
    known = values[np.isfinite(values)]
    return float(np.quantile(known, 0.5, method="lower")) if known.size else np.nan


def _rounded(values: NDArray[np.float64]) -> float | None:
    return float(f"{_middle(values):.2g}") or None


def _sign(measures: NDArray[np.float64]) -> int | None:
    likeness = _middle(measures[..., _LIKENESS])
    return None if np.isnan(likeness) else int(np.sign(likeness))
