"""A cohort as the modules that :class:`~geosurf.Cohort` itself calls see it, so that they need not import it."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.labels import LabelMap
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.tables.identity import Identity


class ScanArray(Protocol):
    """Anything that gives [rows, V, ...] maps or coordinates for an array of row numbers."""

    def __getitem__(self, rows: NDArray[np.int64], /) -> NDArray[Any]: ...


class CohortContents(Protocol):
    table: pd.DataFrame
    features: tuple[str, ...]
    surface: Mesh
    id_column: str
    visit_column: str | None
    regions: pd.DataFrame
    simulated: bool
    anonymous: bool
    follow_up: pd.DataFrame | None
    atlas: Atlas | None
    provenance: dict[str, Any]
    notes: dict[str, list[str]]
    labels: dict[str, LabelMap]

    @property
    def keys(self) -> pd.DataFrame: ...

    def __len__(self) -> int: ...

    def column(self, name: str) -> pd.Series: ...

    def identity(self, *, maps: bool = True) -> Identity: ...

    def blocks(self) -> Iterator[NDArray[np.float32]]: ...
