"""``geosurf faithfulness``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, Seed, Target, finish


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="A folder for the table and the deletion curves.")] = Path("faithfulness"),
    method: Annotated[list[str] | None, Option(help="A method to measure; repeatable. By default all.")] = None,
    target: Target = None,
    pattern: Annotated[
        str | None, Option(help="Maps of where the disease is known to be, such as '{hemi}.pattern.mgh'.")
    ] = None,
    scans: Annotated[int, Option(help="The most scans to measure on.")] = 16,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Measure how faithful each attribution method is to a trained model, on people it did not train on."""
    from geosurf.attribution.assessment import assess_run
    from geosurf.data.cohort import Cohort

    result = assess_run(
        run,
        Cohort.open(cohort),
        out,
        method,
        target=target,
        pattern=pattern,
        scans=scans,
        device=device,
        seed=seed,
        overwrite=overwrite,
        progress=True,
    )
    print(result.summary())
    following = ("explain", run, cohort, "--method", result.best_method, "--out", "explanations")
    finish(f"the table and the deletion curves to {out}", *following)
