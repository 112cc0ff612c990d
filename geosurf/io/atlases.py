"""Parcellations and masks: .annot, label GIFTI, CIFTI's .dlabel.nii, FreeSurfer's .label, or a map of whole numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, has_hemispheres
from geosurf.anatomy.names import region_name
from geosurf.anatomy.orders import cortex_mask, order_of
from geosurf.errors import InputError
from geosurf.io.annotations import read_annotation
from geosurf.io.files import file_format, reading
from geosurf.io.limits import MAX_UNPACKED_BYTES, template_size
from geosurf.io.maps import MapFile, open_maps
from geosurf.io.meshes import read_surface
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.resampling import resample
from geosurf.storage import PathLike

_NO_REGION = {"", "unknown", "corpuscallosum", "medial_wall", "medialwall", "background"}
_SIGNS = {"+": "plus", "*": "star", "'": "prime", "′": "prime", "<": "below", ">": "above", "±": "plus_minus"}

Parcellation = tuple[NDArray[np.int64], dict[int, str]]
"""[V] each vertex's key, and the keys' names."""


def read_atlas(
    left: PathLike | None,
    right: PathLike | None = None,
    *,
    order: int | None = None,
    spheres: tuple[PathLike, PathLike] | None = None,
    surface: Mesh | None = None,
) -> Atlas:
    """Read a parcellation, as regions of the fsaverage cortex or of your own ``surface``.

    Parameters
    ----------
    left, right
        Each hemisphere's ``.annot`` or label GIFTI file, or a map of whole numbers in which 0 is no region. One
        ``.dlabel.nii`` file may hold both. A hemisphere without a file has no regions.
    order
        Of the ``Cortex`` that the atlas is for; by default the files' own, which is fsaverage5, 6 or 7.
    spheres
        For files on another mesh: its left and right sphere, registered to fsaverage.
    surface
        The mesh that the files lie on, to use them as they are. Where its pieces are not lh and rh, ``left`` labels
        all of it.

    Returns
    -------
    Atlas
        With names in lower case, such as ``lh_entorhinal``. Regions that differ only by a sign or by letter case stay
        apart, as ``lh_a_1`` and ``lh_a_plus_1`` for a-1 and a+1.

    Examples
    --------
    >>> import geosurf as gs
    >>> ball = gs.Icosphere(2)
    >>> gs.io.write_map(1 + (ball.vertices[:, 2] > 0), "halves.mgh")
    >>> gs.io.read_atlas("halves.mgh", surface=ball).names
    ('region_1', 'region_2')
    """
    if left is not None and right is None and str(left).lower().endswith(".dlabel.nii"):
        right = left
    paths = {side: Path(path) for side, path in zip(HEMISPHERES, (left, right), strict=True) if path is not None}
    if not paths:
        raise InputError("Give the parcellation's file for at least one hemisphere.")
    if surface is not None:
        return _on_surface(paths, surface)
    sides, names = _regions(paths)
    for side, labels in sides.items():
        if spheres:
            sphere = read_surface(spheres[HEMISPHERES.index(side)])
            sides[side] = resample(labels, sphere, icosphere(6 if order is None else order), "majority")
        elif order_of(len(labels)) not in (5, 6, 7):
            raise InputError(
                f"{paths[side]} labels {len(labels):,} vertices, so it is not on fsaverage5, 6 or 7. Give its mesh "
                "with --surface, or read it with io.read_atlas(left, right, spheres=…), registered to fsaverage."
            )
    count, *others = map(len, sides.values())
    if others and others[0] != count:
        raise InputError(f"{left} labels {count:,} vertices, but {right} labels {others[0]:,}.")
    own = order_of(count)
    assert own is not None
    given = [side in sides for side in HEMISPHERES]
    both = np.array([sides.get(side, np.full(count, -1)) for side in HEMISPHERES])
    unlabelled, walls = both[given] < 0, ~cortex_mask(own)
    if unlabelled[walls[::-1][given]].mean() > 0.7 > unlabelled[walls[given]].mean():
        files = " and ".join(map(str, paths.values()))
        raise InputError(f"The medial walls of {files} show that left and right are swapped.")
    return Atlas(both.ravel(), names).at_order(own if order is None else order)


def read_mask(path: Path, hemisphere: str, n_vertices: int | None) -> NDArray[np.bool_]:
    """[V] True at the vertices that a FreeSurfer .label file lists, or where a map is neither 0 nor NaN.

    A .label file does not say how many vertices its surface has: without ``n_vertices``, as many as the smallest
    usual template.
    """
    if file_format(path) == "label":
        mask = label_mask(path, n_vertices)
    else:
        mask = np.nan_to_num(open_maps(path, labels=True).side(hemisphere)) != 0
    if n_vertices not in (None, len(mask)):
        raise InputError(f"The mask {path} has {len(mask):,} values, but its surface has {n_vertices:,} vertices.")
    if not mask.any():
        raise InputError(f"The mask {path} is 0 everywhere. It must be 1 at the vertices that carry data.")
    return mask


def parcellation_in(file: MapFile, hemisphere: str) -> Parcellation:
    """A file's parcellation as it is stored: of one ``hemisphere`` or, if that is empty, of all that it holds."""
    if len(file.values) != 1:
        raise InputError(f"{file.path} holds {len(file.values):,} maps. Give a file with one parcellation.")
    values = np.nan_to_num(file.side(hemisphere), nan=-1)
    if (values % 1).any():
        raise InputError(f"{file.path} has fractions, so it is a map and not a parcellation.")
    keys = values.astype(np.int64)
    return keys, file.label_names or {int(key): f"region {key}" for key in np.unique(keys) if key > 0}


def _read_parcellation(path: Path, hemisphere: str) -> Parcellation:
    if (kind := file_format(path)) == "label":
        raise InputError(f"{path} is one region, not a parcellation. Join regions with mris_label2annot.")
    return read_annotation(path) if kind == "annot" else parcellation_in(open_maps(path, labels=True), hemisphere)


def _on_surface(paths: Mapping[str, Path], surface: Mesh) -> Atlas:
    if has_hemispheres(surface):
        runs, paths = surface.pieces, {side: path for side, path in paths.items() if side in surface.pieces}
    else:
        runs, paths = {"": slice(0, surface.n_vertices)}, {"": next(iter(paths.values()))}
    (sides, names), labels = _regions(paths), np.full(surface.n_vertices, -1)
    for side, found in sides.items():
        if len(found) != (count := len(labels[runs[side]])):
            raise InputError(f"{paths[side]} labels {len(found):,} vertices, but its surface has {count:,}.")
        labels[runs[side]] = found
    if not names:
        raise InputError(f"The atlas has no region on {surface}.")
    return Atlas(labels, names)


def _regions(paths: Mapping[str, Path]) -> tuple[dict[str, NDArray[np.int64]], tuple[str, ...]]:
    """By hemisphere, each vertex's place among the names or −1; and the names."""
    stored = {side: _read_parcellation(path, side) for side, path in paths.items()}
    spelled = _distinct(title for _, titles in stored.values() for title in titles.values())
    sides, names = {}, dict[str, int]()
    for side, (labels, titles) in stored.items():
        keys, labels = np.unique(labels, return_inverse=True)
        named = [region_name(spelled.get(titles.get(key, ""), ""), side) for key in keys]
        is_region = [is_region_name(name) for name in named]
        foreign = sum(kept and not name.startswith(side) for name, kept in zip(named, is_region, strict=True))
        if foreign > len(named) / 2:
            raise InputError(f"{paths[side]} names regions of the other hemisphere. Give the left file first.")
        places = [
            names.setdefault(name, len(names)) if kept else -1 for name, kept in zip(named, is_region, strict=True)
        ]
        sides[side] = np.array(places)[labels]
    return sides, tuple(names)


def is_region_name(name: str) -> bool:
    """Whether a name from :func:`region_name` is a region's, and not a word for the lack of one."""
    return name.removeprefix("lh_").removeprefix("rh_") not in _NO_REGION and not name.endswith("medial_wall")


def _distinct(titles: Iterable[str]) -> dict[str, str]:
    """For each title a spelling whose :func:`region_name` no other has. Most are their own."""
    clashes = defaultdict(list)
    for title in sorted(set(titles)):
        clashes[region_name(title)].append(title)
    spelled, taken = dict[str, str](), set(clashes)
    for name, alike in clashes.items():
        if len(alike) == 1 or not is_region_name(name):
            spelled |= {title: title for title in alike}
            continue
        taken.remove(name)
        for title in alike:
            worded = "".join(f"_{_SIGNS[sign]}_" if sign in _SIGNS else sign for sign in title)
            worded = f"{worded}minus" if worded.endswith("-") else worded
            spelled[title], number = worded, 1
            while region_name(spelled[title]) in taken:
                spelled[title] = f"{worded}_{(number := number + 1)}"
            taken.add(region_name(spelled[title]))
    return spelled


def listed_vertices(path: Path) -> tuple[NDArray[np.int64], str]:
    """The vertices in a .label file, and the subject on whose surface its first line says that they lie."""
    with reading(path, "FreeSurfer label", MAX_UNPACKED_BYTES), path.open(errors="replace") as file:
        subject, promised = re.search(r"from subject (?!vox2ras)(\S+)", file.readline()), int(file.readline())
        vertices = np.loadtxt(file, np.int64, usecols=0, ndmin=1) if promised else np.empty(0, np.int64)
    if len(vertices) != promised:
        raise InputError(f"{path} is truncated: it lists {len(vertices):,} of its {promised:,} vertices.")
    if (vertices < 0).any():
        raise InputError(f"{path} labels voxels, not vertices. Put it on the surface with mri_label2label.")
    return vertices, subject[1] if subject else ""


def label_mask(path: Path, n_vertices: int | None) -> NDArray[np.bool_]:
    """[V] True at the vertices in a .label file, which may be none."""
    vertices = listed_vertices(path)[0]
    n_vertices = n_vertices or template_size(path, int(vertices.max(initial=0)) + 1)
    if vertices.max(initial=0) >= n_vertices:
        raise InputError(f"{path} lists vertex {vertices.max():,}, but its surface has {n_vertices:,} vertices.")
    return np.bincount(vertices, minlength=n_vertices) > 0
