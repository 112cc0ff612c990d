"""Regional features: how the hierarchy's parents follow from their leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.hierarchy import CHILDREN, leaves, readable
from geosurf.errors import InputError
from geosurf.tables.regions import MORPHOLOGY, UNRELIABLE, kind_of, region_of

Array = NDArray[np.float64]

_SUMMED = ("volume", "area")
_MIN_OBSERVED = 0.8
_OTHER_UNITS = 50  # below the 100 of a percentage, and far beyond any disease


def spoken(feature: str) -> str:
    """``volume:lh_hippocampus`` → ``left hippocampus volume``."""
    return f"{readable(region_of(feature))} {kind_of(feature)}"


def in_other_units(names: Sequence[str], values: Array, typical: Array, spread: Array) -> tuple[int, str] | None:
    """The row and the cause, if a size that varies little between people is dozens of times off in someone."""
    is_steady = np.array([kind_of(name) in MORPHOLOGY for name in names], dtype=bool) & (spread < typical / 4)
    wrong = is_steady & ((values > typical * _OTHER_UNITS) | (values < typical / _OTHER_UNITS))
    if not wrong.any():
        return None
    row, column = np.argwhere(wrong)[0]
    return int(row), (
        f"{names[column]} is {values[row, column]:,.7g}, where about {typical[column]:,.5g} is usual. Give it in the "
        "same units or, if its segmentation failed, leave it empty."
    )


@dataclass(frozen=True, eq=False)
class Features:
    """The map from a table's ``inputs`` to the features ``names``: those given, and then the parents.

    A parent is the sum of its leaves' volumes, and for other kinds their mean weighted by size. For relevance density
    that is the summed relevance over the summed size.
    """

    inputs: list[str]
    names: list[str]
    given: NDArray[np.int64]
    """The inputs that are features themselves."""
    members: NDArray[np.bool_]
    """[inputs, parents]"""
    size_input: NDArray[np.int64]
    """[inputs] the input that holds a leaf's size in each person, or −1."""
    usual_size: Array
    """[inputs] the size where there is none."""

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: Sequence[str] | None) -> "Features":
        """Use the ``kinds`` of ``table``; by default all but area, which only weights thickness."""
        inputs = list(table.columns)
        present = list(dict.fromkeys(map(kind_of, inputs)))
        kinds = [kind for kind in present if kind != "area"] or present if kinds is None else kinds
        if absent := [kind for kind in kinds if kind not in present]:
            raise InputError(f"The data has no {absent[0]!r} features. Its kinds are: {', '.join(present)}.")
        # A leaf that many people lack would take its parents from them too.
        means = table.mean()[table.notna().mean() >= _MIN_OBSERVED]
        members: dict[str, list[str]] = {}
        size_input, usual_size = np.full(len(inputs), -1), np.ones(len(inputs))
        for kind in kinds:
            regions = {region_of(name) for name in means.index if kind_of(name) == kind} & set(leaves())
            for parent in CHILDREN:
                if f"{kind}:{parent}" not in table and _is_covered(parent, regions):
                    members[f"{kind}:{parent}"] = [f"{kind}:{leaf}" for leaf in leaves(parent) if leaf in regions]
            size = _size_kind(kind, regions, means)
            for region in regions if kind not in _SUMMED else ():
                leaf = inputs.index(f"{kind}:{region}")
                if size:
                    size_input[leaf], usual_size[leaf] = inputs.index(f"{size}:{region}"), means[f"{size}:{region}"]
                elif regions <= _template_areas().keys():
                    usual_size[leaf] = _template_areas()[region]
        given = np.flatnonzero([kind_of(name) in kinds and not UNRELIABLE.fullmatch(name) for name in inputs])
        inside = np.array([np.isin(inputs, names) for names in members.values()], dtype=bool).reshape(-1, len(inputs))
        return cls(inputs, [*(inputs[index] for index in given), *members], given, inside.T, size_input, usual_size)

    def values(self, table: pd.DataFrame) -> Array:
        """[rows, names]. A parent is missing where one of its leaves is."""
        inputs = table.reindex(columns=self.inputs).to_numpy(dtype=float)
        own = inputs[:, self.size_input]
        sizes = np.where((self.size_input < 0) | np.isnan(own), self.usual_size, own)
        members = self.members.astype(float)
        totals = np.nan_to_num(inputs * sizes) @ members
        summed = np.array([kind_of(name) in _SUMMED for name in self.names[len(self.given) :]], dtype=bool)
        parents = np.where(summed, totals, totals / (sizes @ members))
        parents[np.isnan(inputs) @ members > 0] = np.nan
        return np.hstack([inputs[:, self.given], parents])


def _is_covered(region: str, present: set[str]) -> bool:
    """Whether most of a concept was measured: a hippocampus and an amygdala are not a temporal lobe."""
    if region not in CHILDREN:
        return region in present
    return 2 * sum(_is_covered(child, present) for child in CHILDREN[region]) > len(CHILDREN[region])


def _size_kind(kind: str, regions: set[str], observed: pd.Series) -> str | None:
    """The kind that weights the leaves of ``kind``, if the table has it for all of them."""
    if kind == "relevance" and regions <= _template_areas().keys():
        return None  # a surface model's density is per square millimetre of the template
    size = "area" if kind == "thickness" else "volume"
    return size if all(f"{size}:{region}" in observed for region in regions) else None


@lru_cache(maxsize=1)
def _template_areas() -> dict[str, float]:
    from geosurf.anatomy.cortex import cortex
    from geosurf.anatomy.regions import region_members

    names, members = region_members(cortex(5))
    return dict(zip(names, members @ cortex(5).vertex_areas, strict=True))
