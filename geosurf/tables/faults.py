"""A bad cell is found by code that sees one column, and reported by code that knows the file and the people."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd

from geosurf.errors import InputError


class CellError(InputError):
    """A fault at position ``row`` of a column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def refuse_cells(values: pd.Series, wrong: pd.Series, cause: str) -> None:
    """Raise for the first of ``values`` that is ``wrong``. ``cause`` continues "The column 'age' has 'old', "."""
    if wrong.any():
        value = values.iloc[row := int(wrong.argmax())]
        shown = f"{value:.7g}" if isinstance(value, float) else repr(value) if isinstance(value, str) else value
        raise CellError(f"The column {values.name!r} has {shown}, {cause}", row)


@contextmanager
def naming_rows(source: object, labels: Iterable[object]) -> Iterator[None]:
    """Put the table and the row's person before the message of a :class:`CellError`."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{source}, {list(labels)[error.row]}: {error}") from None
