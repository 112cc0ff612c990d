"""What a model keeps of the kinds of patient that its head found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_ARRAYS = ("numbers", "people", "stability", "maps")


@dataclass(frozen=True, eq=False)
class SubtypeMeans:
    """S subtypes, ordered by class and then from the largest."""

    classes: tuple[Any, ...]
    """The model's classes, the control first."""
    numbers: NDArray[np.int64]
    """[S] each one's position in ``classes``."""
    people: NDArray[np.int64]
    """[S] how many training people are most like it."""
    stability: NDArray[np.float32]
    maps: NDArray[np.float32]
    """[S, V, C] their mean minus the controls'; NaN if either is of fewer than five people."""

    @property
    def labels(self) -> list[Any]:
        """[S] the class that each is a kind of."""
        return [self.classes[number] for number in self.numbers]

    @property
    def ranks(self) -> NDArray[np.int64]:
        """[S] each one's number within its class, from 1."""
        return np.arange(1, len(self.numbers) + 1) - np.searchsorted(self.numbers, self.numbers)

    @property
    def names(self) -> list[str]:
        """[S] such as ``AD_2``."""
        return [f"{label}_{rank}" for label, rank in zip(self.labels, self.ranks, strict=True)]

    @property
    def titles(self) -> list[str]:
        """[S] such as ``AD, subtype 2``, or the class's own name if it has no other."""
        each = enumerate(zip(self.labels, self.ranks, strict=True))
        return [f"{label}, subtype {rank}" if row in self.split else str(label) for row, (label, rank) in each]

    @property
    def split(self) -> list[int]:
        """The subtypes of the classes that have several."""
        return np.flatnonzero(np.bincount(self.numbers)[self.numbers] > 1).tolist()

    def table(self) -> pd.DataFrame:
        columns = {"label": self.labels, "people": self.people, "stability": self.stability.astype(float)}
        return pd.DataFrame(columns, pd.Index(self.names, name="subtype"))

    def columns(self, shares: NDArray[np.float64]) -> dict[str, Any]:
        """The columns of a prediction table, for ``shares`` [scans, S]."""
        each = {f"subtype_{name}": column for name, column in zip(self.names, shares.T, strict=True)}
        return {"subtype": np.array(self.names, dtype=object)[shares.argmax(axis=1)], **each}

    def matching(self, other: "SubtypeMeans") -> NDArray[np.int64]:
        """[S] for each of these, the subtype of the same class in another model whose map is most alike."""
        ours, theirs = (np.nan_to_num(each.maps - each.maps.mean(axis=1, keepdims=True)) for each in (self, other))
        spread = ours.std(axis=(0, 1)).clip(1e-30)  # channels have units of their own
        ours, theirs = ((maps / spread).reshape(len(maps), -1) for maps in (ours, theirs))
        likeness = ours @ theirs.T / np.linalg.norm(theirs, axis=1).clip(1e-30)
        return np.asarray(np.where(self.numbers[:, None] == other.numbers, likeness, -np.inf).argmax(axis=1))

    def stored(self) -> dict[str, NDArray[Any]]:
        return {f"subtypes.{name}": getattr(self, name) for name in _ARRAYS}

    @classmethod
    def restore(cls, tensors: dict[str, Any], classes: Sequence[Any]) -> "SubtypeMeans | None":
        """The inverse of :meth:`stored`, which takes its arrays out of ``tensors``."""
        if "subtypes.maps" not in tensors:
            return None
        return cls(tuple(classes), *(tensors.pop(f"subtypes.{name}").numpy() for name in _ARRAYS))
