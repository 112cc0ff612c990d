"""``geosurf report``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from geosurf.cli.options import Overwrite, RunFolder, finish, pairs


def command(
    run: RunFolder,
    source: Annotated[Path, typer.Argument(help="A folder from `geosurf prepare`, or one person's FreeSurfer folder.")],
    out: Annotated[Path, Option(help="The folder to write.")] = Path("reports"),
    analysis: Annotated[
        Path | None, Option(help="A folder from `geosurf analyze`: adds findings and prognosis.")
    ] = None,
    person: Annotated[list[str] | None, Option(help="Report on this id alone; repeatable.")] = None,
    everyone: Annotated[bool, Option("--everyone", help="Report on each person, about 7 MB each.")] = False,
    visit: Annotated[str | None, Option(help="The visit to report on, in place of the latest.")] = None,
    method: Annotated[str | None, Option(help="The explanation method, such as lrp.")] = None,
    age: Annotated[float | None, Option(help="For a FreeSurfer folder: years at the scan.")] = None,
    sex: Annotated[str | None, Option(help="For a FreeSurfer folder: F or M.")] = None,
    field_strength: Annotated[float | None, Option(help="For a FreeSurfer folder: tesla.")] = None,
    value: Annotated[
        list[str] | None, Option(help="For a FreeSurfer folder: COLUMN=VALUE, as mmse=24; repeatable.")
    ] = None,
    fwhm: Annotated[
        float | None, Option(help="For a FreeSurfer folder: the training maps' smoothing, if unknown.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write HTML reports: on a cohort and one example person, on the people named, or on a new patient."""
    from geosurf.report.folder import report_on_folder

    given = {"age": age, "sex": sex, "field_strength": field_strength}
    values = {name: each for name, each in given.items() if each is not None}
    values |= pairs(value) or {}
    files = report_on_folder(
        run,
        source,
        out,
        values=values,
        fwhm=fwhm,
        everyone=everyone,
        people=person,
        visit=visit,
        analysis=analysis,
        method=method,
        overwrite=overwrite,
    )
    wrote = " and ".join(map(str, files)) if len(files) < 3 else f"{len(files):,} reports to {out}"
    if person or everyone or len(files) == 1:
        finish(wrote)
        print(f"Next: open {files[0]} in a browser.")
    else:
        chosen: list[str | Path] = ["--analysis", analysis] if analysis else []
        finish(f"{wrote}, to open in a browser.", "report", run, source, *chosen, "--everyone", "--out", f"{out}-all")
