"""Explaining a whole cohort into a folder, by a run's own model or by cross-fitting its settings."""

import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from geosurf.attribution.cohort import CohortExplainer
from geosurf.data.cohort import Cohort
from geosurf.data.fingerprint import fingerprint
from geosurf.data.targets import looks_continuous, thirds
from geosurf.errors import InputError
from geosurf.estimators.crossfit import CrossFit
from geosurf.explanation.files import Written, write_explanation
from geosurf.io import write_table
from geosurf.io.results import formats_for
from geosurf.models.hardware import choose_device
from geosurf.models.run import Run
from geosurf.progress import track
from geosurf.storage import PathLike, new_folder


@contextmanager
def explain_run(
    run: PathLike,
    cohort: Cohort,
    out: PathLike,
    *,
    method: str | None = None,
    target: Any = None,
    options: Mapping[str, Any] | None = None,
    cross_fit: int | None = None,
    group: str | None = None,
    formats: Sequence[str] | None = None,
    each_scan: bool = True,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Iterator[Written]:
    """Write the explanations of ``cohort``, which appear at ``out`` when the block ends, in constant memory.

    Mean maps are made for each class, or each third, of the column ``group``, by default the target. With ``cross_fit``
    folds, the run's settings are fitted anew on this cohort, and an interrupted call resumes after its finished folds.
    """
    formats = formats_for(cohort.surface, formats)
    opened = Run.load(run)
    model = opened.model
    cohort = model.cohort_of(cohort)
    group = group or (model.target if model.target in cohort.table else None)
    groups = cohort.column(group) if group else None
    if groups is not None and looks_continuous(groups):
        groups = thirds(groups, groups.name)
    write = partial(write_explanation, groups=groups, formats=formats, each_scan=each_scan)
    if cross_fit is None:
        with new_folder(out, overwrite=overwrite) as staging:
            model.net.to(choose_device(device))
            parts = CohortExplainer(model, method, target, **(options or {})).batches(cohort, progress=True)
            yield write(parts, staging, held_out=opened.familiarity(cohort) == "no")
        return

    from geosurf.estimators.loading import load

    fit = CrossFit(load(run).set_params(device=device), cross_fit, method, target, options=options, random_state=seed)
    with cross_fitted(fit, cohort, out, overwrite=overwrite) as staging:
        fit.save(staging / "crossfit", overwrite=True)
        predictions = fit.runs_[0].model.prediction_table(cohort, fit.probabilities_.to_numpy())
        write_table(predictions.join(fit.observed_).assign(fold=fit.folds_), staging / "predictions.csv")
        parts = track(fit.batches(cohort), "Writing maps")
        yield write(parts, staging, held_out=np.ones(len(cohort), dtype=bool), relevance=fit.relevance_)


@contextmanager
def cross_fitted(fit: CrossFit, cohort: Cohort, out: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Fit the folds of a fitted estimator, and yield the folder that becomes ``out``. An interrupted call resumes."""
    assert fit.estimator is not None
    if (start := fit.estimator.initial_run()) is not None and (seen := int(start.saw(cohort).sum())):
        fit.estimator.set_params(init=_pretraining_in_each_fold(start, seen))
    job = fingerprint(cohort, fit.estimator.settings(), fit.estimator.trained_.target, fit.n_splits, fit.random_state)
    with new_folder(out, overwrite=overwrite, resume=job) as staging:
        fit.fit(cohort, checkpoints=staging / "checkpoints")
        yield staging
        shutil.rmtree(staging / "checkpoints")


def _pretraining_in_each_fold(start: Run, scans: int) -> dict[str, Any]:
    """The ``init`` that stands in for a pretraining which has seen people whom the folds hold out: its settings."""
    from geosurf.estimators.loading import restore

    seen = f"The pretraining (--init) has seen {scans:,} of these scans"
    if not start.model.task.self_supervised or start.init is not None:
        raise InputError(
            f"{seen}, so no fold could hold them out. It can't be repeated in each fold, as it learned a target or had "
            "an --init itself. Use a run that was trained without --init, or from one of --task reconstruction."
        )
    warnings.warn(
        f"{seen}, so each fold repeats it on its own training people. Scans that this cohort lacks take no part.",
        stacklevel=2,
    )
    return {name: value for name, value in restore(start).settings().items() if name != "task"}
