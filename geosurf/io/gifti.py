"""What GIFTI files of maps, labels and meshes share: how they are opened, and what their headers state."""

from pathlib import Path
from typing import Any

import nibabel as nib
from nibabel.openers import ImageOpener

from geosurf.io.files import is_packed
from geosurf.io.limits import MAX_UNPACKED_BYTES, check_unpacked

_SIDES = {"lh": "Left", "rh": "Right"}


def load_gifti(path: Path) -> Any:
    """A GIFTI image, compressed or not."""
    with ImageOpener(path) as file:
        content = file.read(MAX_UNPACKED_BYTES + 1) if is_packed(path) else None
    check_unpacked(path, path.stat().st_size if content is None else len(content))
    return nib.GiftiImage.from_filename(path, mmap=False) if content is None else nib.GiftiImage.from_bytes(content)


def stated_place(image: Any) -> tuple[str | None, str | None]:
    """The hemisphere and the structure, such as cortex, that a GIFTI image says it belongs to."""
    for part in (image, *image.darrays[:1]):
        stated = part.meta.get("AnatomicalStructurePrimary", "").lower()
        for side, word in _SIDES.items():
            if stated.endswith(word.lower()):
                return side, stated.removesuffix(word.lower()).strip("_") or None
    return None, None


def gifti_place(hemisphere: str | None, structure: str = "cortex") -> Any:
    """The metadata by which a viewer knows on which surface to show a GIFTI file."""
    name = structure.capitalize() if structure in ("hippocampus", "cerebellum", "thalamus") else "Cortex"
    return nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": name + _SIDES[hemisphere]} if hemisphere else {})


def label_names(image: Any) -> dict[int, str]:
    """The name of each key in a GIFTI image's table of labels."""
    names = {label.key: getattr(label, "label", None) or "" for label in image.labeltable.labels}
    # Workbench gives every metric file a table with the one label "???".
    return {} if names == {0: "???"} else names
