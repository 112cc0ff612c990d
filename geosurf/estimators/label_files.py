"""A segmenter's predictions as the files that viewers open, and that ``geosurf prepare --label`` reads again."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import FSAVERAGE_NAMES, HEMISPHERES, Cortex
from geosurf.anatomy.names import BACKGROUND
from geosurf.errors import InputError
from geosurf.explanation.files import FileNames
from geosurf.io.cifti import write_cifti
from geosurf.io.results import formats_for, write_maps
from geosurf.io.vertex_labels import label_table, write_labels
from geosurf.tasks.segmentation import Segmentation

ENDINGS = {"gii": ".label.gii", "annot": ".annot", "label": ".label", "mgh": ".mgh", "cifti": ".dlabel.nii"}


class LabelFiles:
    """Writes ``labels/`` and ``confidence/`` into ``folder``, a scan at a time."""

    def __init__(self, folder: Path, task: Segmentation, formats: Sequence[str] | None) -> None:
        self.folder, self.surface, self.stems = folder, task.mesh, FileNames()
        usual = formats_for(self.surface)
        self.formats = formats or [kind for kind in ("gii", "cifti") if kind in usual] + ["annot"] * ("mgh" in usual)
        if unknown := sorted(set(self.formats) - set(ENDINGS)):
            raise InputError(f"Labels can't be written as {unknown[0]}. Choose from {', '.join(ENDINGS)}.")
        if "label" in self.formats and len(task.names) > 2:
            raise InputError(f"A .label file holds one region, and the model has {len(task.names)}. Use annot or gii.")
        self.map_formats = formats_for(
            self.surface, sorted({"mgh" if kind in ("annot", "label") else kind for kind in self.formats})
        )
        self.names = task.file_labels
        # A mask has no table of names, so it holds an array's own numbers; 0 in it is no region.
        own = all(isinstance(name, int) for name in task.names)
        self.numbers = np.r_[task.names if own else np.arange(len(self.names)) + (self.names[0] != BACKGROUND), -1]
        self.places = self.surface.geometry("white").vertices
        (folder / "labels").mkdir()

    def write(self, key: Iterable[Any], predicted: NDArray[Any]) -> str:
        """Write the scan with this id and visit from its labels and confidence [V, 2]. Returns its files' stem."""
        stem, surface, labels = self.stems.new(*key), self.surface, predicted[:, 0].astype(np.int64)
        write_maps(
            predicted[:, 1], surface, self.folder / "confidence" / stem, names=["confidence"], formats=self.map_formats
        )
        for kind in self.formats:
            if kind == "cifti":
                keys, table = label_table(labels, self.names)
                masks = {side: surface.mask[run] for side, run in surface.pieces.items()}
                axis = nib.cifti2.LabelAxis(["labels"], table)
                write_cifti(
                    self.folder / "labels" / f"{stem}{ENDINGS[kind]}", keys[:, None], axis, masks, surface.structure
                )
                continue
            for piece, run in surface.pieces.items():
                if kind != "label" or (labels[run] > 0).any():
                    write_labels(
                        self.numbers[labels[run]] if kind == "mgh" else labels[run],
                        self.folder / "labels" / f"{stem}{piece and '_'}{quote(piece, safe='')}{ENDINGS[kind]}",
                        names=() if kind == "mgh" else self.names,
                        hemisphere=piece if piece in HEMISPHERES else None,
                        coordinates=self.places[run],
                        subject=FSAVERAGE_NAMES.get(surface.order, "") if isinstance(surface, Cortex) else "",
                        structure=surface.structure,
                    )
        return stem
