"""The steps of preparing, in order."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from geosurf.anatomy.atlas import Atlas
from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.region_surface import DRAWN_ORDER
from geosurf.anatomy.regions import region_members
from geosurf.data import store
from geosurf.data.contents import CohortContents
from geosurf.data.preparation import review
from geosurf.data.preparation.bids import located
from geosurf.data.preparation.labels import read_label_maps
from geosurf.data.preparation.loading import loader_for
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.recipe import Recipe, recipe_for
from geosurf.data.preparation.regional import choose_inputs
from geosurf.data.preparation.survey import Survey, survey
from geosurf.data.preparation.template import atlas_files
from geosurf.data.preparation.writing import MapWriter
from geosurf.data.regional import as_maps
from geosurf.errors import InputError
from geosurf.io.atlases import read_atlas
from geosurf.io.ids import persons_behind
from geosurf.mesh.mesh import Mesh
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
    maps = parts["maps"]
    if 4 * np.prod(maps.shape) > _IN_MEMORY_BYTES:
        weakref.finalize(maps, shutil.rmtree, scratch, ignore_errors=True)
    else:
        parts["maps"] = maps[np.arange(maps.shape[0])]
        shutil.rmtree(scratch, ignore_errors=True)
    return cls(**parts)


def _prepare_into(cls: Callable[..., CohortContents], out: PathLike, table: Table, options: Options) -> dict[str, Any]:
    check_free(out, overwrite=options.overwrite)
    options = located(options)
    found, home = survey(table, options), home_of(table)
    if not options.has_maps:
        with new_folder(out, overwrite=options.overwrite) as staging:
            _write_regions(cls, staging, found, _atlas(options, found, home, DRAWN_ORDER), options)
        return store.read_folder(out)
    recipe, reader = recipe_for(found.plan, found.people, options, home)
    surface = recipe.surface()
    atlas = surface.atlas if recipe.template else _atlas(options, found, home, recipe.order)
    with new_folder(out, overwrite=options.overwrite, resume=recipe.digest()) as staging:
        _write(cls, staging, found, recipe, reader, surface, atlas, options, home)
    return store.read_folder(out)


def _write(
    cls: Callable[..., CohortContents],
    folder: Path,
    found: Survey,
    recipe: Recipe,
    reader: MapReader,
    surface: Mesh,
    atlas: Atlas | None,
    options: Options,
    home: Path,
) -> None:
    plan, labels = found.plan, found.people.labels
    writer = MapWriter(folder, loader_for(recipe, reader), len(labels), surface.n_vertices)
    found, stats = _with_stats(found, options)
    order = None if recipe.template else recipe.order
    label_maps, unreadable = read_label_maps(
        options.labels or {}, found, surface, order, home, progress=options.progress
    )
    scans = {row: scan for row, scan in enumerate(plan.scans) if isinstance(scan, ScanFiles)}
    written, failed = writer.write(scans, options.jobs, progress=options.progress)
    for problems in (found.failed, stats.problems, unreadable, review.mixed_conventions(written, plan.features)):
        for row, problem in problems.items():
            failed.setdefault(row, []).append(problem)
    written = {row: entry for row, entry in written.items() if row not in failed}
    skipped = _skipped(found, failed, options)

    rows, remarks = list(written), found.notes
    writer.keep(rows)
    if writer.resumed:
        remarks.append(f"{writer.resumed:,} scans were kept from an interrupted run.")
    if lacking := [labels[row] for row in stats.incomplete if row in written]:
        remarks.append(f"{len(lacking):,} scans lack .stats files that others have, such as {lacking[0]}.")
    outliers = [f"{labels[row]}: {reason}" for row, reason in review.outliers(written, recipe).items()]
    remarks += dict.fromkeys(remark for each in recipe.smoothings if (remark := each.remark))
    provenance = review.provenance_of(written, plan, recipe) | {"parcellation": stats.parcellation}
    if options.hemisphere and not recipe.template:
        provenance |= {"hemisphere": options.hemisphere, "order": recipe.order}
    if not options.smoothing_check:
        provenance["smoothing_check"] = False
    cohort = _cohort(
        cls,
        folder,
        found,
        rows,
        features=plan.features,
        surface=surface,
        atlas=atlas,
        provenance=provenance,
        notes={"skipped": skipped, "outliers": outliers, "remarks": remarks},
        labels={name: each[rows] for name, each in label_maps.items()},
    )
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
