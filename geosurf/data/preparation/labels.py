"""Everyone's label files, such as lesion masks or parcellations, as a cohort's label maps."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import FSAVERAGE_NAMES, HEMISPHERES, has_hemispheres
from geosurf.anatomy.names import BACKGROUND, MOST_LABELS, region_name
from geosurf.anatomy.orders import order_of
from geosurf.data.labels import LabelMap
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.survey import Survey
from geosurf.data.targets import find_control
from geosurf.errors import InputError, some
from geosurf.io.atlases import is_region_name, listed_vertices
from geosurf.io.files import file_format, is_file
from geosurf.io.meshes import read_surface
from geosurf.io.vertex_labels import Labels, read_labels
from geosurf.mesh.icosphere import icosphere, vertex_count
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.resampling import Resampler
from geosurf.progress import track
from geosurf.storage import PathLike

_NO_FILE = -2


def read_label_maps(
    paths: Mapping[str, PathLike], found: Survey, surface: Mesh, order: int | None, home: Path, *, progress: bool
) -> tuple[dict[str, LabelMap], dict[int, str]]:
    """The label maps of all the survey's rows by name, and the rows whose files can't be used, with the reason.

    ``order`` is that of a ``surface`` on fsaverage.
    """
    reader, maps, failed = _Reader(order), {}, {}
    runs = surface.pieces if has_hemispheres(surface) else {"": slice(0, surface.n_vertices)}
    for name, text in paths.items():
        pattern, count = Pattern(text, found.people, home), len(found.people.table)
        if not pattern.varies and count > 1:
            raise InputError(f"Each scan has its own {name} labels: put {{id}} into {text}.")
        if len(runs) > 1 and not pattern.has_sides and not pattern.text.endswith(".nii"):
            raise InputError(f"Each hemisphere has its own file of {name} labels: put {{hemi}} or {{H}} into {text}.")
        values, numbers = np.full((count, surface.n_vertices), _NO_FILE, np.int16), dict[str, int]()
        for row, scan in track(list(enumerate(found.plan.scans)), f"Reading {name}", show=progress):
            for piece, run in runs.items():
                try:
                    if is_file(path := pattern.path(row, piece == "rh")):
                        values[row, run] = _numbered(reader(path, piece, run.stop - run.start, scan), numbers, path)
                except InputError as error:
                    failed[row] = str(error)
        if (values == _NO_FILE).all():
            raise InputError.listing([*failed.values()] or [f"Nobody has a {name} file such as {pattern.path(0, 0)}."])
        maps[name] = _completed(name, values, list(numbers), surface, found)
    return maps, failed


def _numbered(labels: Labels, numbers: dict[str, int], path: Path) -> NDArray[np.int64]:
    """Files may list their labels in any order, so a label is known by its name. ``numbers`` grows by the new ones."""
    names = [BACKGROUND if name.lower() == BACKGROUND else name for name in labels.names]
    for name in names:
        if name == BACKGROUND or is_region_name(region_name(name)):
            numbers.setdefault(name, len(numbers))
    if len(numbers) > MOST_LABELS:
        raise InputError(f"With {path} there are over {MOST_LABELS:,} labels. Give each the same name in all files.")
    return np.array([*(numbers.get(name, -1) for name in names), -1])[labels.values]


def _completed(name: str, values: NDArray[np.int16], names: list[str], surface: Mesh, found: Survey) -> LabelMap:
    """Give a meaning to vertices without a name and to scans without a file, which depends on what the labels are."""
    has_file = (values != _NO_FILE).any(axis=1)
    counts = sum(np.bincount(row[surface.mask] - _NO_FILE, minlength=len(names) + 2) for row in values[has_file])
    unnamed, *named = np.asarray(counts)[1:].tolist()
    if unnamed > sum(named) and BACKGROUND not in names:
        # An annotation of a lesion leaves the healthy cortex unnamed.
        values[values == -1] = len(names)
        names, named = [*names, BACKGROUND], [*named, unnamed]
    sizes = dict(zip(names, named, strict=True))
    kept = [label for label in names if sizes[label] and label != BACKGROUND]
    numbered = all(label.isdecimal() for label in kept)
    kept = sorted(kept, key=int) if numbered else kept
    missing, remark = [found.people.labels[row] for row in np.flatnonzero(~has_file)], "They stay unlabelled"
    if 2 * sizes.get(BACKGROUND, 0) > sum(named):
        healthy = has_file | _may_be_healthy(found.people.table, has_file)
        values[(values == _NO_FILE) & healthy[:, None]] = names.index(BACKGROUND)
        if count := (healthy & ~has_file).sum():
            found.notes.append(f"{count:,} scans have no {name} file, and count as having no {name}.")
        missing, remark = (
            [found.people.labels[row] for row in np.flatnonzero(~healthy)],
            f"They are no controls. {remark}",
        )
    if missing:
        found.notes.append(f"{len(missing):,} scans have no {name} file ({some(missing)}). {remark}.")
    values[(values == _NO_FILE) | ~surface.mask] = -1
    first = [BACKGROUND] if sizes.get(BACKGROUND) else []
    values = LabelMap(values, tuple(names)).numbered_as([*first, *kept])
    return LabelMap(values, (*first, *([name] if numbered and len(kept) == 1 else kept)))


def _may_be_healthy(table: pd.DataFrame, has_file: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[scans] the controls, if a column tells them from the people who have files; or else everyone.

    A patient whose file is missing or misnamed would otherwise teach the model that their lesion is healthy cortex.
    """
    for _, column in table.items():
        if column.nunique() < 10 and (control := find_control(column.dropna())) is not None:
            is_control = (column == control).fillna(False).to_numpy(bool)
            # A column of 0 and 1 may be any other flag, so it must nearly tell who has a file.
            if not (is_control & has_file).any() and (isinstance(control, str) or is_control[~has_file].mean() > 0.8):
                return is_control
    return np.ones(len(table), bool)


class _Reader:
    """One file's labels on a piece of the surface. On fsaverage of ``order``, they are resampled as need be."""

    def __init__(self, order: int | None) -> None:
        self.order = order
        self.mesh: Callable[[Path | int], Mesh] = lru_cache(maxsize=6)(
            lambda source: icosphere(source) if isinstance(source, int) else read_surface(source)
        )
        self.resampler = lru_cache(maxsize=4)(lambda source: Resampler(self.mesh(source), icosphere(order), "majority"))

    def __call__(self, path: Path, hemisphere: str, count: int, scan: ScanFiles | str) -> Labels:
        if self.order is None:
            labels = read_labels(path, count, hemisphere=hemisphere)
            if len(labels.values) != count:
                raise InputError(f"{path} labels {len(labels.values):,} vertices, but the maps have {count:,}.")
            return labels
        source: Path | int | None
        sphere = _own_sphere(scan, hemisphere)
        if file_format(path) == "label":
            source = self._surface_of_label(path, sphere, self.order)
            labels = read_labels(path, self.mesh(source).n_vertices)
        else:
            labels = read_labels(path, hemisphere=hemisphere)
            size = len(labels.values)
            source = sphere if sphere and self.mesh(sphere).n_vertices == size else order_of(size)
            if source is None or (isinstance(source, int) and source < 5 and size != count):
                raise InputError(
                    f"{path} labels {size:,} vertices, so it is neither on fsaverage5, 6 or 7 nor on the scan's own "
                    "sphere. Give the sphere that it lies on, registered to fsaverage, with --sphere."
                )
        return labels if source == self.order else labels._replace(values=self.resampler(source)(labels.values))

    def _surface_of_label(self, path: Path, sphere: Path | None, order: int) -> Path | int:
        """A .label file is a list of numbers. It lies on the surface that it names, or on which they are one patch."""
        vertices, subject = listed_vertices(path)
        sources: list[Path | int] = [*([sphere] if sphere else []), order, *FSAVERAGE_NAMES]
        sources = [each for each in dict.fromkeys(sources) if vertices.max(initial=0) < self.mesh(each).n_vertices]
        for source in sources:
            if self.mesh(source).adjacency[vertices][:, vertices].sum() >= 3 * len(vertices):
                return source
        if named := [each for each, name in FSAVERAGE_NAMES.items() if name == subject and each in sources]:
            return named[0]
        if not sources or (subject and not isinstance(sources[0], Path)) or sources[0] not in (sphere, order):
            raise InputError(
                f"The vertices of {path} are scattered on fsaverage, or beyond its {vertex_count(7):,}: it is on "
                "another surface. Give that one's sphere with --sphere, or carry it over with mri_label2label."
            )
        return sources[0]


def _own_sphere(scan: ScanFiles | str, hemisphere: str) -> Path | None:
    """The sphere of a scan's maps; or of its FreeSurfer folder, whose labels are native even with -qcache."""
    if isinstance(scan, str):
        return None
    side = HEMISPHERES.index(hemisphere)
    beside = scan.sources[0][side].path.with_name(f"{hemisphere}.sphere.reg")
    return scan.spheres[side] if scan.spheres else beside if is_file(beside) else None
