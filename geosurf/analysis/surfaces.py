"""Regional measures from a cohort's maps, taken on the same surface and regions as the reference's."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.names import region_name
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.regions import atlas_for, region_sums
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.tables.regions import kind_of

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort


def lacking_measures(cohort: "Cohort") -> list[str]:
    """The map that the analysis averages by region itself: thickness, or else the first of a surface of one's own."""
    name = "thickness" if "thickness" in cohort.features else cohort.features[0]
    kinds = set(map(kind_of, cohort.regions))
    wanted = name == "thickness" or not kinds or not isinstance(cohort.surface, Cortex | RegionSurface)
    return [name] if wanted and kind_name(name) not in kinds else []


def regional_means(cohort: "Cohort", features: Iterable[str], atlas: Atlas | None) -> pd.DataFrame:
    """Each scan's mean of the ``features`` in each region, by area, in columns ``kind:region``."""
    areas, surface = cohort.surface.vertex_areas, cohort.surface
    channels = {kind_name(name): cohort.features.index(name) for name in features}
    blocks = (
        pd.concat(
            [region_sums(block[..., c] * areas, surface, atlas).density(kind) for kind, c in channels.items()], axis=1
        )
        for block in cohort.blocks()
    )
    table = pd.concat(blocks, ignore_index=True)
    return table.rename(columns=lambda name: f"{kind_of(name)}:{region_name(name.partition(':')[2])}")


def own_surface(cohort: "Cohort", atlas: Atlas | None) -> Mesh | None:
    """The surface with its regions, where a new cohort may have others: its own mean shape, or patches cut anew."""
    if isinstance(cohort.surface, Cortex | RegionSurface):
        return None
    return cohort.surface.replace(atlas=atlas_for(cohort.surface, atlas or cohort.atlas))


def kind_name(feature: str) -> str:
    return re.sub(r"[^\w-]+", "_", feature.lower())
