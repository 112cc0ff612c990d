"""``geosurf prepare``."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from geosurf.cli.options import Columns, Overwrite, Where, finish, named_texts, names


def _option(text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, show_default=False)


def command(
    table: Annotated[Path, typer.Argument(help="Participants or scans: CSV, TSV or xlsx.")],
    out: Annotated[Path, typer.Option(help="The cohort's folder.")] = Path("cohort"),
    id: Annotated[str | None, _option("The column that identifies people, if its name is not a usual one.")] = None,
    visit: Annotated[str | None, _option("The column that tells a person's scans apart.")] = None,
    family: Annotated[
        str | None, _option("The column that identifies families, if its name is not a usual one.")
    ] = None,
    maps: Annotated[
        list[str] | None,
        _option("A feature's files: 'thickness=maps/{id}_{hemi}.mgh'. Repeat for more.", "--map", metavar="NAME=PATH"),
    ] = None,
    meshes: Annotated[
        list[str] | None,
        _option(
            "People's own shapes: 'shapes/{id}.ply'. For several structures, repeat as NAME=PATH.",
            "--mesh",
            metavar="PATH",
        ),
    ] = None,
    keep_size: Annotated[bool, typer.Option(help="With --mesh: align without scaling everyone to one size.")] = True,
    subjects_dir: Annotated[Path | None, _option("FreeSurfer's or FastSurfer's subjects directory.")] = None,
    bids: Annotated[Path | None, _option("fMRIPrep's or sMRIPrep's derivatives folder.")] = None,
    features: Annotated[
        list[str] | None,
        _option("Measures to read. Default: thickness,curv,sulc where present.", "--features", "--feature"),
    ] = None,
    folder: Annotated[str | None, _option("A scan's folder in --subjects-dir, such as '{id}_T1'.")] = None,
    native: Annotated[bool, _option("Resample native maps even where there are -qcache maps.", "--native")] = False,
    sphere: Annotated[str | None, _option("The maps' sphere, registered to fsaverage: 'spheres/{H}.surf.gii'.")] = None,
    surface: Annotated[
        str | None,
        _option("Keep the maps on their own template: its mesh, 'tpl/{H}.surf.gii', or a cohort or run that has it."),
    ] = None,
    inflated: Annotated[str | None, _option("With --surface: its inflated mesh, on which figures are drawn.")] = None,
    structure: Annotated[
        str | None, _option("With --surface or --mesh: what reports call it, such as hippocampus.")
    ] = None,
    mask: Annotated[
        str | None, _option("The vertices that carry data: a .label file, or a map that is 0 elsewhere.")
    ] = None,
    hemisphere: Annotated[str | None, _option("lh or rh, to use one hemisphere alone.")] = None,
    stack_order: Annotated[
        Path | None, _option("The ids of a stack's maps, in order: a list, table or FSGD file.")
    ] = None,
    vertex_order: Annotated[str | None, _option("'nested': small maps are the first vertices of fsaverage5.")] = None,
    smoothed: Annotated[float | None, _option("The FWHM in mm by which the files are already smoothed.")] = None,
    fwhm: Annotated[float | None, _option("Smooth to this FWHM in mm.")] = None,
    smoother: Annotated[
        str | None, _option("freesurfer or heat. Default: FreeSurfer's on fsaverage, heat diffusion on --surface.")
    ] = None,
    order: Annotated[int | None, _option("The icosphere's order. Default: the files' own, up to 6.")] = None,
    tables: Annotated[
        list[Path] | None,
        _option("Another table to join by id, such as asegstats2table's. Repeat for more.", "--table"),
    ] = None,
    visits: Annotated[Path | None, _option("A table of follow-up visits, with or without scans.")] = None,
    columns: Columns = None,
    where: Where = None,
    stats: Annotated[str | None, _option("Each scan's folder of .stats files: 'stats/{id}'.")] = None,
    parcellation: Annotated[str | None, _option("dk or dkt. Default: the one that most scans have.")] = None,
    atlas: Annotated[str | None, _option("Your own regions: 'labels/{hemi}.mine.annot'.")] = None,
    labels: Annotated[
        list[str] | None,
        _option(
            "Labels to segment: 'lesion=masks/{id}_{hemi}.label'. Repeat for more.", "--label", metavar="NAME=PATH"
        ),
    ] = None,
    template_check: Annotated[bool, typer.Option(help="Refuse maps that look reordered or swapped.")] = True,
    smoothing_check: Annotated[
        bool, typer.Option(help="Refuse to train on classes that seem to have been smoothed differently.")
    ] = True,
    skip_failed: Annotated[
        bool, _option("Leave out the scans that have problems, and list them.", "--skip-failed")
    ] = False,
    jobs: Annotated[int | None, _option("Processes. Default: for long work, the cores, up to 8.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Read a table and everyone's maps into a cohort, or without maps the tables' regional measures.

    After an interruption, the same command goes on from there.
    """
    options = dict(locals(), tables=tables or [], columns=named_texts(columns, "--column", "impaired=CDR > 0"))
    options["maps"] = named_texts(maps, "--map", "thickness=maps/{id}_{hemi}.mgh")
    options["labels"] = named_texts(labels, "--label", "lesion=masks/{id}_{hemi}.label")
    if any(re.match(r"[\w -]+=", text) for text in meshes or ()):
        options["meshes"] = named_texts(meshes, "--mesh", "amygdala=shapes/{id}.vtk")
    options["features"] = features and names(",".join(features))

    from geosurf.data.cohort import Cohort
    from geosurf.data.summary import class_columns

    if surface and Path(surface).is_dir():
        from geosurf.models.surfaces import stored_surface

        options["surface"] = stored_surface(surface)
    cohort = Cohort.from_files(**options)
    print(cohort.summary())
    targets = sorted(
        [*cohort.labels, *class_columns(cohort), "COLUMN"], key=lambda name: name not in options["columns"]
    )
    finish(str(out), "train", out, "--target", targets[0], "--out", "run")
