"""``geosurf predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, finish


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="A table with a row per scan.")] = Path("predictions.csv"),
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Predict every scan of a cohort with a trained model."""
    from geosurf.data.cohort import Cohort
    from geosurf.io import write_table
    from geosurf.models.hardware import choose_device
    from geosurf.models.run import FAMILIARITY, Run
    from geosurf.storage import new_file

    with new_file(out, overwrite=overwrite) as staging:
        people, opened = Cohort.open(cohort), Run.load(run)
        opened.model.net.to(choose_device(device))
        table = opened.prediction_table(people, opened.model.predict(people, progress=True))
        write_table(table, staging)
    if seen := table[FAMILIARITY].isin(["yes", "related"]).sum():
        print(
            f"{seen:,} scans are of people whom the model was trained on, or of their relatives, and say nothing of "
            f"its accuracy. The column {FAMILIARITY} marks them."
        )
    if not opened.knows_everyone:
        print(f"Whom the model was trained on is not recorded here, so {FAMILIARITY} may be unknown.")
    finish(f"{len(people):,} predictions to {out}", "explain", run, cohort, "--out", "explanations")
