"""A cohort's values by region, for statistics that are not made at each vertex."""

import numpy as np
import pandas as pd

from geosurf.anatomy.regions import area_shares, region_members
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.tables.regions import kind_of


def is_table(cohort: Cohort) -> bool:
    """Whether the cohort was read from regional tables, and has no maps."""
    return bool(cohort.provenance.get("route") == "table")


def regional_values(cohort: Cohort, kind: str | None = None) -> pd.DataFrame:
    """[scans, ``kind:region``] the cohort's regional measures, and each region's mean of the maps that they lack."""
    table = cohort.regions
    if is_table(cohort) and kind is None:
        table = table[[name for name in table if kind_of(name) in cohort.features]]
    lacking = [] if is_table(cohort) else [name for name in cohort.features if name not in map(kind_of, table)]
    kinds = [*dict.fromkeys(map(kind_of, table)), *lacking]
    if kind is not None and kind not in kinds:
        raise InputError(f"The cohort has no feature {kind!r}. It has {', '.join(kinds)}.")
    for name in (name for name in lacking if kind in (None, name)):
        regions, shares = region_members(cohort.surface, cohort.atlas)[0], area_shares(cohort.surface, cohort.atlas)
        means = np.vstack([(shares @ block[..., cohort.features.index(name)].T).T for block in cohort.blocks()])
        table = pd.concat([table, pd.DataFrame(means, columns=[f"{name}:{region}" for region in regions])], axis=1)
    return table[[name for name in table if kind in (None, kind_of(name))]]
