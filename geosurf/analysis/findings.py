"""The rule-based findings of the paper's figure 7: abnormal regions, folded up the hierarchy and put into words."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from geosurf.analysis.columns import Columns, frame_of
from geosurf.anatomy.hierarchy import CHILDREN, PARENT, TOO_WIDE, ancestors, readable
from geosurf.errors import some
from geosurf.tables.regions import SUBTYPE, kind_of, region_of

ABNORMAL, STRONG = 2.0, 4.0
_SEVERITIES = ((STRONG, "strong"), (3.0, "moderate"), (ABNORMAL, "mild"))
ONLY_LOW = ("relevance", "thickness")
_UPWARDS = ("enlarged", "raised", "outward")
_COLUMNS = ["region", "name", "parent", "folded_into", "shown", "severity", "direction", "score", "sentence"]


def describe(w_scores: Mapping[str, float] | pd.Series) -> pd.DataFrame:
    """One person's abnormal regions, worst first, from w-scores named ``kind:region``.

    A region is abnormal if every kind that it has is: relevance and thickness below −2, any other kind beyond ±2. An
    abnormal parent stands for its descendants, which are ``folded_into`` it, unless they are of a worse grade or go the
    other way. A hemisphere, the cerebrum or the brain stands for none, and is ``shown`` only if nothing within it is
    abnormal. The kinds' w-scores follow the other columns.

    Parameters
    ----------
    w_scores
        In standard deviations from comparable controls.

    Returns
    -------
    pandas.DataFrame
        A row per abnormal region, with a ``sentence`` in plain words.

    Examples
    --------
    >>> import geosurf as gs
    >>> findings = gs.analysis.describe({"volume:lh_hippocampus": -3.4, "volume:rh_hippocampus": -0.2})
    >>> findings["region"].tolist()
    ['lh_hippocampus']
    """
    return frame_of(finding_columns(w_scores))


def finding_columns(w_scores: Mapping[str, float] | pd.Series) -> Columns:
    """The columns of :func:`describe`."""
    named = {feature: w for feature, w in w_scores.items() if not feature.startswith(SUBTYPE)}
    every_kind, by_region = _parsed(tuple(named))
    suspect = {region_of(feature) for feature, w in named.items() if abs(w) > ABNORMAL}
    regions = {
        region: {kind: float(named[feature]) for kind, feature in kinds if not math.isnan(named[feature])}
        for region, kinds in by_region.items()
        if region in suspect
    }
    abnormal = {
        region: kinds
        for region, kinds in regions.items()
        if all((-w if kind in ONLY_LOW else abs(w)) > ABNORMAL for kind, w in kinds.items())
    }
    scores = {region: sum(map(abs, kinds.values())) / len(kinds) for region, kinds in abnormal.items()}
    worst_first = sorted(abnormal, key=lambda region: -scores[region])
    grades = {region: sum(score > limit for limit, _ in _SEVERITIES) for region, score in scores.items()}
    raised = {region: _direction(region, kinds)[0] in _UPWARDS for region, kinds in abnormal.items()}

    def stands_for(up: str, region: str) -> bool:
        return up in abnormal and up not in TOO_WIDE and grades[up] >= grades[region] and raised[up] == raised[region]

    folded = {
        region: next((up for up in reversed(ancestors(region)) if stands_for(up, region)), None)
        for region in worst_first
    }
    redundant = TOO_WIDE & {up for region in abnormal for up in ancestors(region)}
    rows = []
    for region in worst_first:
        kinds, name = abnormal[region], readable(region)
        severity = next(word for limit, word in _SEVERITIES if scores[region] > limit)
        direction, noun = _direction(region, kinds)
        sentence = f"{severity.capitalize()} {noun} of {_the(name)}"
        if within := [_the(readable(each)) for each, up in folded.items() if up == region and each not in CHILDREN]:
            sentence += f", including {' and '.join(within[:2])}"
        sentence += f" (w-scores: {', '.join(f'{kind} {w:+.1f}' for kind, w in kinds.items())})."
        shown = folded[region] is None and region not in redundant
        described = (region, name, PARENT.get(region), folded[region], shown, severity, direction, scores[region])
        rows.append((*described, sentence, *(kinds.get(kind, np.nan) for kind in every_kind)))
    types = dict.fromkeys(_COLUMNS, object) | {"shown": bool, "score": float}
    types |= {kind + "_w" * (kind in _COLUMNS): float for kind in every_kind}
    return {name: np.array([row[place] for row in rows], kind) for place, (name, kind) in enumerate(types.items())}


@lru_cache(maxsize=4)
def _parsed(features: tuple[str, ...]) -> tuple[list[str], dict[str, list[tuple[str, str]]]]:
    """The kinds, and each region's kinds with their features."""
    regions: dict[str, list[tuple[str, str]]] = {}
    for feature in features:
        regions.setdefault(region_of(feature), []).append((kind_of(feature), feature))
    return list(dict.fromkeys(map(kind_of, features))), regions


def isolated(w_scores: Columns, findings: Columns) -> str | None:
    """A sentence on strongly abnormal measurements in ``w_scores`` [regions × kinds] that are no finding.

    The paper's rule needs all kinds to agree, so it passes over any lesion at a place that the model ignores.
    """
    kinds = [(kind, w) for kind, w in w_scores.items() if kind not in (None, "relevance")]
    regions, found = w_scores[None], set(findings["region"])
    strong = [
        (abs(w[row]), f"{readable(regions[row])} {kind} {w[row]:+.1f}")
        for kind, w in kinds
        for row in np.flatnonzero((-w if kind in ONLY_LOW else np.abs(w)) > STRONG)
        if regions[row] not in found
    ]
    named = [words for _, words in sorted(strong, reverse=True)]
    opening = "Strongly abnormal in one measure, though not in all (standard deviations from comparable controls)"
    return f"{opening}: {some(named)}." if named else None


def _the(name: str) -> str:
    """A numbered part, such as patch 07, takes no article."""
    return name if name.rpartition(" ")[2].isdigit() else f"the {name}"


def _direction(region: str, kinds: dict[str, float]) -> tuple[str, str]:
    """An adjective for the table and a noun for the sentence. The volume's sign decides where there is one."""
    if kinds.get("volume", 0) > 0:
        return "enlarged", "enlargement"
    if "volume" in kinds:
        is_tissue = "csf_spaces" not in (region, *ancestors(region)) and not region.endswith("hypointensities")
        return ("atrophied", "atrophy") if is_tissue else ("small", "reduction")
    if "thickness" in kinds:
        return "thinned", "thinning"
    if "displacement" in kinds:
        way = "outward" if kinds["displacement"] > 0 else "inward"
        return way, f"{way} displacement"
    if measured := [w for kind, w in kinds.items() if kind != "relevance"]:
        return ("raised", "elevation") if measured[0] > 0 else ("lowered", "reduction")
    return "atypical", "atypicality, in the model's view,"
