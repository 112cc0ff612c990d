"""Everything that can be asked of preparing."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.smoothing import SMOOTHERS
from geosurf.storage import PathLike
from geosurf.tables.people import Table

MAX_FEATURES = 128
MAX_FWHM = 100
_FOR_MAPS = ("sphere", "surface", "mask", "hemisphere", "vertex_order", "smoothed", "fwhm", "smoother", "order")
_SIDES = {"lh": "lh", "l": "lh", "left": "lh", "rh": "rh", "r": "rh", "right": "rh"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of :meth:`Cohort.from_files`, which describes them."""

    id: str | None = None
    visit: str | None = None
    family: str | None = None
    tables: Table | Sequence[Table] = ()
    visits: Table | None = None
    columns: Mapping[str, str] | None = None
    where: str | None = None
    maps: Mapping[str, PathLike] | None = None
    meshes: PathLike | Sequence[PathLike] | Mapping[str, PathLike] | None = None
    keep_size: bool = True
    subjects_dir: PathLike | None = None
    bids: PathLike | None = None
    features: Sequence[str] | None = None
    folder: str | None = None
    native: bool = False
    sphere: PathLike | None = None
    surface: PathLike | Mesh | None = None
    inflated: PathLike | None = None
    structure: str | None = None
    mask: PathLike | None = None
    hemisphere: str | None = None
    stack_order: PathLike | Sequence[str] | None = None
    vertex_order: str | None = None
    smoothed: float | Mapping[str, float] | None = None
    fwhm: float | Mapping[str, float] | None = None
    smoother: str | None = None
    order: int | None = None
    stats: PathLike | None = None
    parcellation: str | None = None
    atlas: PathLike | Atlas | None = None
    labels: Mapping[str, PathLike] | None = None
    template_check: bool = True
    smoothing_check: bool = True
    skip_failed: bool = False
    jobs: int | None = None
    progress: bool = True
    out: PathLike | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if sum(bool(source) for source in (self.maps, self.meshes, self.subjects_dir, self.bids)) > 1:
            raise InputError("Say where the maps are with only one of --map, --mesh, --subjects-dir and --bids.")
        if not isinstance(self.meshes, Mapping | Sequence | os.PathLike | None):
            raise InputError("meshes is a path such as 'shapes/{id}.ply', or a dict with one for each structure.")
        if odd := [name for name in self.mesh_paths if not re.fullmatch(r"[\w -]*", name)]:
            raise InputError(f"A structure's name goes into file names, so use letters, digits and _; got {odd[0]!r}.")
        if self.meshes and isinstance(self.fwhm, Mapping):
            raise InputError("All the features of meshes are smoothed alike, so fwhm is one number.")
        if not (self.keep_size or self.meshes):
            raise InputError("The option no-keep-size goes only with --mesh.")
        if self.maps and not isinstance(self.maps, Mapping):
            raise InputError("maps gives each feature a path, as in {'thickness': 'maps/{id}_{hemi}.mgh'}.")
        if self.labels and not self.has_maps:
            raise InputError("Labels at each vertex need maps. Give them with --map, --subjects-dir or --bids.")
        if self.labels and not isinstance(self.labels, Mapping):
            raise InputError("labels gives each label map a path, as in {'lesion': 'masks/{id}_{hemi}.label'}.")
        applies_to = {
            "--map": (self.maps, ("stack_order",)),
            "--map or --subjects-dir": (self.maps or self.subjects_dir, ("smoothed",)),
            "--subjects-dir": (self.subjects_dir, ("folder",)),
            "--subjects-dir or --bids": (self.subjects_dir or self.bids, ("native",)),
            "--mesh, --subjects-dir, --bids or regional tables": (not self.maps, ("features",)),
            "--map, --subjects-dir or --bids": (self.has_maps, _FOR_MAPS),
            "--map or --bids": (self.maps or self.bids, ("sphere", "surface", "mask", "vertex_order")),
            "--surface": (self.surface, ("inflated",)),
            "--surface or --mesh": (self.surface or self.meshes, ("structure",)),
            "maps, and not with --mesh": (not self.meshes, ("order", "smoother")),
            "maps that go to fsaverage, and not with --surface": (
                not self.surface,
                ("sphere", "order", "native", "vertex_order"),
            ),
        }
        for route, (chosen, names) in applies_to.items():
            for name in names:
                if not chosen and getattr(self, name) is not None and getattr(self, name) is not False:
                    raise InputError(f"The option {name.replace('_', '-')} goes only with {route}.")
        if isinstance(self.features, str):
            object.__setattr__(self, "features", [self.features])
        features = list(self.maps or self.features or ())
        if len(features) > MAX_FEATURES or len(set(features)) < len(features):
            raise InputError(f"Name each feature once, and at most {MAX_FEATURES}; got {', '.join(features)[:200]}.")
        for widths in (self.fwhm, self.smoothed):
            for width in widths.values() if isinstance(widths, Mapping) else [widths]:
                if width is not None and not 0 <= width <= MAX_FWHM:
                    raise InputError(f"A FWHM is from 0 to {MAX_FWHM} mm; got {width}.")
        if self.smoother not in (None, *SMOOTHERS):
            raise InputError(f"The smoother is {' or '.join(SMOOTHERS)}; got {self.smoother!r}.")
        if self.hemisphere is not None:
            if (side := _SIDES.get(str(self.hemisphere).lower())) is None:
                raise InputError(f"The hemisphere is lh or rh; got {self.hemisphere!r}. Leave it out for both.")
            object.__setattr__(self, "hemisphere", side)
        if self.order is not None:
            icosphere(self.order)
        if self.vertex_order not in (None, "nested"):
            raise InputError("The vertex order can only be stated as 'nested'. For any other, give its --sphere.")
        if self.parcellation not in (None, "dk", "dkt"):
            raise InputError(f"The parcellation is dk or dkt; got {self.parcellation!r}. For another, use --atlas.")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs is the number of processes, 1 or more; got {self.jobs}.")

    @property
    def has_maps(self) -> bool:
        """False where the cohort is to be made of regional measures alone."""
        return bool(self.maps or self.meshes or self.subjects_dir or self.bids)

    @property
    def sides(self) -> tuple[int, int]:
        """The sides, 0 for left and 1 for right, that fill each pair of files: one hemisphere alone fills both."""
        return {None: (0, 1), "lh": (0, 0), "rh": (1, 1)}[self.hemisphere]

    @property
    def mesh_paths(self) -> Mapping[str, PathLike]:
        """Each structure's path. Those without names are numbered, unless there is only one."""
        if isinstance(self.meshes, Mapping):
            return self.meshes
        paths = [self.meshes] if isinstance(self.meshes, str | os.PathLike) else list(self.meshes or ())
        return {f"structure_{number}" * (len(paths) > 1): path for number, path in enumerate(paths, 1)}

    def smoothed_of(self, feature: str) -> float | None:
        return self.smoothed.get(feature) if isinstance(self.smoothed, Mapping) else self.smoothed

    def fwhm_of(self, feature: str) -> float | None:
        return self.fwhm.get(feature) if isinstance(self.fwhm, Mapping) else self.fwhm
