"""The anatomical hierarchy: FreeSurfer's regions under 24 parent concepts, and their names in sentences."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

_SIDES = {"lh": "left", "rh": "right"}

# Each side's groups, with their regions and the words for them. DKT lacks bankssts and the two poles.
_GROUPS = {
    "frontal_lobe": {
        "caudalmiddlefrontal": "caudal middle frontal gyrus",
        "rostralmiddlefrontal": "rostral middle frontal gyrus",
        "superiorfrontal": "superior frontal gyrus",
        "lateralorbitofrontal": "lateral orbitofrontal cortex",
        "medialorbitofrontal": "medial orbitofrontal cortex",
        "parsopercularis": "pars opercularis",
        "parsorbitalis": "pars orbitalis",
        "parstriangularis": "pars triangularis",
        "precentral": "precentral gyrus",
        "paracentral": "paracentral lobule",
        "frontalpole": "frontal pole",
    },
    "temporal_lobe": {
        "hippocampus": "hippocampus",
        "amygdala": "amygdala",
        "entorhinal": "entorhinal cortex",
        "fusiform": "fusiform gyrus",
        "parahippocampal": "parahippocampal gyrus",
        "inferiortemporal": "inferior temporal gyrus",
        "middletemporal": "middle temporal gyrus",
        "superiortemporal": "superior temporal gyrus",
        "transversetemporal": "transverse temporal gyrus",
        "bankssts": "banks of the superior temporal sulcus",
        "temporalpole": "temporal pole",
    },
    "parietal_lobe": {
        "inferiorparietal": "inferior parietal cortex",
        "superiorparietal": "superior parietal cortex",
        "postcentral": "postcentral gyrus",
        "precuneus": "precuneus",
        "supramarginal": "supramarginal gyrus",
    },
    "occipital_lobe": {
        "cuneus": "cuneus",
        "lateraloccipital": "lateral occipital cortex",
        "lingual": "lingual gyrus",
        "pericalcarine": "pericalcarine cortex",
    },
    "cingulate_cortex": {
        "caudalanteriorcingulate": "caudal anterior cingulate cortex",
        "rostralanteriorcingulate": "rostral anterior cingulate cortex",
        "posteriorcingulate": "posterior cingulate cortex",
        "isthmuscingulate": "isthmus of the cingulate cortex",
    },
    "basal_ganglia": {
        "caudate": "caudate nucleus",
        "putamen": "putamen",
        "pallidum": "pallidum",
        "accumbens": "nucleus accumbens",
    },
    "diencephalon": {"thalamus": "thalamus", "ventraldc": "ventral diencephalon"},
}
_CALLOSUM = {
    f"cc_{part}": f"{part.replace('_', '-')} corpus callosum"
    for part in ("anterior", "mid_anterior", "central", "mid_posterior", "posterior")
}
_WORDS = {
    **{region: words for group in _GROUPS.values() for region, words in group.items()},
    **_CALLOSUM,
    "brain": "whole brain",
    "csf": "cerebrospinal fluid",
    "csf_spaces": "ventricular system",
    "inf_lat_vent": "inferior lateral ventricle",
    "3rd_ventricle": "third ventricle",
    "4th_ventricle": "fourth ventricle",
    "wm_hypointensities": "white matter hypointensities",
    "cerebellum_cortex": "cerebellar cortex",
    "cerebellum_white_matter": "cerebellar white matter",
}


def _both(*regions: str) -> tuple[str, ...]:
    return tuple(f"{side}_{region}" for region in regions for side in _SIDES)


#: The 24 parents with their children. A parent stands before its descendants.
CHILDREN: dict[str, tuple[str, ...]] = {
    "brain": ("cerebrum", "cerebellum", "brain_stem", "csf_spaces"),
    "cerebrum": (*_both("cerebrum"), "white_matter"),
    **{f"{side}_cerebrum": tuple(f"{side}_{name}" for name in (*_GROUPS, "insula")) for side in _SIDES},
    **{
        f"{side}_{group}": tuple(f"{side}_{region}" for region in regions)
        for side in _SIDES
        for group, regions in _GROUPS.items()
    },
    "white_matter": (*_both("cerebral_white_matter"), "corpus_callosum"),
    "corpus_callosum": tuple(_CALLOSUM),
    "cerebellum": _both("cerebellum"),
    **{f"{side}_cerebellum": (f"{side}_cerebellum_cortex", f"{side}_cerebellum_white_matter") for side in _SIDES},
    "csf_spaces": (
        *_both("lateral_ventricle", "inf_lat_vent", "choroid_plexus"),
        *("3rd_ventricle", "4th_ventricle", "csf"),
    ),
}

#: The parent of every region and concept but ``brain``.
PARENT: dict[str, str] = {child: parent for parent, children in CHILDREN.items() for child in children}

#: The concepts above the lobes: too wide to stand for their children in a finding.
TOO_WIDE = frozenset({"brain", "cerebrum", *_both("cerebrum")})


@cache
def ancestors(region: str) -> tuple[str, ...]:
    """The concepts above ``region``, nearest first; none for a name outside the hierarchy."""
    return (PARENT[region], *ancestors(PARENT[region])) if region in PARENT else ()


@cache
def leaves(region: str = "brain") -> tuple[str, ...]:
    """The FreeSurfer regions that make up ``region``; a region that is no parent is its own only leaf."""
    return tuple(leaf for child in CHILDREN[region] for leaf in leaves(child)) if region in CHILDREN else (region,)


def membership(regions: Sequence[str]) -> tuple[list[str], NDArray[np.bool_]]:
    """The parents above any of ``regions``, and [regions, parents] which of them lies under which."""
    parents = [parent for parent in CHILDREN if any(parent in ancestors(region) for region in regions)]
    inside = [[parent in ancestors(region) for parent in parents] for region in regions]
    return parents, np.array(inside, dtype=bool).reshape(len(regions), len(parents))


def readable(region: str) -> str:
    """Words for a sentence: ``lh_entorhinal`` → ``left entorhinal cortex``. Other names only lose their underscores."""
    side, _, rest = region.partition("_")
    if side in _SIDES and rest:
        return f"{_SIDES[side]} {readable(rest)}"
    return _WORDS.get(region, region.replace("_", " "))
