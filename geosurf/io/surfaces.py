"""Parcellations and labels, in FreeSurfer's formats and GIFTI."""

from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.atlas import Atlas
from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.names import region_name
from geosurf.anatomy.orders import cortex_mask, order_of
from geosurf.errors import InputError
from geosurf.io.files import reading
from geosurf.io.maps import MAX_UNPACKED_BYTES, check_size, file_format, load_gifti, stated_hemisphere
from geosurf.io.meshes import read_surface
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.resampling import resample
from geosurf.storage import PathLike

_NO_REGION = {"", "unknown", "corpuscallosum", "medial_wall", "medialwall", "background"}


def read_atlas(
    left: PathLike, right: PathLike, *, order: int | None = None, spheres: tuple[PathLike, PathLike] | None = None
) -> Atlas:
    """Two hemispheres' .annot or label GIFTI files as regions of ``Cortex(order)``, by default the files' own order.

    The files are on fsaverage5, 6 or 7, or else on ``spheres`` that are registered to fsaverage.
    """
    sides: list[NDArray[np.int64]] = []
    names: dict[str, int] = {}
    for side, path in enumerate(map(Path, (left, right))):
        labels, titles = _labels(path, HEMISPHERES[side])
        regions = {key: region_name(title, HEMISPHERES[side]) for key, title in titles.items()}
        keys, labels = np.unique(labels, return_inverse=True)
        named = [regions.get(key, "") for key in keys]
        if sum(name[3:] not in _NO_REGION and name[:2] != HEMISPHERES[side] for name in named) > len(named) / 2:
            raise InputError(f"{path} names regions of the other hemisphere. Give the left file first.")
        is_region = [name[3:] not in _NO_REGION and not name.endswith("medial_wall") for name in named]
        numbers = [
            names.setdefault(name, len(names)) if kept else -1 for name, kept in zip(named, is_region, strict=True)
        ]
        labels = np.array(numbers)[labels]
        if spheres:
            labels = resample(labels, read_surface(spheres[side]), icosphere(6 if order is None else order), "majority")
        elif order_of(len(labels)) not in (5, 6, 7):
            raise InputError(
                f"{path} labels {len(labels):,} vertices, so it is not on fsaverage5, 6 or 7. "
                "Read it with io.read_atlas(left, right, spheres=…), giving spheres registered to fsaverage."
            )
        sides.append(labels)
    if len(sides[0]) != len(sides[1]):
        raise InputError(f"{left} labels {len(sides[0]):,} vertices, but {right} labels {len(sides[1]):,}.")
    own = order_of(len(sides[0]))
    assert own is not None
    unlabelled = np.array(sides) < 0
    walls = ~cortex_mask(own)
    if unlabelled[walls[::-1]].mean() > 0.7 > unlabelled[walls].mean():
        raise InputError(f"The medial walls of {left} and {right} show that left and right are swapped.")
    return Atlas(np.concatenate(sides), tuple(names)).at_order(own if order is None else order)


def read_label(path: Path, n_vertices: int) -> NDArray[np.bool_]:
    """[V] True at the vertices that a FreeSurfer .label file lists."""
    with reading(path, "FreeSurfer label", MAX_UNPACKED_BYTES), path.open(errors="replace") as file:
        file.readline()
        promised, vertices = int(file.readline()), np.loadtxt(file, np.int64, usecols=0, ndmin=1)
        if len(vertices) != promised:
            raise InputError(f"{path} is truncated: it lists {len(vertices):,} of its {promised:,} vertices.")
        if vertices.max() >= n_vertices:
            raise InputError(f"{path} lists vertex {vertices.max():,}, but its surface has {n_vertices:,} vertices.")
        return np.bincount(vertices, minlength=n_vertices) > 0


def _labels(path: Path, hemisphere: str) -> tuple[NDArray[np.int64], dict[int, str]]:
    """Each vertex's key, and the keys' names."""
    with reading(path, "parcellation (.annot or .label.gii)", MAX_UNPACKED_BYTES):
        if file_format(path) != "gii":
            check_size(path, int(np.fromfile(path, ">i4", 1)[0]))
            # With FreeSurfer's own codes, a vertex whose colour is in no table entry stays unlabelled.
            labels, colours, titles = nib.freesurfer.read_annot(path, orig_ids=True)
            return labels, {code: title.decode() for code, title in zip(colours[:, 4], titles, strict=False)}
        image = load_gifti(path)
        if not image.labeltable.labels or len(image.darrays) != 1:
            raise InputError(f"{path} is not a label file with one parcellation and a table of its names.")
        if stated_hemisphere(image) not in (None, hemisphere):
            raise InputError(f"{path} says that it is of the other hemisphere. Give the left file first.")
        titles = {label.key: getattr(label, "label", None) or "" for label in image.labeltable.labels}
        return image.darrays[0].data.ravel(), titles
