"""``geosurf adapt``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from geosurf.cli.options import Overwrite, RunFolder, finish


def command(
    run: RunFolder,
    cohort: Annotated[Path, Argument(help="The new site's cohort. If it has diagnoses, only its controls are used.")],
    out: Annotated[Path, Option(help="A folder for the adapted run.")] = Path("adapted"),
    overwrite: Overwrite = False,
) -> None:
    """Make a copy of a trained model for a new site or scanner, from a few of its controls and with no retraining."""
    from geosurf.data.cohort import Cohort
    from geosurf.estimators.loading import load
    from geosurf.storage import check_free

    check_free(out, overwrite=overwrite)
    load(run).adapt(Cohort.open(cohort)).save(out, overwrite=overwrite)
    finish(f"the run for the new site to {out}. Its controls now count as seen.", "predict", out, cohort)
