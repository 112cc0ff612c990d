"""Regional measures in a table's columns, as aparcstats2table and asegstats2table write them."""

import re
from collections.abc import Iterable

import pandas as pd

from geosurf.anatomy.names import region_name
from geosurf.errors import InputError
from geosurf.io.columns import find_column, require_column
from geosurf.io.stats import white_matter
from geosurf.io.tables import read_table
from geosurf.storage import PathLike
from geosurf.tables.conventions import head_size, numeric
from geosurf.tables.faults import naming_rows

_PAIRED = re.compile(
    "[lr]h_(lateral_ventricle|inf_lat_vent|cere(bellum|bral)_(white_matter|cortex)|thalamus|caudate|putamen|pallidum|"
    "hippocampus|amygdala|accumbens|ventraldc|vessel|choroid_plexus|(non_)?wm_hypointensities)"
)
_MIDLINE = re.compile(r"\d(rd|th)_ventricle|brain_stem|csf|optic_chiasm|(non_)?wm_hypointensities|cc_\w+")
_CORTICAL = re.compile(r"([lr]h_(?!mean_?thickness_|white_?surf_?area_)\w+)_(thickness|area|volume)")


def read_regions(path: PathLike, id: str | None = None) -> pd.DataFrame:
    """A table's id column, its :func:`regional_measures`, and its head size as ``etiv`` (mm³) if it has one."""
    table = read_table(path, id or "id")
    ids = table[require_column(table, id or "id")]
    with naming_rows(path, ids):
        measures = regional_measures(table)
        if measures.columns.empty:
            raise InputError(f"{path} has no regional columns such as Left-Hippocampus or lh_entorhinal_thickness.")
        if size := find_column(table, "etiv"):
            measures["etiv"] = head_size(table[size])
    return pd.concat([ids, measures], axis=1)


def regional_measures(table: pd.DataFrame) -> pd.DataFrame:
    """The regional columns of ``table``, named like ``volume:lh_hippocampus``. An absent region, written 0, is NaN."""
    measures: dict[str, pd.Series] = {}
    for name, measure in regional_columns(table).items():
        values = numeric(table[name]).where(lambda column: column != 0)
        # Tables that pool FreeSurfer versions have both Thalamus-Proper and Thalamus, each 0 for the others' people.
        measures[measure] = measures[measure].fillna(values) if measure in measures else values
    return pd.DataFrame(measures, index=table.index)


def regional_columns(names: Iterable[str]) -> dict[str, str]:
    """``kind:region`` for each column name that is a regional measure."""
    regions = {name: white_matter(name) or region_name(name) for name in names if not find_column([name], "id")}
    regions = {name: region.replace("ventral_dc", "ventraldc") for name, region in regions.items()}
    are_volumes = not any(
        re.fullmatch("measure_(mean|std|nvoxels|nvertices|snr|max)", name) for name in regions.values()
    )
    # On its own, a column called CSF is more likely a biomarker.
    is_aseg = are_volumes and any(map(_PAIRED.fullmatch, regions.values()))
    found = {}
    for name, region in regions.items():
        if named := re.fullmatch("(volume|thickness|area):(.+)", name.lower()):
            found[name] = f"{named[1]}:{region_name(named[2])}"
        elif named := _CORTICAL.fullmatch(region):
            found[name] = f"{named[2]}:{region_name(named[1])}"
        elif is_aseg and (_PAIRED.fullmatch(region) or _MIDLINE.fullmatch(region) or name.lower().startswith("ctx")):
            found[name] = f"volume:{region}"
    return found
