"""Simulated regional volumes and areas."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import cortex
from geosurf.simulation.brains import BASE
from geosurf.simulation.diseases import structure


class Structure(NamedTuple):
    """Round figures for a control of 70 with a head of 1.5 litres."""

    label: str
    """FreeSurfer's name, without the side."""
    volume: float
    sd: float
    """Between people, as a share of the volume."""
    ageing: float
    """Change a year, as a share of the volume."""


PAIRED = {
    "lateral_ventricle": Structure("Lateral-Ventricle", 14000, 0.33, 0.028),
    "inf_lat_vent": Structure("Inf-Lat-Vent", 550, 0.36, 0.035),
    "cerebellum_white_matter": Structure("Cerebellum-White-Matter", 13500, 0.11, -0.005),
    "cerebellum_cortex": Structure("Cerebellum-Cortex", 51000, 0.08, -0.003),
    "thalamus": Structure("Thalamus", 6600, 0.07, -0.005),
    "caudate": Structure("Caudate", 3400, 0.11, 0),
    "putamen": Structure("Putamen", 4500, 0.10, -0.004),
    "pallidum": Structure("Pallidum", 1850, 0.10, -0.001),
    "hippocampus": Structure("Hippocampus", 3800, 0.09, -0.008),
    "amygdala": Structure("Amygdala", 1500, 0.12, -0.007),
    "accumbens": Structure("Accumbens-area", 470, 0.15, -0.009),
    "ventraldc": Structure("VentralDC", 3800, 0.07, -0.004),
    "choroid_plexus": Structure("choroid-plexus", 800, 0.22, 0.012),
    "cerebral_white_matter": Structure("Cerebral-White-Matter", 220000, 0.06, -0.005),
}
MIDLINE = {
    "3rd_ventricle": Structure("3rd-Ventricle", 1500, 0.24, 0.02),
    "4th_ventricle": Structure("4th-Ventricle", 1850, 0.25, 0.003),
    "brain_stem": Structure("Brain-Stem", 20500, 0.08, -0.002),
    "csf": Structure("CSF", 1200, 0.2, 0.008),
    "cc_posterior": Structure("CC_Posterior", 980, 0.14, -0.002),
    "cc_mid_posterior": Structure("CC_Mid_Posterior", 480, 0.18, -0.009),
    "cc_central": Structure("CC_Central", 470, 0.18, -0.008),
    "cc_mid_anterior": Structure("CC_Mid_Anterior", 480, 0.18, -0.009),
    "cc_anterior": Structure("CC_Anterior", 860, 0.14, -0.005),
}
STRUCTURES = PAIRED | MIDLINE
SUBCORTICAL = (*(f"{side}_{name}" for side in ("lh", "rh") for name in PAIRED), *MIDLINE)

# Averaging flattened fsaverage's folds, so a person's white surface is larger.
AREA_OVER_TEMPLATE = 1.27
GREY_VOLUME_OVER_SLAB = 1.1


def draw_regions(
    scans: pd.DataFrame, thickness: NDArray[np.float64], shrinkage: NDArray[np.float64], rng: np.random.Generator
) -> pd.DataFrame:
    """The "kind:region" table, from regional ``thickness`` [scans, 68] and ``shrinkage`` [scans, subcortical]."""
    person, people = pd.factorize(scans.participant_id)
    head = scans.etiv.to_numpy()[:, None] / 1.5e6
    base = cortex(BASE)

    def variation(regions: tuple[str, ...]) -> NDArray[np.float64]:
        """[scans, regions] of SD 1: mostly shared by left and right, and nearly the same in a person's scans."""
        pair, pairs = pd.factorize(pd.Series([structure(name) for name in regions]))
        own = 0.85 * rng.normal(size=(len(people), len(pairs)))[:, pair] + 0.5 * rng.normal(
            size=(len(people), len(pair))
        )
        return own[person] + 0.16 * rng.normal(size=(len(scans), len(pair)))

    typical = pd.DataFrame([STRUCTURES[structure(name)] for name in SUBCORTICAL])
    change = typical.sd.to_numpy() * variation(SUBCORTICAL) + np.outer(scans.age - 70, typical.ageing)
    volumes = typical.volume.to_numpy() * head**0.8 * np.exp(change) * (1 - shrinkage.clip(max=0.6))
    template_areas = np.bincount(base.atlas.labels[base.mask], base.vertex_areas[base.mask])
    areas = AREA_OVER_TEMPLATE * template_areas * head**0.75 * np.exp(0.08 * variation(base.atlas.names))
    # Rounded as FreeSurfer's stats files are, so that the files say just what the table does.
    parts = [
        ("volume", SUBCORTICAL, volumes.round(1)),
        ("volume", base.atlas.names, (GREY_VOLUME_OVER_SLAB * areas * thickness).round()),
        ("thickness", base.atlas.names, thickness.round(3)),
        ("area", base.atlas.names, areas.round()),
    ]
    columns = [f"{kind}:{name}" for kind, names, _ in parts for name in names]
    return pd.DataFrame(np.hstack([values for *_, values in parts]), columns=columns)
