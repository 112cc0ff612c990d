"""CIFTI files, which hold both hemispheres in one matrix and leave the medial wall out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError

_SIDES = {"lh": "LEFT", "rh": "RIGHT"}
_PREFIX = "CIFTI_STRUCTURE_"


@dataclass(frozen=True)
class Layout:
    """Where the surfaces of one ``structure``, such as cortex, lie among a file's columns.

    By hemisphere: its number of vertices, its columns, and the vertex that each of those belongs to.
    """

    structure: str
    sizes: dict[str, int]
    columns: dict[str, NDArray[np.int64]]
    vertices: dict[str, NDArray[np.int64]]

    @classmethod
    def of(cls, image: Any, path: Path) -> "Layout":
        """The cortex or, in a file without one, the first structure that lies on a left or right surface."""
        columns = image.header.matrix.get_index_map(1)
        if columns.indices_map_to_data_type == "CIFTI_INDEX_TYPE_PARCELS":
            raise InputError(f"{path} has a value per parcel, not per vertex. Use a .dscalar.nii file.")
        found: dict[str, dict[str, Any]] = {}
        for model in columns.brain_models:
            structure, _, side = model.brain_structure.removeprefix(_PREFIX).rpartition("_")
            if model.model_type == "CIFTI_MODEL_TYPE_SURFACE" and side in _SIDES.values():
                found.setdefault(structure.lower(), {})[f"{side[0].lower()}h"] = model
        if not found:
            raise InputError(f"{path} has no values on a left or right surface. Use a .dscalar.nii file that has.")
        if image.shape[1:] != (sum(model.index_count for model in columns.brain_models),):
            raise InputError(f"{path} is damaged: its header claims {image.shape} values, but describes other ones.")
        structure = "cortex" if "cortex" in found else next(iter(found))
        models = dict(sorted(found[structure].items()))
        return cls(
            structure,
            {side: model.surface_number_of_vertices for side, model in models.items()},
            {side: model.index_offset + np.arange(model.index_count) for side, model in models.items()},
            {side: np.fromiter(model.vertex_indices, np.int64) for side, model in models.items()},
        )

    def on_vertices(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """[maps, V] left before right, with NaN at the vertices that ``stored`` [maps, columns] leaves out."""
        sides = {side: np.full((len(stored), size), np.nan, np.float32) for side, size in self.sizes.items()}
        for side, values in sides.items():
            values[:, self.vertices[side]] = stored[:, self.columns[side]]
        return np.hstack(list(sides.values()))


def named_maps(image: Any) -> list[Any]:
    """The header's entry for each map, with its ``map_name`` and ``label_table``. A time series has none."""
    return list(image.header.matrix.get_index_map(0).named_maps)


def holds_labels(image: Any) -> bool:
    return bool(image.header.matrix.get_index_map(0).indices_map_to_data_type == "CIFTI_INDEX_TYPE_LABELS")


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
