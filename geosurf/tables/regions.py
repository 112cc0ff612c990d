"""Regional measures in a table's columns, as FreeSurfer, ENIGMA, HCP and ANTs name them, or as ``kind:region``."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from geosurf.anatomy.names import region_name
from geosurf.anatomy.segmentation import segment_names
from geosurf.errors import InputError
from geosurf.io.columns import find_column, simplified
from geosurf.io.stats import white_matter
from geosurf.tables.conventions import numeric

MORPHOLOGY = ("volume", "thickness", "area")
"""The kinds that are positive, so that FreeSurfer's 0 for an absent region means missing."""
SUBTYPE = "relevance:subtype_"
"""How the features start that say how much a whole scan is like a subtype. They are of no region."""
UNRELIABLE = re.compile(r"volume:([lr]h_)?(vessel|optic_chiasm|5th_ventricle|non_wm_hypointensities)")
"""Labels of a few voxels, whose size says more about the segmentation than about the person."""
NAMING_HINT = (
    "Name such columns kind:region (volume:lh_hippocampus) or as FreeSurfer, ENIGMA or ANTs do, or say which they "
    "are: --column volume:hippocampus=Hippocampus (columns=)."
)
_PAIRED = re.compile(
    "[lr]h_(lateral_ventricle|inf_lat_vent|cere(bellum|bral)_(white_matter|cortex)|thalamus|caudate|putamen|pallidum|"
    "hippocampus|amygdala|accumbens|ventraldc|vessel|choroid_plexus|(non_)?wm_hypointensities)"
)
_MIDLINE = re.compile(r"\d(rd|th)_ventricle|brain_stem|csf|optic_chiasm|(non_)?wm_hypointensities|cc_\w+")
_CORTICAL = re.compile(r"([lr]h_(?!mean_?thickness_|white_?surf_?area_)\w+)_(thickness|area|volume)")
# Other programs' names, without their punctuation: a measure before or after, a side, and the region.
_KINDS = {"thickness": "thickavg|thickness|thick|thck", "area": "surfavg|area", "volume": "volume|vol"}
_KIND = "|".join(_KINDS.values())
_FOREIGN = re.compile(rf"(?:fs)?({_KIND})?(left|right|lh|rh|l|r)?(\w+?)({_KIND})?")
_SHORT_NAMES = {
    "latvent": "lateralventricle",
    "thal": "thalamus",
    "caud": "caudate",
    "put": "putamen",
    "pal": "pallidum",
    "hippo": "hippocampus",
    "amyg": "amygdala",
    "accumb": "accumbens",
    "accumbensarea": "accumbens",
    "thalamusproper": "thalamus",
    "ventdc": "ventraldc",
    "3rdvent": "3rdventricle",
    "4thvent": "4thventricle",
    "cerebellumwm": "cerebellumwhitematter",
    "cerebellumcort": "cerebellumcortex",
    # As many of ENIGMA's tables have them, after "na" was taken for a missing value.
    "entorhil": "entorhinal",
    "supramargil": "supramarginal",
}
_THICKNESS_MM = (1.5, 5.0)


def kind_of(feature: str) -> str:
    return feature.partition(":")[0]


def region_of(feature: str) -> str:
    return feature.partition(":")[2]


def feature_name(text: str) -> str | None:
    """``PET:Left-Putamen`` → ``pet:lh_putamen``; None for text that is not of that form."""
    named = re.fullmatch(r"\s*(\w[\w-]*):(\S.*)", text)
    return f"{named[1].lower()}:{region_name(named[2])}" if named and named[1].lower() != "measure" else None


def regional_columns(table: pd.DataFrame) -> dict[str, str]:
    """The ``kind:region`` of each column that holds a regional measure.

    Cortical regions with no measure in their name, as ANTs writes them, are thickness if their values can only be that.
    """
    found = dict(_by_name(tuple(table.columns)))
    bare = [header for header, name in found.items() if not kind_of(name)]
    values = table[bare].select_dtypes("number").to_numpy(float, na_value=np.nan)
    is_thickness = (values > 0).any() and _THICKNESS_MM[0] < np.median(values[values > 0]) < _THICKNESS_MM[1]
    for header, name in list(found.items()):
        if not kind_of(name) and is_thickness:
            found[header] = f"thickness{name}"
        elif not kind_of(name) or (kind_of(name) not in MORPHOLOGY and _is_text(table[header])):
            del found[header]
    return found


def regional_measures(table: pd.DataFrame, columns: Mapping[str, str], labels: Sequence[str]) -> pd.DataFrame:
    """The ``columns`` of ``table`` as numbers, under their ``kind:region``. An absent region, written 0, is NaN."""
    block = table[list(columns)]
    for header in block.select_dtypes(exclude=["number", "bool"]):
        block = block.assign(**{header: numeric(block[header])})
    values, names = block.to_numpy(dtype=float, na_value=np.nan, copy=True), pd.Index(list(columns.values()))
    is_size = np.array([kind_of(name) in MORPHOLOGY for name in names], dtype=bool)
    values[~np.isfinite(values) | (is_size & (values <= 0))] = np.nan
    # Tables that pool FreeSurfer versions have both Thalamus-Proper and Thalamus, each for some of the people.
    for name in names[names.duplicated()].unique():
        lowest, highest = (pick.reduce(values[:, names == name], axis=1) for pick in (np.fmin, np.fmax))
        if (differ := highest - lowest > 1e-3 * np.abs(highest)).any():
            who = labels[differ.argmax()]
            raise InputError(f"{name} is given twice, with different values for {who}. Remove one of its columns.")
        same = np.flatnonzero(names == name)
        values[:, same[0]] = np.where(np.isnan(values[:, same[0]]), lowest, values[:, same[0]])
    return pd.DataFrame(values[:, ~names.duplicated()], table.index, names.unique())


@lru_cache(maxsize=32)
def _by_name(headers: tuple[str, ...]) -> dict[str, str]:
    """As :func:`regional_columns`, with no kind where the header states none."""
    id = find_column(headers, "id")
    regions = {header: white_matter(header) or region_name(header) for header in headers if header != id}
    are_volumes = not any(re.fullmatch("measure_(mean|std|nvoxels|nvertices|snr|max)", simplified(h)) for h in headers)
    regions = {header: region.replace("ventral_dc", "ventraldc") for header, region in regions.items()}
    # On its own, a column called CSF is more likely a biomarker.
    is_aseg = are_volumes and any(map(_PAIRED.fullmatch, regions.values()))
    found = {}
    for header, region in regions.items():
        if named := feature_name(header):
            found[header] = named
        elif cortical := _CORTICAL.fullmatch(region):
            found[header] = f"{cortical[2]}:{region_name(cortical[1])}"
        elif is_aseg and (_PAIRED.fullmatch(region) or _MIDLINE.fullmatch(region) or header[:3].lower() == "ctx"):
            found[header] = f"volume:{region}"
        elif region in ("nwbv", "n_wbv"):  # OASIS's normalised whole-brain volume
            found[header] = "volume:brain"
        elif are_volumes and (named := _foreign_name(header)):
            found[header] = named
    return found


def _foreign_name(header: str) -> str | None:
    """``L_bankssts_thickavg``, ``Lhippo``, ``FS_L_Hippo_Vol`` or ``left.pars.orbitalis`` in our terms."""
    if not (parts := _FOREIGN.fullmatch(simplified(header).replace("_", ""))):
        return None
    before, side, region, after = parts.groups()
    kind = next((kind for kind, words in _KINDS.items() if re.fullmatch(words, before or after or "")), "")
    # The h of Lhippo belongs to the region.
    readings = [(f"{side[0]}h", region), (f"{side[0]}h", side[1:] + region)] if side else [("", region)]
    known = (_known_regions().get(hemisphere + _SHORT_NAMES.get(name, name)) for hemisphere, name in readings)
    if not (name := next(filter(None, known), None)) or not (side or (kind and header[:2].lower() == "fs")):
        return None
    is_structure = _PAIRED.fullmatch(name) or _MIDLINE.fullmatch(name)
    return f"{kind or 'volume'}:{name}" if is_structure else f"{kind}:{name}"


@lru_cache(maxsize=1)
def _known_regions() -> dict[str, str]:
    return {name.replace("_", ""): name for name in segment_names().values()}


def _is_text(column: pd.Series) -> bool:
    return column.dtype == object and column.notna().any() and pd.to_numeric(column, errors="coerce").isna().all()
