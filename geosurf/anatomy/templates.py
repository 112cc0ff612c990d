"""fsaverage5 at any order: its surfaces and mean maps from nilearn's wheel, and its atlas from ours."""

from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import icosphere, vertex_count

_FILE_STEMS = {
    "white": "white",
    "pial": "pial",
    "inflated": "infl",
    "thickness": "thick",
    "curv": "curv",
    "sulc": "sulc",
}


@cache
def template(name: str, order: int) -> NDArray[np.float32]:
    """Left then right: [V, 3] millimetres for white, pial and inflated; [V] for thickness, curv and sulc."""
    if name not in _FILE_STEMS:
        raise InputError(f"There is no template {name!r}. Choose from {', '.join(_FILE_STEMS)}.")
    sides = [icosphere(5).upsample(_read(name, side), order)[: vertex_count(order)] for side in ("left", "right")]
    values = np.concatenate(sides).astype(np.float32)
    values.flags.writeable = False
    return values


@cache
def desikan_killiany(order: int) -> Atlas:
    """The 68 Desikan-Killiany regions on both hemispheres, carried from fsaverage5 to any order."""
    with files("geosurf.anatomy").joinpath("files/desikan_killiany.npz").open("rb") as file, np.load(file) as stored:
        return Atlas(stored["labels"].astype(np.int64).ravel(), tuple(stored["names"].tolist())).at_order(order)


def _read(name: str, side: str) -> NDArray[Any]:
    from nibabel.gifti import GiftiImage

    # Importing nilearn takes seconds, and only its files are needed.
    spec = find_spec("nilearn")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "datasets" / "data" / "fsaverage5"
    return GiftiImage.from_filename(folder / f"{_FILE_STEMS[name]}_{side}.gii.gz").darrays[0].data
