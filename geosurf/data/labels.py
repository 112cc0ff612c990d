"""A label at each vertex of each scan: what a segmenter learns, and never an input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.names import MOST_LABELS
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.resampling import Resampler


@dataclass(frozen=True, eq=False)
class LabelMap:
    """``values`` [scans, V] are positions in ``names``. They are −1 where a vertex is unlabelled or carries no data."""

    values: NDArray[np.int16]
    names: tuple[Any, ...]

    @classmethod
    def of(cls, labels: ArrayLike, surface: Mesh, scans: int, names: Sequence[Any] | None = None) -> "LabelMap":
        """From whole numbers [scans, V], with −1 or NaN for none. Without ``names`` each number is its own name."""
        given = np.asarray(labels)
        if given.shape != (scans, surface.n_vertices) or given.dtype.kind not in "biuf":
            raise InputError(
                f"Labels are whole numbers of shape [{scans:,} scans, {surface.n_vertices:,} vertices]; got "
                f"{given.dtype} {list(given.shape)}. For a value of each scan, use a classifier or a regressor."
            )
        numbers = np.unique([number for row in given for number in np.unique(row[surface.mask])[: MOST_LABELS + 2]])
        numbers = numbers[(numbers != -1) & ~np.isnan(numbers)].astype(np.float64)
        most = np.inf if names is None else len(names)
        if (
            (numbers != numbers.round()).any()
            or ((numbers < 0) | (numbers >= most)).any()
            or len(numbers) > MOST_LABELS
        ):
            raise InputError(
                f"Labels are at most {MOST_LABELS:,} whole numbers from 0"
                f"{'' if names is None else f' to {most - 1}, one for each name'}, with −1 for none; got "
                f"{len(numbers):,} values from {numbers[0]:g} to {numbers[-1]:g}."
            )
        numbers = numbers.astype(np.int64) if names is None else np.arange(len(names))
        values = np.empty(given.shape, np.int16)
        for row, own in enumerate(given):
            values[row] = np.where((own >= 0) & surface.mask, np.searchsorted(numbers, own), -1)
        return cls(values, tuple(numbers.tolist() if names is None else names))

    @classmethod
    def unlabelled(cls, scans: int, n_vertices: int) -> "LabelMap":
        return cls(np.full((scans, n_vertices), -1, np.int16), ())

    def __getitem__(self, rows: Any) -> "LabelMap":
        return LabelMap(self.values[rows].reshape(-1, self.values.shape[1]), self.names)

    def numbered_as(self, names: Sequence[Any]) -> NDArray[np.int16]:
        """[scans, V] positions in ``names``, and −1 for a label that is not among them."""
        if tuple(names) == self.names:
            return self.values
        numbers = {name: number for number, name in enumerate(names)}
        return np.array([*(numbers.get(name, -1) for name in self.names), -1], np.int16)[self.values]

    def at_order(self, source: Cortex, order: int) -> "LabelMap":
        """These labels of ``source`` on ``Cortex(order)``: each vertex takes the label of most of its area."""
        resampler = Resampler(source, cortex(order), "majority")
        return LabelMap(resampler(self.values[..., None])[..., 0].astype(np.int16), self.names)

    @classmethod
    def concat(cls, maps: Sequence["LabelMap"]) -> "LabelMap":
        """The scans of all ``maps``, whose labels are matched by name."""
        names = tuple(dict.fromkeys(name for each in maps for name in each.names))
        return cls(np.concatenate([each.numbered_as(names) for each in maps]), names)
