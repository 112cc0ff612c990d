"""People, their visits and their maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh


class Cohort:
    """A table with one row per scan, and that scan's maps. Indexing gives a cohort of those rows, copying no maps."""

    def __init__(
        self,
        table: pd.DataFrame,
        maps: NDArray[np.float32],
        features: Sequence[str],
        surface: Mesh,
        *,
        id: str,
        visit: str | None = None,
        regions: pd.DataFrame | None = None,
        simulated: bool = False,
    ) -> None:
        self.table = table.reset_index(drop=True)
        self.features, self.surface, self.simulated = tuple(features), surface, simulated
        self.id_column, self.visit_column = id, visit
        self.regions = pd.DataFrame(index=self.table.index) if regions is None else regions.reset_index(drop=True)
        self._maps, self._rows = maps, np.arange(len(table))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.surface.n_vertices, len(self.features)

    @property
    def ids(self) -> NDArray[np.str_]:
        """[scans] each row's person."""
        return self.table[self.id_column].to_numpy(dtype=str)

    @property
    def keys(self) -> pd.DataFrame:
        """The id column and, where there is one, the visit column."""
        return self.table[[name for name in (self.id_column, self.visit_column) if name]]

    def column(self, name: str) -> pd.Series:
        """The table's column ``name``."""
        if name not in self.table:
            raise InputError(f"The cohort has no column {name!r}. It has: {', '.join(self.table)}.")
        return self.table[name]

    def read(self, rows: Any = slice(None)) -> NDArray[np.float32]:
        """[rows, V, C] the maps of some rows, in memory."""
        return np.asarray(self._maps[self._rows[rows]])

    def __getitem__(self, rows: Any) -> "Cohort":
        # scikit-learn selects rows as X[rows, ...].
        picked = np.atleast_1d(np.arange(len(self))[rows])
        subset = object.__new__(type(self))
        vars(subset).update(vars(self), _rows=self._rows[picked])
        subset.table = self.table.iloc[picked].reset_index(drop=True)
        subset.regions = self.regions.iloc[picked].reset_index(drop=True)
        return subset
