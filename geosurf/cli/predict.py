"""``geosurf predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, finish


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[
        Path, Option(help="A table with a row per scan. A segmenter's files go into a folder of that name.")
    ] = Path("predictions.csv"),
    formats: Annotated[
        list[str] | None,
        Option("--format", help="For a segmenter's labels: gii, annot, label, mgh or cifti; repeatable."),
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Predict every scan of a cohort with a trained model."""
    from geosurf.data.cohort import Cohort
    from geosurf.estimators.predicting import write_predictions
    from geosurf.models.run import FAMILIARITY, Run

    people, opened = Cohort.open(cohort), Run.load(run)
    table, written = write_predictions(opened, people, out, formats=formats, device=device, overwrite=overwrite)
    if seen := table[FAMILIARITY].isin(["yes", "related"]).sum():
        print(
            f"{seen:,} scans are of people whom the model was trained on, or of their relatives, and say nothing of "
            f"its accuracy. The column {FAMILIARITY} marks them."
        )
    if not opened.knows_everyone:
        print(f"Whom the model was trained on is not recorded here, so {FAMILIARITY} may be unknown.")
    wrote = f"{len(table):,} predictions to {' and '.join(map(str, written))}"
    finish(wrote, "report", run, cohort, "--out", "reports")
