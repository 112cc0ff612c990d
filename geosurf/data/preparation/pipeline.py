"""The steps of preparing, in order."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.region_surface import DRAWN_ORDER
from geosurf.anatomy.regions import region_members
from geosurf.data import store
from geosurf.data.contents import CohortContents
from geosurf.data.preparation import review
from geosurf.data.preparation.bids import with_maps_folder
from geosurf.data.preparation.labels import read_label_maps
from geosurf.data.preparation.loading import loader_for
from geosurf.data.preparation.meshes import MeshSource
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import Gathered, Plan, ScanFiles
from geosurf.data.preparation.recipe import Recipe, recipe_for
from geosurf.data.preparation.regional import choose_inputs
from geosurf.data.preparation.survey import Survey, survey
from geosurf.data.preparation.template import atlas_files
from geosurf.data.preparation.writing import MapWriter
from geosurf.data.regional import as_maps
from geosurf.errors import InputError
from geosurf.io.atlases import read_atlas
from geosurf.io.ids import persons_behind
from geosurf.mesh.atlas import Atlas
from geosurf.storage import PathLike, check_free, new_folder
from geosurf.tables.faults import naming_rows
from geosurf.tables.identity import with_family
from geosurf.tables.joins import merged
from geosurf.tables.people import Table, home_of, is_simulated
from geosurf.tables.stats import GatheredStats, gather_stats
from geosurf.tables.study import with_head_size

_IN_MEMORY_BYTES = 2**28

Made = TypeVar("Made", bound=CohortContents)


def prepare(cls: Callable[..., Made], table: Table, options: Options) -> Made:
    """See :meth:`Cohort.from_files`, whose class is ``cls``."""
    if options.out is not None:
        return cls(**_prepare_into(cls, options.out, table, options))
    scratch = tempfile.mkdtemp(prefix="geosurf-")
    try:
        parts = _prepare_into(cls, Path(scratch, "cohort"), table, options)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    stored = {name: parts[name] for name in ("maps", "shapes") if parts[name] is not None}
    if sum(each.dtype.itemsize * np.prod(each.shape) for each in stored.values()) > _IN_MEMORY_BYTES:
        # Every cohort that is made from this one keeps its shapes, if it has any, and else its maps.
        weakref.finalize(parts["shapes"] or parts["maps"], shutil.rmtree, scratch, ignore_errors=True)
    else:
        parts |= {name: each[np.arange(each.shape[0])] for name, each in stored.items()}
        shutil.rmtree(scratch, ignore_errors=True)
    return cls(**parts)


def _prepare_into(cls: Callable[..., CohortContents], out: PathLike, table: Table, options: Options) -> dict[str, Any]:
    check_free(out, overwrite=options.overwrite)
    options = with_maps_folder(options)
    found, home = survey(table, options), home_of(table)
    if not options.has_maps:
        with new_folder(out, overwrite=options.overwrite) as staging:
            _write_regions(cls, staging, found, _atlas(options, found, home, DRAWN_ORDER), options)
        return store.read_folder(out)
    if options.meshes:
        with new_folder(out, overwrite=options.overwrite) as staging:
            _write(cls, staging, found, MeshSource(staging, found.plan, found.people, options, home), options, home)
        return store.read_folder(out)
    recipe, reader = recipe_for(found.plan, found.people, options, home)
    atlas = recipe.surface().atlas if recipe.template else _atlas(options, found, home, recipe.order)
    with new_folder(out, overwrite=options.overwrite, resume=recipe.digest()) as staging:
        _write(cls, staging, found, _MapSource(staging, found.plan, recipe, reader, atlas, options), options, home)
    return store.read_folder(out)


class _MapSource:
    """Reads the maps of a plan into a staging ``folder``, as :class:`MeshSource` does meshes."""

    def __init__(
        self, folder: Path, plan: Plan, recipe: Recipe, reader: MapReader, atlas: Atlas | None, options: Options
    ) -> None:
        self.plan, self.recipe, self.surface, self.atlas, self.options = plan, recipe, recipe.surface(), atlas, options
        self.order = None if recipe.template else recipe.order
        self.writer = MapWriter(folder, loader_for(recipe, reader), len(plan.scans), self.surface.n_vertices)

    def read(self, scans: Mapping[int, ScanFiles]) -> dict[int, list[str]]:
        self.written, failed = self.writer.write(scans, self.options.jobs, progress=self.options.progress)
        for row, problem in review.mixed_conventions(self.written, self.plan.features).items():
            failed.setdefault(row, []).append(problem)
        return failed

    def keep(self, rows: Sequence[int]) -> Gathered:
        recipe, options, written = self.recipe, self.options, {row: self.written[row] for row in rows}
        self.writer.keep(rows)
        remarks = [f"{self.writer.resumed:,} scans were kept from an interrupted run."] if self.writer.resumed else []
        remarks += dict.fromkeys(remark for each in recipe.smoothings if (remark := each.remark))
        provenance = review.provenance_of(written, self.plan, recipe)
        if options.hemisphere and not recipe.template:
            provenance |= {"hemisphere": options.hemisphere, "order": recipe.order}
        if not options.smoothing_check:
            provenance["smoothing_check"] = False
        outliers = review.outliers(written, recipe)
        return Gathered(self.plan.features, self.surface, self.atlas, provenance, outliers, remarks, pd.DataFrame())


def _write(
    cls: Callable[..., CohortContents],
    folder: Path,
    found: Survey,
    source: _MapSource | MeshSource,
    options: Options,
    home: Path,
) -> None:
    labels = found.people.labels
    found, stats = _with_stats(found, options)
    scans = {row: scan for row, scan in enumerate(found.plan.scans) if isinstance(scan, ScanFiles)}
    failed = source.read(scans)
    label_maps, unreadable = read_label_maps(
        options.labels or {}, found, source.surface, source.order, home, progress=options.progress
    )
    for problems in (found.failed, stats.problems, unreadable):
        for row, problem in problems.items():
            failed.setdefault(row, []).append(problem)
    skipped = _skipped(found, failed, options)

    made = source.keep(rows := [row for row in scans if row not in failed])
    remarks, outliers = found.notes + made.remarks, [f"{labels[row]}: {why}" for row, why in made.outliers.items()]
    if lacking := [labels[row] for row in stats.incomplete if row not in failed]:
        remarks.append(f"{len(lacking):,} scans lack .stats files that others have, such as {lacking[0]}.")
    cohort = _cohort(
        cls,
        folder,
        found,
        rows,
        features=made.features,
        surface=made.surface,
        atlas=made.atlas,
        provenance=made.provenance | {"parcellation": stats.parcellation},
        notes={"skipped": skipped, "outliers": outliers, "remarks": remarks},
        labels={name: each[rows] for name, each in label_maps.items()},
    )
    cohort.regions = cohort.regions.join(made.regions.drop(columns=cohort.regions.columns, errors="ignore"))
    _add_atlas_thickness(cohort)
    store.write_description(folder, cohort)


def _write_regions(
    cls: Callable[..., CohortContents], folder: Path, found: Survey, atlas: Atlas | None, options: Options
) -> None:
    """A cohort of the regional measures alone. A table of people often lists more than were measured."""
    found, stats = _with_stats(found, options)
    if found.problems:
        raise InputError.listing(found.problems)
    inputs, labels = choose_inputs(found.regions, options.features, atlas), found.people.labels
    failed = {row: [problem] for row, problem in (inputs.faults | stats.problems | found.failed).items()}
    skipped = _skipped(found, failed, options) + [f"{labels[row]}: {why}" for row, why in inputs.left_out.items()]
    rows = [row for row in range(len(labels)) if row not in failed and row not in inputs.left_out]
    maps = as_maps(found.regions.iloc[rows], inputs.surface, labels)
    store.write_maps(folder, maps.shape, [maps])
    outliers = [f"{labels[row]}: {reason}" for row, reason in inputs.outliers.items()]
    cohort = _cohort(
        cls,
        folder,
        found,
        rows,
        features=inputs.surface.kinds,
        surface=inputs.surface,
        provenance={"route": "table", "features": {}, "parcellation": stats.parcellation},
        notes={"skipped": skipped, "outliers": outliers, "remarks": found.notes + inputs.notes},
    )
    store.write_description(folder, cohort)


def _with_stats(found: Survey, options: Options) -> tuple[Survey, GatheredStats]:
    """With the regional measures and head sizes of the .stats files, and the families."""
    people, labels = found.people, found.people.labels
    stats = gather_stats(found.plan.stats or [None] * len(labels), options.parcellation, progress=options.progress)
    regions = merged(stats.regions, found.regions, labels, "The .stats files and the tables", found.problems)
    with naming_rows(people.name, labels):
        table = with_head_size(people.table, stats.etiv)
    table = with_family(table, options.family) if options.family else table
    return replace(found, people=replace(people, table=table), regions=regions), stats


def _skipped(found: Survey, failed: dict[int, list[str]], options: Options) -> list[str]:
    """The ``failed`` rows' problems, if the cohort may go without those rows."""
    labels = found.people.labels
    skipped = list(dict.fromkeys(f"{labels[row]}: {problem}" for row in sorted(failed) for problem in failed[row]))
    if found.problems or len(failed) == len(labels):
        raise InputError.listing(found.problems + skipped)
    if skipped and not options.skip_failed:
        advice = "Nothing was written. To go on without these scans, use --skip-failed (skip_failed=True)."
        raise InputError(f"{InputError.listing(skipped)}\n{advice}")
    return skipped


def _cohort(
    cls: Callable[..., CohortContents], folder: Path, found: Survey, rows: Sequence[int], **parts: Any
) -> CohortContents:
    """The cohort of those ``rows``, whose maps are in ``folder``."""
    people = found.people
    cohort = cls(
        people.table.iloc[rows],
        store.StoredMaps(folder / store.MAPS),
        id=people.id,
        visit=people.visit,
        regions=found.regions.iloc[rows],
        simulated=is_simulated(people.table),
        follow_up=found.follow_up,
        **parts,
    )
    _group_scans_by_person(cohort)
    return cohort


def _atlas(options: Options, found: Survey, home: Path, order: int) -> Atlas | None:
    """The user's own regions on fsaverage."""
    if options.atlas is None:
        return None
    if isinstance(options.atlas, Atlas):
        atlas = options.atlas.at_order(order)
    else:
        atlas = read_atlas(*atlas_files(Pattern(options.atlas, found.people, home), options.hemisphere), order=order)
    run = cortex(order).pieces[options.hemisphere] if options.hemisphere else slice(None)
    return Atlas(atlas.labels[run], atlas.names)


def _add_atlas_thickness(cohort: CohortContents) -> None:
    """The mean thickness in each of the user's own regions, in place of a same-named region's from FreeSurfer."""
    kinds = [feature_kind(name) for name in cohort.features]
    if cohort.atlas is None or "thickness" not in kinds:
        return
    names, members = region_members(cohort.surface, cohort.atlas)
    weights = members * cohort.surface.vertex_areas
    sums = np.vstack([(weights @ block[..., kinds.index("thickness")].T).T for block in cohort.blocks()])
    means = pd.DataFrame(sums / weights.sum(axis=1), columns=[f"thickness:{name}" for name in names])
    cohort.regions = pd.concat([cohort.regions.drop(columns=means.columns, errors="ignore"), means], axis=1)


def _group_scans_by_person(cohort: CohortContents) -> None:
    """Where ids name scans, as OAS1_0061_MR2 does, key rows by person, so that no split parts a person's scans."""
    ids = cohort.table[cohort.id_column]
    persons = persons_behind(ids)
    if persons.nunique() == ids.nunique():
        return
    name = "person" if "person" not in cohort.table else f"person of {cohort.id_column}"
    cohort.table.insert(0, name, persons)
    if cohort.follow_up is not None:
        cohort.follow_up[name] = persons_behind(cohort.follow_up[cohort.id_column])
    cohort.notes["remarks"].append(f"{cohort.id_column} names scans, so the new column {name!r} says whose they are.")
    cohort.id_column, cohort.visit_column = name, cohort.id_column
