"""Relevance density from voxel maps and a segmentation, as the explanation-space paper computes it."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from geosurf.anatomy.names import region_name
from geosurf.anatomy.regions import RegionSums
from geosurf.anatomy.segmentation import NO_REGION, segment_names
from geosurf.errors import InputError
from geosurf.io.files import reading

MAX_VOXELS = 512**3
Volume = Any
"""A NIfTI or MGH file's path, or a nibabel image."""


def volume_relevance(
    scans: Mapping[Any, tuple[Volume, Volume]] | Iterable[tuple[Any, tuple[Volume, Volume]]],
    *,
    speaks_for: str,
    names: Mapping[int, str] | None = None,
    resample: bool = False,
    parents: bool = False,
) -> pd.DataFrame:
    """Sum a voxel model's relevance by region, into the table that the analysis takes.

    Parameters
    ----------
    scans
        ``{id: (relevance map, segmentation)}``, as files or nibabel images. An id may be ``(id, visit)``.
    speaks_for
        Whose output the maps explain: ``control`` or ``disease``.
    names
        ``{number: region}``, in place of FreeSurfer's numbering.
    resample
        With True the two images need only be registered. Otherwise they must share their voxels, in any order of axes.
    parents
        Add the lobes and other concepts above the regions.

    Returns
    -------
    pandas.DataFrame
        A row per scan, in columns ``relevance:region``: per mm³, negative where abnormal, and missing for a region that
        a scan lacks.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> from nibabel import Nifti1Image
    >>> relevance, labels = (Nifti1Image(np.full((4, 4, 4), value), np.eye(4)) for value in (0.5, 17.0))
    >>> gs.attribution.volume_relevance({"sub-01": (relevance, labels)}, speaks_for="disease").to_dict("list")
    {'relevance:lh_hippocampus': [-0.5]}
    """
    if speaks_for not in ("control", "disease"):
        raise InputError(f"speaks_for is 'control' or 'disease', the class that the maps explain; got {speaks_for!r}.")
    known = segment_names() if names is None else {number: region_name(name) for number, name in names.items()}
    ignored = NO_REGION if names is None else (0,)
    ids, rows, problems = [], [], []
    for id, (relevance, segmentation) in scans.items() if isinstance(scans, Mapping) else scans:
        try:
            segments = _segments(relevance, segmentation, resample).drop(list(ignored), errors="ignore")
            if not segments.index.isin(list(known)).any():
                raise InputError("the segmentation has no known region. Give names= for numbers not FreeSurfer's.")
            rows.append(segments.groupby(lambda number: known.get(number, f"label_{number}"), sort=False).sum())
            ids.append(id)
        except InputError as error:
            problems.append(f"{id}: {error}")
    if problems or not rows:
        raise InputError.listing(problems or ["There are no scans."])
    sums, sizes = (pd.DataFrame([row[name] for row in rows]).fillna(0) for name in ("sum", "size"))
    found = RegionSums(list(sums), sums.to_numpy() * (1 if speaks_for == "control" else -1), sizes.to_numpy())
    index = pd.Index(ids)
    table = (found.with_parents() if parents else found).density("relevance")
    return table.set_index(index.set_names(["id", "visit"][: index.nlevels]))


def _segments(relevance: Volume, segmentation: Volume, resample: bool) -> pd.DataFrame:
    """The ``sum`` of relevance and the ``size`` in mm³ of each label. Each labelled voxel looks up where it lies."""
    values, to_world = _read(relevance, "relevance map")
    labels, labels_to_world = _read(segmentation, "segmentation")
    if labels.min() < 0 or (labels.dtype.kind == "f" and np.any(labels % 1)):
        raise InputError("the segmentation holds other values than labels. Is it the map, or was it interpolated?")
    to_map = np.linalg.solve(to_world, labels_to_world)
    if not resample and not _same_voxels(to_map, labels.shape, values.shape):
        raise InputError(
            f"the relevance map {values.shape} and the segmentation {labels.shape} lie on different grids. Bring the "
            "segmentation into the map's space; if it is there already, pass resample=True."
        )
    voxels = np.nonzero(labels)
    at = np.rint(to_map[:3, :3] @ voxels + to_map[:3, 3:]).astype(np.int64)
    inside = ((at >= 0) & (at < np.array(values.shape)[:, None])).all(axis=0)
    if 2 * inside.sum() < len(inside):
        raise InputError("most of the segmentation lies outside the relevance map, so they are not in one space.")
    found = np.zeros(len(inside))
    found[inside] = values[tuple(at[:, inside])]
    if not np.isfinite(found).all():
        raise InputError("the relevance map has NaN or infinite values inside the segmentation.")
    size, map_voxel = (abs(np.linalg.det(affine[:3, :3])) for affine in (labels_to_world, to_world))
    segments = pd.Series(found).groupby(labels[voxels].astype(np.int64)).agg(["sum", "size"])
    return segments * [size / map_voxel, size]


def _same_voxels(to_map: NDArray[np.floating], shape: tuple[int, ...], map_shape: tuple[int, ...]) -> bool:
    """Whether one grid is the other with its axes flipped or exchanged."""
    corners = apply_affine(to_map, [[0, 0, 0], np.array(shape) - 1])
    steps = np.abs(to_map[:3, :3])
    axes = np.allclose(np.sort(steps, axis=1), [0, 0, 1], atol=1e-3)
    return axes and np.allclose(np.sort(corners, axis=0), [[0, 0, 0], np.array(map_shape) - 1], atol=0.05)


def _read(volume: Volume, kind: str) -> tuple[NDArray[Any], NDArray[np.float64]]:
    if isinstance(volume, str | os.PathLike):
        with reading(Path(volume), "NIfTI or MGH volume"):
            return _read(nib.load(volume), f"{kind} {volume}")
    if getattr(volume, "affine", None) is None:
        raise InputError(f"the {kind} must be a file or a nibabel image with an affine; got a {type(volume).__name__}.")
    shape = tuple(map(int, volume.shape))
    if len(shape) < 3 or math.prod(shape[3:]) != 1 or math.prod(shape) > MAX_VOXELS:
        raise InputError(f"the {kind} has shape {shape}; it must be one 3-D volume of at most 512³ voxels.")
    return np.asarray(volume.dataobj).reshape(shape[:3]), np.asarray(volume.affine, dtype=np.float64)
