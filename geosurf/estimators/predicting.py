"""A run's predictions for a cohort, as files."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError, some
from geosurf.io import write_table
from geosurf.models.hardware import choose_device
from geosurf.models.run import Run
from geosurf.storage import new_file


def write_predictions(
    run: Run, cohort: Cohort, out: Path, *, formats: Sequence[str] | None, device: str, overwrite: bool
) -> tuple[pd.DataFrame, list[Path]]:
    """Write a table with a row per scan to ``out``, and return it with the paths that were written.

    Labels at each vertex go into the folder of that name without its ending, which holds the table too. A scan
    that lacks a covariate for which the model adjusts is left out, with a warning, and does not hold up the others.
    """
    cohort = _adjustable(run, cohort)
    if not run.model.task.per_vertex:
        if formats:
            raise InputError(f"--format is for labels at each vertex, and this model predicts {run.model.target}.")
        with new_file(out, overwrite=overwrite) as staging:
            run.model.net.to(choose_device(device))
            table = run.prediction_table(cohort, run.model.predict(cohort, progress=True))
            if run.model.subtypes and run.model.subtypes.split:
                table = table.assign(**run.model.subtype_columns(run.model.cohort_of(cohort, check_values=False)))
            write_table(table, staging)
        return table, [out]

    # Estimators load scikit-learn, which other predictions do without.
    from geosurf.estimators.loading import restore
    from geosurf.estimators.segmenter import SurfaceSegmenter

    if not isinstance(segmenter := restore(run).set_params(device=device), SurfaceSegmenter):
        raise InputError(f"This model is for {run.model.task.summary()}, and predicts neither a target nor labels.")
    folder = out.with_suffix("") if out.suffix.lower() in (".csv", ".tsv", ".xlsx") else out
    with nullcontext() if folder == out else new_file(out, overwrite=overwrite) as beside:
        table = segmenter.write(cohort, folder, formats=formats, overwrite=overwrite)
        if beside:
            write_table(table, beside)
    return table, list(dict.fromkeys([out, folder]))


def _adjustable(run: Run, cohort: Cohort) -> Cohort:
    if run.model.adjustment is None:
        return cohort
    complete = (design := run.model.adjustment.design).complete(cohort)
    if complete.all() or not complete.any():
        return cohort
    lacking = [each.name for each in design.covariates if each.varies and each.column(cohort).isna().any()]
    warnings.warn(
        f"No prediction for {some(dict.fromkeys(cohort.ids[~complete]), 20)}: {' or '.join(lacking)} is missing, and "
        "the model adjusts for it. Fill it in to have one.",
        stacklevel=3,
    )
    return cohort[complete]
