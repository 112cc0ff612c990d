"""``geosurf explain``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, Seed, Target, finish, pairs


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="A folder for the maps, tables and picture.")] = Path("explanations"),
    method: Annotated[
        str | None,
        Option(
            help="evidence, lrp, lrp-epsilon, lrp-gamma, integrated-gradients, gradient-shap, saliency, occlusion or "
            "rollout. By default the head's own evidence, or else the backbone's method."
        ),
    ] = None,
    target: Target = None,
    option: Annotated[list[str] | None, Option(help="NAME=VALUE for the method, such as alpha=2; repeatable.")] = None,
    cross_fit: Annotated[
        int | None,
        Option(help="Train the run's settings on this many folds, so that no model explains a person it learned from."),
    ] = None,
    group: Annotated[str | None, Option(help="The column whose groups get mean maps; by default the target.")] = None,
    format: Annotated[
        Literal["both", "gii", "mgh", "cifti", "vtk", "txt"],
        Option(help="Of the maps. both is GIFTI and one more: MGH on fsaverage, CIFTI on fs_LR, VTK on other meshes."),
    ] = "both",
    each_scan: Annotated[bool, Option(help="Write each scan's map, and not only the groups'.")] = True,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Show which places drove each prediction: maps for each person and group, tables by region, and a picture."""
    from geosurf.data.cohort import Cohort
    from geosurf.report.explanations import PICTURE, write_explanations

    people = Cohort.open(cohort)
    written = write_explanations(
        run,
        people,
        out,
        method=method,
        target=target,
        options=pairs(option),
        cross_fit=cross_fit,
        group=group,
        formats=None if format == "both" else (format,),
        each_scan=each_scan,
        device=device,
        seed=seed,
        overwrite=overwrite,
    )
    for caution in written.cautions:
        print(caution)
    wrote = f"{written.title} in {len(people):,} scans to {out}"
    if cross_fit:
        finish(f"{wrote}; see {PICTURE}", "analyze", cohort, "--relevance", out, "--out", "analysis")
    else:
        finish(f"{wrote}; see {PICTURE}", "report", run, cohort, "--out", "reports")
