"""Small tables as plain arrays. Building a DataFrame takes longer than all that goes into one person's."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Result = TypeVar("Result")
Columns = dict[Any, NDArray[Any]]
"""A table's columns by name. The one named None, if any, is an index of regions."""


def columns_of(table: pd.DataFrame | Columns) -> Columns:
    if not isinstance(table, pd.DataFrame):
        return table
    index = {None: table.index.to_numpy()} if table.index.name == "region" else {}
    return index | {name: column.to_numpy() for name, column in table.items()}


def frame_of(columns: Columns) -> pd.DataFrame:
    index = pd.Index(columns[None], name="region") if None in columns else None
    return pd.DataFrame({name: column for name, column in columns.items() if name is not None}, index)


def stacked(ids: Sequence[str], tables: Sequence[Columns]) -> pd.DataFrame:
    """The rows of all ``tables``, each after its id. A column that some lack is empty there."""
    lengths = [len(next(iter(table.values()), ())) for table in tables]
    filled = [(table, length) for table, length in zip(tables, lengths, strict=True) if length]
    joined = {
        name: np.concatenate([table[name] if name in table else np.full(length, np.nan) for table, length in filled])
        for name in dict.fromkeys(name for table, _ in filled for name in table)
    }
    keys = {"id": np.repeat(np.array(ids, object), lengths)} | ({"region": joined.pop(None)} if None in joined else {})
    return pd.DataFrame(joined, pd.MultiIndex.from_arrays(list(keys.values()), names=list(keys)))


def with_lazy_frames(cls: type[Result]) -> type[Result]:
    """Let a dataclass's DataFrames be given as :data:`Columns`. Each is built when it is first read."""
    for name, kind in cls.__annotations__.items():
        if kind is pd.DataFrame:
            setattr(cls, name, _LazyFrame(name))
    return cls


class _LazyFrame:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> pd.DataFrame:
        if instance is None:
            return self
        held = vars(instance)
        if isinstance(held[self.name], Mapping):
            held[self.name] = frame_of(held[self.name])
        return held[self.name]

    def __set__(self, instance: object, table: pd.DataFrame | Columns) -> None:
        vars(instance)[self.name] = table
