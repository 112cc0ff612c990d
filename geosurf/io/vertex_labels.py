"""A label at each vertex of one hemisphere or mesh: .annot, label GIFTI, FreeSurfer's .label, or a mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.names import BACKGROUND, MOST_LABELS
from geosurf.errors import InputError
from geosurf.io.annotations import read_annotation
from geosurf.io.atlases import Parcellation, label_mask, parcellation_in
from geosurf.io.files import file_format
from geosurf.io.gifti import gifti_place
from geosurf.io.maps import MapFile, open_maps, write_map
from geosurf.storage import PathLike


class Labels(NamedTuple):
    """``values`` [V] are positions in ``names``, and −1 where a vertex is unlabelled."""

    values: NDArray[np.int64]
    names: tuple[str, ...]


def read_labels(path: PathLike, n_vertices: int | None = None, *, hemisphere: str = "") -> Labels:
    """The labels in one file.

    Parameters
    ----------
    path
        An .annot, label GIFTI or .dlabel.nii file, which names its labels; a .label file, whose vertices get the label
        ``1``; or a map of whole numbers, in which 0 is ``background``, and −1 and NaN are unlabelled. A map of values
        from 0 to 1, as interpolating a mask leaves them, is cut at a half.
    n_vertices
        The size of the surface, which only a .label file needs.
    hemisphere
        lh or rh. It is taken from a CIFTI file, and a file that states the other side is refused.

    Returns
    -------
    Labels
        ``values`` [V] and the ``names`` that they number.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.write_labels([1, 0, -1], "lh.mine.annot", names=["V1", "MT"])
    >>> gs.io.read_labels("lh.mine.annot")
    Labels(values=array([ 1,  0, -1]), names=('V1', 'MT'))
    """
    path = Path(path)
    if file_format(path) == "label":
        if n_vertices is None:
            raise InputError(f"{path} does not say how large its surface is. Give n_vertices.")
        return Labels(label_mask(path, n_vertices).astype(np.int64), (BACKGROUND, "1"))
    if file_format(path) == "annot":
        return _named(read_annotation(path))
    file = open_maps(path, labels=True)
    return _named(parcellation_in(file, hemisphere)) if file.label_names else _mask(file, hemisphere)


def write_labels(
    values: ArrayLike,
    path: PathLike,
    *,
    names: Sequence[str] = (),
    hemisphere: str | None = None,
    coordinates: ArrayLike | None = None,
    subject: str = "",
    structure: str = "cortex",
) -> None:
    """Write the labels of one hemisphere or mesh, in the format that the file's name says.

    Parameters
    ----------
    values
        [V] positions in ``names``, and −1 for no label.
    path
        Ends in .annot, .label.gii or .label, or else is a map such as .mgh. A .label file lists the vertices above 0.
    names
        By default the numbers themselves.
    hemisphere, structure
        lh or rh, and of what, which GIFTI records.
    coordinates, subject
        [V, 3] the white surface, and its subject's name such as fsaverage5, which a .label file records.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.io.write_labels([0, 1, 1, -1], "lh.mine.annot", names=["lowland", "highland"])
    """
    labels, path = np.asarray(values), Path(path)
    if labels.ndim != 1 or labels.dtype.kind not in "biu":
        raise InputError(f"Labels are whole numbers of shape [V]; got {labels.dtype} {list(labels.shape)}.")
    labels = labels.astype(np.int32)
    names = list(names) or [str(number) for number in range(labels.max() + 1)]
    if labels.min() < -1 or labels.max() >= len(names):
        raise InputError(f"Labels run from −1 to {len(names) - 1}; got {labels.min()} to {labels.max()}.")
    if file_format(path) == "annot":
        colours = np.pad(label_colours(len(names)), [(0, 0), (0, 1)])
        nib.freesurfer.write_annot(path, labels, colours, [name.encode() for name in names])
    elif file_format(path) == "label":
        vertices = np.flatnonzero(labels > 0)
        places = np.zeros((len(vertices), 3)) if coordinates is None else np.asarray(coordinates)[vertices]
        header = f"#!ascii label , from subject {subject} vox2ras=TkReg\n{len(vertices)}"
        np.savetxt(path, np.c_[vertices, places, labels[vertices]], "%d %.3f %.3f %.3f %d", header=header, comments="")
    elif path.name.lower().endswith(".label.gii"):
        _gifti(labels, names, gifti_place(hemisphere, structure)).to_filename(path)
    else:
        write_map(labels, path, hemisphere=hemisphere, structure=structure)


def label_colours(count: int) -> NDArray[np.int64]:
    """[count, 3] colours from 0 to 255. An .annot file knows a label by its colour, so all differ and none is black."""
    # An odd step visits every 24-bit number once.
    codes = (0x8A8A8A + 0x9E3779 * np.arange(count)) % 2**24
    return (codes[:, None] >> np.array([0, 8, 16])) % 256


def label_table(labels: NDArray[Any], names: Sequence[str]) -> tuple[NDArray[Any], dict[int, tuple[str, Any]]]:
    """[V] keys for GIFTI or CIFTI, and each key's name and RGBA colour. Viewers take the key 0 for no label."""
    shift = int(names[0] != BACKGROUND)
    colours = [
        (0.0, 0.0, 0.0, 0.0),
        *((*each, 1.0) for each in (label_colours(len(names))[1 - shift :] / 255).tolist()),
    ]
    return (labels + shift).clip(0), dict(enumerate(zip(["???"] * shift + list(names), colours, strict=True)))


def _gifti(labels: NDArray[np.int32], names: Sequence[str], meta: Any) -> Any:
    (keys, entries), table = label_table(labels, names), nib.gifti.GiftiLabelTable()
    for key, (name, colour) in entries.items():
        table.labels.append(entry := nib.gifti.GiftiLabel(key, *colour))
        entry.label = name
    return nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(keys, intent="label")], labeltable=table, meta=meta)


def _named(parcellation: Parcellation) -> Labels:
    keys, titles = parcellation
    names = tuple(dict.fromkeys(titles.values()))
    numbers = {name: number for number, name in enumerate(names)}
    found, values = np.unique(keys, return_inverse=True)
    return Labels(np.array([numbers[titles[key]] if key in titles else -1 for key in found])[values], names)


def _mask(file: MapFile, hemisphere: str) -> Labels:
    path = file.path
    if len(file.values) > 1:
        raise InputError(f"{path} holds {len(file.values)} maps. A mask is one map, with a number for each label.")
    values = np.nan_to_num(file.side(hemisphere).astype(np.float64), nan=-1)
    if ((values == -1) | (np.abs(values - 0.5) < 0.5001)).all():
        values = np.where(values == -1, -1, values >= 0.5)
    numbers = np.union1d(values[values != -1], [0])
    if (numbers != numbers.round()).any() or numbers[0] < 0 or len(numbers) > MOST_LABELS:
        raise InputError(
            f"{path} is no mask: it has {len(numbers):,} values from {numbers[0]:g} to {numbers[-1]:g}. Labels are up "
            f"to {MOST_LABELS:,} whole numbers from 0, with −1 or NaN for none. Resample them by the nearest vertex."
        )
    names = (BACKGROUND, *(f"{number:.0f}" for number in numbers[1:]))
    return Labels(np.where(values == -1, -1, np.searchsorted(numbers, values)), names)
