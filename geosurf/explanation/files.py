"""Explanations as the files that viewers and the analysis read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.explanation.relevance import RelevanceMaps
from geosurf.io import write_maps, write_table
from geosurf.mesh.atlas import Atlas
from geosurf.storage import write_manifest

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Written:
    folder: Path
    last: RelevanceMaps
    """The last batch, which tells the method, the target and the surface."""
    means: dict[str, NDArray[np.float64]]
    """The mean map of everyone, and of each group."""
    scans: pd.DataFrame
    """Each scan's ``output``, ``remainder``, and whether it is known to be ``held_out``."""

    @property
    def remainder_share(self) -> float:
        """How much of the differences between the scans' outputs lies in the remainder, and so in no map."""
        rest, mapped = self.scans["remainder"].std(ddof=0), (self.scans["output"] - self.scans["remainder"]).std(ddof=0)
        return float(rest / (rest + mapped)) if rest else 0.0


def write_explanation(
    parts: Iterable[RelevanceMaps],
    folder: Path,
    *,
    groups: Sequence[Any] | None = None,
    held_out: Sequence[bool] | NDArray[np.bool_] | None = None,
    atlas: Atlas | None = None,
    formats: Sequence[str] | None = None,
    each_scan: bool = True,
    relevance: pd.DataFrame | None = None,
) -> Written:
    """Write consecutive batches into ``folder``, holding one at a time.

    ``groups`` and ``held_out`` have an entry for each scan. ``relevance`` is a cross-fit's table for the analysis,
    which replaces the maps' own.
    """
    groups = None if groups is None else list(groups)
    scans, regions, own, names, means = _Rows(), _Rows(), _Rows(), FileNames(), _Means()
    for part in parts:
        first = means.counts.get(None, 0)
        keys = pd.DataFrame({"row": range(first, first + len(part))}) if part.keys is None else part.keys
        rows = pd.concat([keys, pd.DataFrame({"output": part.output, "remainder": part.remainder})], axis=1)
        regions.append(part.regions(atlas))
        own.append(part.relevance(atlas))
        for row, values in enumerate(part.maps):
            means.add(values, None if groups is None else groups[first + row])
        if each_scan:
            rows["file"] = stems = [names.new(*key) for key in keys.itertuples(index=False)]
            for row, stem in enumerate(stems):
                values, titles = _columns(part, row)
                write_maps(values, part.surface, folder / "maps" / stem, names=titles, formats=formats)
        scans.append(rows)

    table = scans.table().assign(held_out=False if held_out is None else held_out)
    labels = table.iloc[:, : keys.shape[1]].assign(**({"simulated": True} if part.simulated else {}))
    write_table(pd.concat([labels, table.iloc[:, keys.shape[1] :]], axis=1), folder / "scans.csv")
    write_table(pd.concat([labels, regions.table()], axis=1), folder / "regions.csv")
    oriented = own.table() if relevance is None else relevance
    write_table(pd.concat([labels, table["held_out"], oriented], axis=1), folder / "relevance.csv")
    names = FileNames()
    for label, values in means.maps.items():
        write_maps(values, part.surface, folder / "group" / names.new(label), names=[part.title], formats=formats)
    about = {name: getattr(part, name) for name in ("method", "target", "orientation", "features", "simulated")}
    write_manifest(folder, "explanation", FORMAT_VERSION, {**about, "cross_fitted": relevance is not None})
    return Written(folder, part, means.maps, table)


class _Rows:
    """A table that grows by batches.

    Small tables are merged as they come. Each would otherwise stay in a hole that a batch's maps have left in the heap,
    and cost megabytes.
    """

    def __init__(self) -> None:
        self.parts: list[pd.DataFrame] = []

    def append(self, rows: pd.DataFrame) -> None:
        while self.parts and len(self.parts[-1]) <= len(rows):
            rows = pd.concat([self.parts.pop(), rows], ignore_index=True)
        self.parts.append(rows)

    def table(self) -> pd.DataFrame:
        return pd.concat(self.parts, ignore_index=True)


class FileNames:
    """File names from users' text: they stay inside their folder, and differ on a file system that ignores case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, *words: Any) -> str:
        name = quote("_".join(map(str, words)), safe="")[:200]
        name = f"%2E{name[1:]}" if name.startswith(".") else name
        while name.lower() in self._taken:
            name += f"~{len(self._taken)}"
        self._taken.add(name.lower())
        return name


class _Means:
    """The mean map of everyone, and of each group."""

    def __init__(self) -> None:
        self.counts: dict[str | None, int] = {}
        self._sums: dict[str | None, NDArray[np.float64]] = {}

    def add(self, values: NDArray[Any], group: Any) -> None:
        for label in [None] if pd.isna(group) else [None, str(group)]:
            self.counts[label] = self.counts.get(label, 0) + 1
            self._sums[label] = self._sums.get(label, 0) + values.astype(np.float64)

    @property
    def maps(self) -> dict[str, NDArray[np.float64]]:
        everyone = "all scans" if "all" in self._sums else "all"
        labels = [None, *sorted(label for label in self._sums if label is not None)]
        return {everyone if label is None else label: self._sums[label] / self.counts[label] for label in labels}


def _columns(explanation: RelevanceMaps, row: int) -> tuple[NDArray[Any], list[str]]:
    """[V, N] a scan's map and, where there are several, its channels, with their names."""
    total, channels = explanation.maps[row, :, None], explanation.channels
    if channels is None or channels.shape[2] == 1:
        return total, [explanation.title]
    features = explanation.features or [f"channel {number}" for number in range(channels.shape[2])]
    return np.hstack([total, channels[row]]), [explanation.title, *features]
