"""CIFTI files, which hold both hemispheres in one matrix and leave the medial wall out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError

_SIDES = {"lh": "LEFT", "rh": "RIGHT"}
XML_EXTENSION = 32
"""The code of the NIfTI extension that holds a CIFTI header."""
_PREFIX = "CIFTI_STRUCTURE_"


@dataclass(frozen=True)
class Layout:
    """Where the surfaces of one ``structure``, such as cortex, lie among a file's ``n_columns``.

    By hemisphere: its number of vertices, its columns, and the vertex that each of those belongs to. The file's maps
    have ``names``, unless they are a time series, and a parcellation has ``label_names`` by key.
    """

    structure: str
    n_columns: int
    sizes: dict[str, int]
    columns: dict[str, slice]
    vertices: dict[str, NDArray[np.int64]]
    names: tuple[str, ...]
    label_names: dict[int, str]

    @classmethod
    def of(cls, xml: bytes, path: Path) -> "Layout":
        """The cortex or, in a file without one, the first structure that lies on a left or right surface.

        nibabel makes a Python object of every index in the header, which takes many times as long as all the rest.
        """
        axes = {
            dimension: axis
            for axis in ElementTree.fromstring(xml.rstrip(b"\0")).iter("MatrixIndicesMap")
            for dimension in axis.attrib["AppliesToMatrixDimension"].split(",")
        }
        if axes["1"].get("IndicesMapToDataType") == "CIFTI_INDEX_TYPE_PARCELS":
            raise InputError(f"{path} has a value per parcel, not per vertex. Use a .dscalar.nii file.")
        found: dict[str, dict[str, ElementTree.Element]] = {}
        for model in axes["1"].iter("BrainModel"):
            structure, _, side = model.attrib["BrainStructure"].removeprefix(_PREFIX).rpartition("_")
            if model.get("ModelType") == "CIFTI_MODEL_TYPE_SURFACE" and side in _SIDES.values():
                found.setdefault(structure.lower(), {})[f"{side[0].lower()}h"] = model
        if not found:
            raise InputError(f"{path} has no values on a left or right surface. Use a .dscalar.nii file that has.")
        structure = "cortex" if "cortex" in found else next(iter(found))
        models = dict(sorted(found[structure].items()))
        starts = {side: int(model.attrib["IndexOffset"]) for side, model in models.items()}
        return cls(
            structure,
            sum(int(model.attrib["IndexCount"]) for model in axes["1"].iter("BrainModel")),
            {side: int(model.attrib["SurfaceNumberOfVertices"]) for side, model in models.items()},
            {side: slice(start, start + int(models[side].attrib["IndexCount"])) for side, start in starts.items()},
            {side: _indices(model.findtext("VertexIndices", "")) for side, model in models.items()},
            tuple(each.findtext("MapName", "").strip() for each in axes["0"].iter("NamedMap")),
            {int(label.attrib["Key"]): (label.text or "").strip() for label in axes["0"].iter("Label")},
        )

    def on_vertices(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """[maps, V] left before right, with NaN at the vertices that ``stored`` [maps, columns] leaves out."""
        sides = {side: np.full((len(stored), size), np.nan, np.float32) for side, size in self.sizes.items()}
        for side, values in sides.items():
            values[:, self.vertices[side]] = stored[:, self.columns[side]]
        return np.hstack(list(sides.values()))


@lru_cache(maxsize=4)
def _indices(text: str) -> NDArray[np.int64]:
    """Cached, since the files of one study list the same vertices."""
    return np.array(text.split(), np.uint32).astype(np.int64)


def write_cifti(
    path: Path, values: NDArray[Any], rows: Any, masks: Mapping[str, NDArray[np.bool_]], structure: str
) -> None:
    """Write ``values`` [V, N] at the vertices that are True in each hemisphere's mask.

    ``rows`` is nibabel's ``ScalarAxis`` or ``LabelAxis`` for the N maps.
    """
    known = f"{_PREFIX}{structure.upper()}_LEFT" in nib.cifti2.CIFTI_BRAIN_STRUCTURES.value_set("ciftiname")
    first, *others = (
        nib.cifti2.BrainModelAxis.from_mask(mask, f"{_PREFIX}{structure.upper() if known else 'CORTEX'}_{_SIDES[side]}")
        for side, mask in masks.items()
    )
    kept = np.asarray(values, np.float32)[np.concatenate(list(masks.values()))]
    image = nib.Cifti2Image(kept.T, header=(rows, sum(others, first)))
    image.nifti_header.set_intent("ConnDenseLabel" if isinstance(rows, nib.cifti2.LabelAxis) else "ConnDenseScalar")
    image.to_filename(path)
