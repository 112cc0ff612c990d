"""Cohorts, arrays and tables as the values and covariates of norms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.orders import order_of
from geosurf.anatomy.surfaces import same_triangles
from geosurf.data.cohort import Cohort
from geosurf.data.provenance import check_compatible
from geosurf.errors import InputError, some
from geosurf.io import find_column
from geosurf.mesh.mesh import Mesh
from geosurf.stats.covariates import People, usual_covariates
from geosurf.stats.sample import Sample


@dataclass(frozen=True, eq=False)
class Measured:
    """Some people's values, and the cohort or table that holds their ``covariates``."""

    sample: Sample
    people: People
    covariates: list[str]


@dataclass(frozen=True, eq=False)
class Layout:
    """What one person's values look like, so that later ones can be matched with them."""

    shape: tuple[int, ...]
    columns: list[str] | None = None
    """Of a table."""
    features: list[str] | None = None
    """Of a cohort, as is ``provenance``."""
    provenance: dict[str, Any] | None = None
    surface: Mesh | None = None

    @classmethod
    def of(cls, values: Any, surface: Mesh | None) -> "Layout":
        if isinstance(values, Cohort):
            return cls(values.shape[1:], None, list(values.features), values.provenance, values.surface)
        if isinstance(values, pd.DataFrame | pd.Series):
            columns = list(map(str, pd.DataFrame(values).columns))
            if len(set(columns)) < len(columns):
                raise InputError("Two columns of the values have the same name. Rename one.")
            return cls((len(columns),), columns)
        shape = as_numbers(values).shape[1:]
        return cls(shape, surface=surface_of(shape[0] if shape else 1, surface))

    @property
    def names(self) -> list[str]:
        return self.columns or list(map(str, range(int(np.prod(self.shape)))))

    def measure(self, values: Any, covariates: Any, groups: ArrayLike | None = None) -> Measured:
        """``values`` in this layout's order, with their covariates. Raises if they are of another kind."""
        if groups is not None and np.shape(groups) != (len(values),):
            raise InputError(f"groups must name a person for each of the {len(values):,} rows.")
        if isinstance(values, Cohort) and not isinstance(covariates, pd.DataFrame | pd.Series | np.ndarray | dict):
            names = covariates.replace(",", " ").split() if isinstance(covariates, str) else covariates
            return Measured(
                self._maps(values, groups), values, list(usual_covariates(values) if names is None else names)
            )
        table = aligned_table(values, covariates)
        person = find_column(table, "id")
        if person is not None and groups is None and not isinstance(values, Cohort):
            groups = table[person]
        sample = self._maps(values, groups) if isinstance(values, Cohort) else self._numbers(values, groups)
        return Measured(sample, table, [name for name in table if name != person])

    def like(self, values: Any, scores: NDArray[Any]) -> Any:
        """``scores`` [rows, V, C] as the kind of thing that ``values`` is."""
        if isinstance(values, Cohort):
            return scores[..., np.argsort(self._channels(values))]
        if isinstance(values, pd.Series):
            return pd.Series(scores[:, 0, 0], values.index, name=values.name)
        if isinstance(values, pd.DataFrame):
            own = {str(name): name for name in values}
            columns = [own[name] for name in self.columns] if self.columns else values.columns
            return pd.DataFrame(scores[..., 0], values.index, columns)
        return scores.reshape(np.shape(values))

    def _maps(self, cohort: Cohort, groups: ArrayLike | None) -> Sample:
        surface = self.surface
        if isinstance(surface, Cortex) and isinstance(cohort.surface, Cortex) and cohort.surface.order > surface.order:
            cohort = cohort.at_order(surface.order)
        if surface and self.provenance and self.features:
            cohort = cohort.aligned_to(surface, self.provenance, self.features)
        if surface is None or not same_triangles(surface, cohort.surface):
            raise InputError(
                f"The norms are of {surface or f'{len(self.names):,} features'}, but the cohort is on "
                f"{cohort.surface}. Prepare it as their controls were."
            )
        if self.provenance:
            check_compatible(self.provenance, cohort.provenance)
        channels, whole = self._channels(cohort), Sample.of(cohort, groups)
        return Sample(
            lambda rows: whole.read(rows)[..., channels], (whole.shape[0], len(channels)), whole.persons, surface
        )

    def _channels(self, cohort: Cohort) -> list[int]:
        wanted = self.features or list(cohort.features)
        if set(wanted) != set(cohort.features) or len(wanted) != int(np.prod(self.shape[1:])):
            raise InputError(
                f"The norms are of {some(self.features or [f'{int(np.prod(self.shape[1:]))} channels'], 9)}, but the "
                f"cohort has {some(cohort.features, 9)}. Prepare it with the same features."
            )
        return [cohort.features.index(name) for name in wanted]

    def _numbers(self, values: Any, groups: ArrayLike | None) -> Sample:
        if self.columns and isinstance(values, pd.DataFrame | pd.Series):
            table = pd.DataFrame(values).rename(columns=str)
            if absent := [name for name in self.columns if name not in table]:
                raise InputError(f"The features lack {some(map(repr, absent))}, which the norms were fitted to.")
            values = table[self.columns]
        array = as_numbers(values)
        shape = (*self.shape, 1, 1)[:2]
        if (*array.shape[1:], 1, 1)[:2] != shape:
            raise InputError(
                f"There are {' × '.join(map(str, array.shape[1:] or [1]))} features, but the norms are of "
                f"{' × '.join(map(str, self.shape or [1]))}."
            )
        return Sample.of(array.reshape(len(array), *shape), groups, self.surface)


def as_numbers(values: Any) -> NDArray[Any]:
    """A table or an array [rows, …] as floats, with NaN for whatever is missing or infinite."""
    if isinstance(values, pd.DataFrame | pd.Series):
        table = pd.DataFrame(values)
        if text := [name for name, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
            raise InputError(f"Features must be numbers, and {some(map(repr, text))} holds something else.")
        values = table.to_numpy(dtype=float, na_value=np.nan)
    try:
        array = np.asarray(values)
        array = array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The values must be a cohort, or a table or an array of numbers ({error}).") from None
    if array.ndim not in (1, 2, 3) or 0 in array.shape[1:]:
        raise InputError(f"Values have shape [people, features] or [people, vertices, channels]; got {array.shape}.")
    return np.where(infinite, np.nan, array) if (infinite := np.isinf(array)).any() else array


def surface_of(count: int, surface: Mesh | None) -> Mesh | None:
    """The mesh of an array with ``count`` columns: ``surface``, or the cortex that has so many vertices, or None."""
    if surface is not None and surface.n_vertices != count:
        raise InputError(f"The array has {count:,} vertices, but {surface} has {surface.n_vertices:,}.")
    order = order_of(count / 2)
    return surface or (cortex(order) if order is not None and order >= 5 else None)


def aligned_table(values: Any, covariates: Any) -> pd.DataFrame:
    """``covariates`` as a table whose rows are those of ``values``."""
    if covariates is None:
        return pd.DataFrame(index=range(len(values)))
    if isinstance(covariates, str) or (isinstance(covariates, list) and any(isinstance(c, str) for c in covariates)):
        raise InputError("Only a cohort has columns to name. With an array or a table, pass the covariates as a table.")
    table = pd.DataFrame(covariates).infer_objects().rename(columns=str)
    if len(table) != len(values):
        raise InputError(f"There are features for {len(values):,} people, but covariates for {len(table):,}.")
    labelled = all(isinstance(each, pd.DataFrame | pd.Series) for each in (values, covariates))
    if labelled and not values.index.equals(table.index) and set(values.index) == set(table.index):
        raise InputError("The features and the covariates have their rows in different orders. Sort them alike.")
    return table
