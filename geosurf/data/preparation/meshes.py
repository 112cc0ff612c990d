"""People's own meshes as a source: finding their files, checking that they correspond, and writing them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.surfaces import join_surfaces, same_triangles
from geosurf.data import correspondence, store
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.plan import Gathered, Plan, ScanFiles, Source
from geosurf.data.preparation.template import atlas_files
from geosurf.data.shapes import (
    ShapeMaps,
    ShapeSettings,
    check_features,
    in_blocks,
    is_closed,
    reference_shape,
    usual_features,
)
from geosurf.errors import InputError
from geosurf.io.atlases import read_atlas
from geosurf.io.meshes import read_surface
from geosurf.mesh.alignment import align, outward_faces
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.progress import track
from geosurf.tables.people import People

_SAMPLE = 15
_OUTLYING = 2
"""A shape is worth a look if it lies this many times as far from the mean as the typical one."""
_WHOSE = "most scans' mesh"


def plan_meshes(people: People, options: Options, home: Path) -> Plan:
    """A source for each piece: a structure, or one side of it where its path has a hemisphere."""
    pieces = {}
    for name, text in options.mesh_paths.items():
        pattern = Pattern(text, people, home)
        if not pattern.varies and len(people.table) > 1:
            raise InputError(f"Each scan has its own mesh, so put {{id}} into {text}.")
        for side in set(options.sides) if pattern.has_sides else {0}:
            pieces[f"{HEMISPHERES[side]}_{name}".rstrip("_") if pattern.has_sides else name] = pattern, side
    scans: list[ScanFiles | str] = []
    for row in range(len(people.table)):
        try:
            scans.append(ScanFiles([(Source(pattern.path(row, side)),) * 2 for pattern, side in pieces.values()]))
        except InputError as error:
            scans.append(str(error))
    return Plan("meshes", dict.fromkeys(pieces), scans)


class MeshSource:
    """Reads the meshes of a plan into a staging ``folder``."""

    order = None

    def __init__(self, folder: Path, plan: Plan, people: People, options: Options, home: Path) -> None:
        self._folder, self._pieces, self._count = folder, plan.features, len(plan.scans)
        self._options, self._features = options, check_features(options.features or ())
        given = options.atlas
        self._atlas = given if isinstance(given, Atlas | None) else Pattern(given, people, home)

    def read(self, scans: Mapping[int, ScanFiles]) -> dict[int, list[str]]:
        """The problems of the rows that can't be used."""
        paths = {row: [pair[0].path for pair in scan.sources] for row, scan in scans.items()}
        usual = [_usual([files[piece] for files in paths.values()]) for piece in range(len(self._pieces))]
        failed: dict[int, list[str]] = {}
        self.surface = join_surfaces(dict(zip(self._pieces, usual, strict=True)))
        store.check_space(self._folder, 56 * self._count * self.surface.n_vertices)
        shape = self._count, self.surface.n_vertices, 3
        self._shapes = np.lib.format.open_memmap(self._folder / "unchecked.npy", "w+", np.float64, shape)
        for row in track(paths, "Reading meshes", show=self._options.progress):
            for path, like, run in zip(paths[row], usual, self.surface.pieces.values(), strict=True):
                try:
                    mesh = read_surface(path)
                    if cause := correspondence.other_triangles(mesh, like, _WHOSE):
                        raise InputError(f"{path} {cause}")
                    if not mesh.vertex_areas.any():
                        raise InputError(f"{path} has no area: its vertices lie on one point or line.")
                    self._shapes[row, run] = mesh.vertices
                except InputError as error:
                    failed.setdefault(row, []).append(str(error))
        rows = np.array([row for row in paths if row not in failed], dtype=np.int64)
        if self._options.template_check and len(rows):
            typical, settings = correspondence.typical_shape(self._shapes, rows, self.surface, self._options.keep_size)
            for place, piece, cause in correspondence.misfits(self._shapes, rows, typical, settings, _WHOSE):
                failed.setdefault(int(rows[place]), []).append(f"{paths[rows[place]][piece]} {cause}")
        return failed

    def keep(self, kept: Sequence[int]) -> Gathered:
        """Write these rows' coordinates, and their maps against their own mean."""
        options, rows, count = self._options, np.array(kept), self.surface.n_vertices
        assert not isinstance(options.fwhm, Mapping)
        store.write_shapes(self._folder, (len(rows), count, 3), in_blocks(self._shapes, rows, count))
        del self._shapes
        (self._folder / "unchecked.npy").unlink()
        shapes, every = store.StoredMaps(self._folder / store.SHAPES), np.arange(len(rows))
        named = list(options.mesh_paths)
        like = self.surface.replace(structure=options.structure or (len(named) == 1 and named[0]) or "shape")
        asked = ShapeSettings(options.keep_size, options.fwhm, checked=options.template_check)
        surface, settings = reference_shape(shapes, every, like.replace(atlas=self._read_atlas(like)), asked)
        features = self._features or usual_features(surface)
        maps = ShapeMaps(shapes, len(rows), surface, features, settings)
        parts = np.array_split(every, -(-len(rows) * count // 2**21))
        store.write_maps(self._folder, (len(rows), count, len(features)), (maps[part] for part in parts))
        volumes, outliers = {}, {}
        for (name, run), typical in zip(surface.pieces.items(), settings.misfits, strict=True):
            piece = surface.piece(name)
            faces = outward_faces(piece)
            fits = (align(block, piece) for block in in_blocks(shapes, every, count, run))
            measured = np.hstack([[fit.misfit, np.linalg.det(fit.aligned[:, faces]).sum(axis=1) / 6] for fit in fits])
            if is_closed(piece):
                volumes[f"volume:{name or surface.structure}"] = measured[1]
            for place in np.flatnonzero(measured[0] > _OUTLYING * max(typical, 0.01)).tolist():
                outliers[kept[place]] = (
                    f"the {name or surface.structure} lies {measured[0, place] / typical:.1f} times as far from the "
                    "mean shape as is usual."
                )
        provenance: dict[str, Any] = {"route": "meshes", "features": {}, "shapes": settings.stored()}
        return Gathered(features, surface, surface.atlas, provenance, outliers, [], pd.DataFrame(volumes))

    def _read_atlas(self, surface: Mesh) -> Atlas | None:
        if not isinstance(self._atlas, Pattern):
            return self._atlas
        sides = [name[:2] for name in surface.pieces]
        if not self._atlas.has_sides or sides not in (["lh"], ["rh"], ["lh", "rh"]):
            return read_atlas(*atlas_files(self._atlas, None, whole=True), surface=surface.replace(pieces=None))
        sizes = {side: run.stop - run.start for side, run in zip(sides, surface.pieces.values(), strict=True)}
        return read_atlas(*atlas_files(self._atlas, self._options.hemisphere), surface=surface.replace(pieces=sizes))


def _usual(paths: Sequence[Path]) -> Mesh:
    """The mesh whose triangles most of a sample of the files have."""
    problems: list[str] = []

    def readable(path: Path) -> Mesh | None:
        try:
            return read_surface(path)
        except InputError as error:
            problems.append(str(error))
            return None

    step = max(1, len(paths) // _SAMPLE)
    spread = (path for start in range(step) for path in paths[start::step])
    sample = list(islice(filter(None, map(readable, spread)), _SAMPLE))
    if not sample:
        raise InputError.listing(problems or ["No scan has one mesh file of its own."])
    return max(sample, key=lambda mesh: sum(same_triangles(mesh, other) for other in sample))
