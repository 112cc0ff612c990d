"""Which row of a further table belongs to which scan, however the table spells the scans."""

from collections.abc import Mapping
from itertools import product
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.fields import plain_columns, text
from geosurf.errors import InputError
from geosurf.io.columns import find_column, is_identifier, require_column
from geosurf.io.ids import match_key


def id_column(other: pd.DataFrame, roles: Mapping[str, str]) -> str | None:
    """The column of ids in a further table: the one that the scans have, or else one with a usual name."""
    plain = plain_columns(other)
    return find_column(plain, roles["id"]) or find_column(plain, "id")


def matching_rows(
    frame: pd.DataFrame, roles: Mapping[str, str], other: pd.DataFrame, where: str, notes: list[str]
) -> NDArray[np.int64]:
    """The row of ``other`` for each row of ``frame``, or −1."""
    plain = plain_columns(other)
    id = id_column(other, roles) or require_column(plain, "id", where)
    visit = "visit" in roles and (find_column(plain, roles["visit"]) or find_column(plain, "visit"))
    their_labels = _labels(other, [id, visit] if visit else [id])
    # aparcstats2table has no visit column, and names each scan by its folder: id_visit, or an id like OASIS's MRI ID.
    spellings = [[roles["id"], roles["visit"]]] if "visit" in roles else []
    if not visit:
        scan_ids = [name for name in plain_columns(frame) if is_identifier(str(name)) and _names_scans(frame[name])]
        spellings = [[roles["id"]], *spellings, *([name] for name in scan_ids)]
    # It copies the subject as it was typed, which may be a path.
    tails = their_labels.map(lambda label: label.rstrip("/").rpartition("/")[2])
    pairs = product([_labels(frame, names) for names in spellings], [_keys(their_labels), _keys(tails)])
    labels, theirs = max(pairs, key=lambda pair: _keys(pair[0]).isin(pair[1]).sum())
    ours = _keys(labels)
    for keys, shown, source in ((theirs, their_labels, where), (ours, labels, "The table of scans")):
        if keys.has_duplicates:
            raise InputError(
                f"{source} has {shown[keys.duplicated()].iloc[0]} twice, so the rows of {where} can't be matched. "
                "Give both tables a visit column, or remove the repeat."
            )
    rows: NDArray[np.int64] = theirs.get_indexer(ours)
    if (rows < 0).all():
        raise InputError(f"{where} has none of the people: its first is {their_labels[0]!r}, and ours {labels[0]!r}.")
    if (rows < 0).any():
        notes.append(f"{PurePath(where).name} has no row for {(rows < 0).sum():,} of the scans.")
    return rows


def _names_scans(column: pd.Series) -> bool:
    """Plain numbers in another id column would match someone by coincidence."""
    return bool(column.is_unique and column.notna().all() and not text(column).str.isdigit().any())


def _labels(table: pd.DataFrame, names: list[str]) -> pd.Series:
    return pd.Series(map("_".join, zip(*(text(table[name]).fillna("") for name in names), strict=True)), dtype=object)


def _keys(labels: pd.Series) -> pd.Index:
    return pd.Index(labels.map(match_key))
