"""The aseg and aparc .stats files of FreeSurfer 5 to 8 and FastSurfer."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from geosurf.anatomy.names import region_name
from geosurf.errors import InputError
from geosurf.io.files import reading
from geosurf.storage import PathLike

_KINDS = {"Volume_mm3": "volume", "GrayVol": "volume", "ThickAvg": "thickness", "SurfArea": "area"}
_MEASURE = re.compile(r"^# Measure [^,]*, *([^,\s]+).*, *(-?\d[\d.e+-]*) *,[^,\n]*$", re.MULTILINE)
_STANDARD_ATLAS = re.compile(r"^# AnnotationFile .*aparc(\.DKT[\w.]*)?\.annot", re.MULTILINE)
_HEAD_SIZES = ("eTIV", "ICV")
_MAX_BYTES = 2**24
_region_name = lru_cache(maxsize=4096)(region_name)


@dataclass(frozen=True)
class Stats:
    """One file's ``regions``, their values in ``columns``, and its head size in mm³ (NaN if it gives none)."""

    regions: list[str]
    columns: dict[str, list[float]]
    etiv: float


def read_stats(path: PathLike) -> pd.DataFrame:
    """Read one of FreeSurfer's or FastSurfer's .stats files.

    Parameters
    ----------
    path
        Such as ``aseg.stats`` or ``lh.aparc.stats``.

    Returns
    -------
    pandas.DataFrame
        Indexed by region, with ``volume`` (mm³), and for cortex ``thickness`` (mm) and ``area`` (mm²). FreeSurfer's
        other columns follow under their own names. A region that is absent, which FreeSurfer writes as 0, is NaN.
        ``.attrs["etiv"]`` is the head size in mm³.

    Examples
    --------
    >>> import geosurf as gs
    >>> _ = gs.simulate({"CN": 1}, order=2).write("study")
    >>> gs.io.read_stats("study/subjects/sim-0001/stats/lh.aparc.stats")["thickness"].shape
    (34,)
    """
    stats = parse_stats(Path(path), every_column=True)
    table = pd.DataFrame(stats.columns, index=pd.Index(stats.regions, name="region"))
    table.attrs["etiv"] = stats.etiv
    return table


def parse_stats(path: Path, *, every_column: bool = False) -> Stats:
    with reading(path, "FreeSurfer .stats file", _MAX_BYTES):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if not (headers := re.search(r"^# ColHeaders(.*)$", text, re.MULTILINE)) or "StructName" not in headers[1]:
            raise InputError(f"{path} is truncated or not a FreeSurfer .stats file: it has no table of structures.")
        notes, names = text[: headers.start()], headers[1].split()
        rows = [line.split() for line in text[headers.end() :].splitlines() if line.strip() and line[0] != "#"]
        promised = re.search(r"^# NRows +(\d+)", notes, re.MULTILINE)
        if len(rows) < (int(promised[1]) if promised else 1) or any(len(row) != len(names) for row in rows):
            raise InputError(f"{path} is truncated or damaged: rows of its table are missing or incomplete.")
        cells = dict(zip(names, zip(*rows, strict=True), strict=True))
        side = _hemisphere(path, notes) if "ThickAvg" in names else None
        regions = [_region_name(name, side) for name in cells.pop("StructName")]
        # A parcellation states no number of rows, but the standard ones end with the insula.
        if side and _STANDARD_ATLAS.search(notes) and f"{side}_insula" not in regions:
            raise InputError(f"{path} is truncated: it ends at {regions[-1]}, before the insula.")
        columns = {_KINDS[name]: [float(cell) or np.nan for cell in cells[name]] for name in _KINDS if name in cells}
        if every_column:
            columns |= {name: list(map(float, column)) for name, column in cells.items() if name not in _KINDS}
        measures = {name: float(value) for name, value in _MEASURE.findall(notes)}
    for name, value in measures.items():
        if (region := white_matter(name)) and region not in regions and side is None:
            regions.append(region)
            for kind, column in columns.items():
                column.append(value if kind == "volume" and value else np.nan)
    return Stats(regions, columns, next((measures[name] for name in _HEAD_SIZES if measures.get(name)), np.nan))


def white_matter(measure: str) -> str | None:
    """The region, if this names a side's cerebral white matter, which FreeSurfer reports apart from the structures."""
    named = re.fullmatch("([lr]h)(cerebral|cortical)whitemattervol", measure.lower())
    return f"{named[1]}_cerebral_white_matter" if named else None


def _hemisphere(path: Path, notes: str) -> str:
    found = re.search(r"^# hemi +([lr]h)", notes, re.MULTILINE), re.search(r"(?:^|[._-])([lr]h)[._]", path.name.lower())
    sides = {match[1] for match in found if match}
    if len(sides) != 1:
        cause = "its name says one side and its header the other" if sides else "neither its name nor its header says"
        raise InputError(f"{path}: which hemisphere is this? Left and right may be swapped, as {cause}.")
    return sides.pop()
