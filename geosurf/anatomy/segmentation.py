"""The regions of a FreeSurfer or FastSurfer segmentation, by the numbers of ``FreeSurferColorLUT.txt``."""

from functools import cache

from geosurf.anatomy.templates import desikan_killiany

_LEFT_AND_RIGHT = {
    "cerebral_white_matter": (2, 41),
    "cerebral_cortex": (3, 42),
    "lateral_ventricle": (4, 43),
    "inf_lat_vent": (5, 44),
    "cerebellum_white_matter": (7, 46),
    "cerebellum_cortex": (8, 47),
    "thalamus": (10, 49),
    "caudate": (11, 50),
    "putamen": (12, 51),
    "pallidum": (13, 52),
    "hippocampus": (17, 53),
    "amygdala": (18, 54),
    "accumbens": (26, 58),
    "ventraldc": (28, 60),
    "vessel": (30, 62),
    "choroid_plexus": (31, 63),
}
_UNSIDED = {
    14: "3rd_ventricle",
    15: "4th_ventricle",
    16: "brain_stem",
    24: "csf",
    72: "5th_ventricle",
    77: "wm_hypointensities",
    80: "non_wm_hypointensities",
    85: "optic_chiasm",
    251: "cc_posterior",
    252: "cc_mid_posterior",
    253: "cc_central",
    254: "cc_mid_anterior",
    255: "cc_anterior",
}
NO_REGION = (0, 1000, 1004, 2000, 2004)
"""The background, and the two labels that make up the medial wall."""


@cache
def segment_names() -> dict[int, str]:
    """The region of each number in ``aseg``, ``aparc+aseg`` and their DKT variants."""
    names = dict(_UNSIDED)
    for region, numbers in _LEFT_AND_RIGHT.items():
        names |= dict(zip(numbers, (f"lh_{region}", f"rh_{region}"), strict=True))
    cortical = [number for first in (1000, 2000) for number in range(first, first + 36) if number not in NO_REGION]
    return names | dict(zip(cortical, desikan_killiany(5).names, strict=True))
