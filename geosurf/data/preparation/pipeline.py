"""The steps of preparing, in order."""

import hashlib
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pandas as pd

from geosurf import __version__
from geosurf.anatomy.atlas import Atlas
from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.regions import region_members
from geosurf.data import store
from geosurf.data.cohort import Cohort
from geosurf.data.preparation import review
from geosurf.data.preparation.loading import Loader
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.picking import MapReader
from geosurf.data.preparation.plan import ScanFiles
from geosurf.data.preparation.recipe import recipe_for
from geosurf.data.preparation.survey import Survey, survey
from geosurf.data.preparation.writing import MapWriter
from geosurf.errors import InputError
from geosurf.io.ids import persons_behind
from geosurf.io.surfaces import read_atlas
from geosurf.storage import PathLike, check_free, new_folder
from geosurf.tables.faults import naming_rows
from geosurf.tables.joins import merged
from geosurf.tables.people import Table, home_of, is_simulated
from geosurf.tables.stats import gather_stats
from geosurf.tables.study import with_head_size

_IN_MEMORY_BYTES = 2**28


def prepare(table: Table, options: Options) -> Cohort:
    """See :meth:`Cohort.from_files`."""
    if options.out is not None:
        return _prepare_into(options.out, table, options)
    scratch = tempfile.mkdtemp(prefix="geosurf-")
    try:
        cohort = _prepare_into(Path(scratch, "cohort"), table, options)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    if 4 * np.prod(cohort.shape) > _IN_MEMORY_BYTES:
        weakref.finalize(cohort._maps, shutil.rmtree, scratch, ignore_errors=True)
    else:
        cohort._maps = cohort.read()
        shutil.rmtree(scratch, ignore_errors=True)
    return cohort


def _prepare_into(out: PathLike, table: Table, options: Options) -> Cohort:
    check_free(out, overwrite=options.overwrite)
    found, reader = survey(table, options), MapReader()
    loader = Loader(recipe_for(found.plan, options, reader), reader)
    fingerprint = hashlib.sha256(repr((__version__, loader.recipe)).encode()).hexdigest()
    with new_folder(out, overwrite=options.overwrite, resume=fingerprint) as staging:
        _write(staging, found, loader, _atlas(options, found, home_of(table), loader.recipe.order), options)
    return Cohort.open(out)


def _write(folder: Path, found: Survey, loader: Loader, atlas: Atlas | None, options: Options) -> None:
    plan, people, labels = found.plan, found.people, found.people.labels
    writer = MapWriter(folder, loader, len(labels))
    stats = gather_stats(plan.stats or [None] * len(labels), options.parcellation, progress=options.progress)
    regions = merged(stats.regions, found.regions, labels, "The .stats files and the tables", found.problems)
    with naming_rows(people.name, labels):
        table = with_head_size(people.table, stats.etiv)
    scans = {row: scan for row, scan in enumerate(plan.scans) if isinstance(scan, ScanFiles)}
    written, failed = writer.write(scans, options.jobs, progress=options.progress)
    for problems in (found.failed, stats.problems, review.mixed_conventions(written, plan.features)):
        for row, problem in problems.items():
            failed.setdefault(row, []).append(problem)
    written = {row: entry for row, entry in written.items() if row not in failed}
    skipped = list(dict.fromkeys(f"{labels[row]}: {problem}" for row in sorted(failed) for problem in failed[row]))
    if found.problems or not written:
        raise InputError.listing(found.problems + skipped)
    if skipped and not options.skip_failed:
        advice = "Nothing was written. To go on without these scans, use --skip-failed (skip_failed=True)."
        raise InputError(f"{InputError.listing(skipped)}\n{advice}")

    rows, remarks = list(written), found.notes
    writer.keep(rows)
    if writer.resumed:
        remarks.append(f"{writer.resumed:,} scans were kept from an interrupted run.")
    if lacking := [labels[row] for row in stats.incomplete if row in written]:
        remarks.append(f"{len(lacking):,} scans lack .stats files that others have, such as {lacking[0]}.")
    if copies := [f"{labels[row]} and {labels[original]}" for row, original in review.copies(written).items()]:
        remarks.append(f"{len(copies):,} scans have the very same maps as another, as {copies[0]} do.")
    outliers = [f"{labels[row]}: {reason}" for row, reason in review.outliers(written, plan.features).items()]
    cohort = Cohort(
        table.iloc[rows],
        store.StoredMaps(folder / store.MAPS),
        plan.features,
        cortex(loader.recipe.order),
        id=people.id,
        visit=people.visit,
        regions=regions.iloc[rows],
        simulated=is_simulated(table),
        follow_up=found.follow_up,
        atlas=atlas,
        provenance={**review.provenance_of(written, plan, loader.recipe), "parcellation": stats.parcellation},
        notes={"skipped": skipped, "outliers": outliers, "remarks": remarks},
    )
    _group_scans_by_person(cohort)
    _add_atlas_thickness(cohort)
    store.write_description(folder, cohort)


def _atlas(options: Options, found: Survey, home: Path, order: int) -> Atlas | None:
    if options.atlas is None or isinstance(options.atlas, Atlas):
        return options.atlas and options.atlas.at_order(order)
    pattern = Pattern(options.atlas, found.people, home)
    if pattern.varies or not pattern.has_sides:
        raise InputError(
            f"An atlas is one pair of files for everyone, such as {{hemi}}.mine.annot; got {options.atlas}."
        )
    return read_atlas(*pattern.pair(0), order=order)


def _add_atlas_thickness(cohort: Cohort) -> None:
    """The mean thickness in each of the user's own regions, in place of a same-named region's from FreeSurfer."""
    kinds = [feature_kind(name) for name in cohort.features]
    if cohort.atlas is None or "thickness" not in kinds:
        return
    names, members = region_members(cohort.surface, cohort.atlas)
    weights = members * cohort.surface.vertex_areas
    sums = np.vstack([(weights @ block[..., kinds.index("thickness")].T).T for block in cohort.blocks()])
    means = pd.DataFrame(sums / weights.sum(axis=1), columns=[f"thickness:{name}" for name in names])
    cohort.regions = pd.concat([cohort.regions.drop(columns=means.columns, errors="ignore"), means], axis=1)


def _group_scans_by_person(cohort: Cohort) -> None:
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
