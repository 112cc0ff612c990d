"""What each disease does to each region, and how patients differ from each other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.templates import desikan_killiany

# Per cent of thickness lost at severity 1. The AD figures for inferior and medial temporal, angular, supramarginal,
# middle and superior frontal, precuneus and precentral cortex are from PMC4098706, table 2; the others are assumed,
# and bring the whole cortex near its 7%. FTD's regions follow Du et al. 2007, and all its magnitudes are assumed.
# fmt: off
THINNING: dict[str, dict[str, float]] = {
    "AD": {
        "inferiortemporal": 14, "entorhinal": 12, "parahippocampal": 12, "middletemporal": 12, "temporalpole": 10,
        "fusiform": 10, "inferiorparietal": 10, "supramarginal": 10, "bankssts": 10, "superiortemporal": 8,
        "rostralmiddlefrontal": 9, "caudalmiddlefrontal": 9, "superiorfrontal": 9, "precuneus": 6.5,
        "isthmuscingulate": 6, "superiorparietal": 6, "precentral": 3,
    },
    "FTD": {
        "temporalpole": 18, "frontalpole": 16, "medialorbitofrontal": 16, "lateralorbitofrontal": 16, "insula": 16,
        "rostralanteriorcingulate": 16, "caudalanteriorcingulate": 14, "superiorfrontal": 14,
        "rostralmiddlefrontal": 14, "parsorbitalis": 14, "parstriangularis": 12, "parsopercularis": 12,
        "caudalmiddlefrontal": 10, "entorhinal": 10, "superiortemporal": 6, "middletemporal": 6, "inferiortemporal": 6,
    },
}
# Per cent of volume lost at severity 1. AD's hippocampus, amygdala and lateral ventricle are OASIS-1's at CDR ≥ 1.
SHRINKAGE: dict[str, dict[str, float]] = {
    "AD": {
        "hippocampus": 17, "amygdala": 21, "lateral_ventricle": -27, "inf_lat_vent": -70, "3rd_ventricle": -15,
        "accumbens": 10, "putamen": 5, "thalamus": 4, "cerebral_white_matter": 3,
    },
    "FTD": {
        "hippocampus": 10, "amygdala": 16, "lateral_ventricle": -45, "inf_lat_vent": -50, "3rd_ventricle": -30,
        "accumbens": 20, "caudate": 16, "putamen": 15, "thalamus": 8, "cerebral_white_matter": 6, "cc_anterior": 12,
    },
}
# fmt: on
THINNING_ELSEWHERE = 2.5
PLANTED_THINNING, PLANTED_SHRINKAGE = 10, 15
LIMBIC = ("entorhinal", "parahippocampal", "temporalpole", "fusiform", "inferiortemporal", "hippocampus", "amygdala")


def structure(region: str) -> str:
    """A region's name without its side."""
    return region.removeprefix("lh_").removeprefix("rh_")


def typical_loss(disease: str, regions: tuple[str, ...]) -> NDArray[np.float64]:
    """[regions] the share of thickness, or of a subcortical volume, that severity 1 takes. Negative is growth."""
    cortical = set(desikan_killiany(5).names)
    known = THINNING[disease] | SHRINKAGE[disease]
    return np.array([known.get(structure(name), THINNING_ELSEWHERE * (name in cortical)) for name in regions]) / 100


def planted_regions(disease: str, regions: tuple[str, ...]) -> tuple[str, ...]:
    """The regions that the disease changes most."""
    return tuple(
        name
        for name in regions
        if THINNING[disease].get(structure(name), 0) >= PLANTED_THINNING
        or abs(SHRINKAGE[disease].get(structure(name), 0)) >= PLANTED_SHRINKAGE
    )


def own_patterns(people: pd.DataFrame, regions: tuple[str, ...], rng: np.random.Generator) -> NDArray[np.float64]:
    """[people, regions] each person's loss at severity 1: the typical one, tilted to a side and to or from the limbic
    regions, and uneven from region to region. Its mean over people is the typical loss."""
    count = len(people)
    side = np.array([name.startswith("lh_") - name.startswith("rh_") for name in regions])
    limbic = np.array([1 if structure(name) in LIMBIC else -1 for name in regions])
    asymmetry = rng.normal(0, np.where(people.disease == "FTD", 0.3, 0.15)).clip(-0.9, 0.9)
    tilt = (1 + asymmetry[:, None] * side) * (1 + rng.uniform(-0.4, 0.4, (count, 1)) * limbic)
    typical = {disease: typical_loss(disease, regions) for disease in THINNING}
    return np.array([typical[name] for name in people.disease]) * tilt * rng.gamma(16, 1 / 16, (count, len(regions)))
