"""``geosurf explain``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, Seed, Target, finish, pairs, protect

MAX_GROUPS_DRAWN = 12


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
    format: Annotated[Literal["both", "gii", "mgh"], Option(help="GIFTI, FreeSurfer's MGH, or both.")] = "both",
    each_scan: Annotated[bool, Option(help="Write each scan's map, and not only the groups'.")] = True,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Show which cortex drove each prediction: maps for each person and group, tables by region, and a picture."""
    from geosurf.anatomy.cortex import Cortex
    from geosurf.data.cohort import Cohort
    from geosurf.estimators.explaining import explain_run

    protect(out, run, cohort)
    people = Cohort.open(cohort)
    with explain_run(
        run,
        people,
        out,
        method=method,
        target=target,
        options=pairs(option),
        cross_fit=cross_fit,
        group=group,
        formats=("gii", "mgh") if format == "both" else (format,),
        each_scan=each_scan,
        device=device,
        seed=seed,
        overwrite=overwrite,
    ) as explained:
        if on_cortex := isinstance(explained.last.surface, Cortex):
            from geosurf.report.surface import plot_surfaces

            # Signed evidence cancels in the mean of everyone, which is drawn only where there are no groups.
            drawn = dict(list(explained.means.items())[len(explained.means) > 1 :][:MAX_GROUPS_DRAWN])
            picture = plot_surfaces(drawn, title=f"Mean {explained.last.title}", units="relevance per vertex")
            picture.savefig(explained.folder / "groups.png")
    if seen := (~explained.scans["held_out"]).sum():
        print(
            f"The model may have trained on {seen:,} of these scans. For statistics on relevance, use --cross-fit 5, "
            "which explains everyone by a model that has not."
        )
    if explained.last.method == "evidence" and not cross_fit and (share := explained.remainder_share) >= 0.01:
        print(
            f"{share:.0%} of the differences between scans lies in terms that no map shows, such as whole-brain "
            "covariates (the remainder in scans.csv)."
        )
    wrote = f"{explained.last.title} in {len(people):,} scans to {out}"
    if not on_cortex:
        finish(wrote)
    elif cross_fit:
        finish(f"{wrote}; see groups.png", "analyze", cohort, "--relevance", out, "--out", "analysis")
    else:
        finish(f"{wrote}; see groups.png", "report", run, cohort, "--out", "reports")
