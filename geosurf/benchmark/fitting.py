"""One model trained once, and everything that is measured of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Imported now so that loading Lightning does not count towards the first fit's time and memory.
import geosurf.training.fit  # noqa: F401
from geosurf.benchmark.protocols import Split
from geosurf.benchmark.store import Fit
from geosurf.benchmark.tasks import Problem
from geosurf.benchmark.usage import measured
from geosurf.data.splits import Rows
from geosurf.errors import GeosurfError
from geosurf.estimators.base import SurfaceEstimator


def try_out(estimator: SurfaceEstimator, problem: Problem, split: Split, checkpoint: Path | None) -> Fit:
    """Train on the training rows, and give the ``merit`` on the validation rows. No test row is read."""
    usage, _ = _train(estimator, problem, split, checkpoint, reserved=True)
    task = problem.targets.task
    found = task.scores(split.values[split.validation], _outputs(estimator, problem, split.validation))
    return Fit({"merit": task.merit(found), **usage})


def fit_and_test(estimator: SurfaceEstimator, problem: Problem, split: Split, checkpoint: Path | None) -> Fit:
    """Train without the test rows, and predict them and the validation rows."""
    usage, validation = _train(estimator, problem, split, checkpoint, reserved=split.reserved)
    if estimator.run_.init is not None and (seen := estimator.run_.init.saw(problem.cohort[split.test]).sum()):
        raise GeosurfError(f"init has seen {seen:,} of the test scans. Pretrain within each fold, with init = {{}}.")
    rows = np.concatenate([validation, split.test])
    truth, predicted = problem.targets.task.tally(split.values[rows], _outputs(estimator, problem, rows))
    outputs = pd.DataFrame(predicted).add_prefix("output_")
    part = np.repeat(["validation", "test"], [len(validation), len(split.test)])
    predictions = problem.rows_table(rows, truth).assign(part=part).join(outputs)
    net = estimator.trained_.predictor
    facts = {"parameters": sum(each.numel() for each in net.parameters()), **usage, **_patches_kept(estimator)}
    return Fit(facts, predictions, estimator.history_)


def _train(
    estimator: SurfaceEstimator, problem: Problem, split: Split, checkpoint: Path | None, *, reserved: bool
) -> tuple[dict[str, Any], Rows]:
    """What training cost, and the rows that were held out of it for validation."""
    rows = np.union1d(split.train, split.validation)
    validation = np.searchsorted(rows, split.validation) if reserved else None
    with measured() as usage:
        estimator.fit(*problem.scans(split, rows), validation=validation, checkpoint=checkpoint)
    history, parts = estimator.history_, estimator.split_
    assert history is not None and parts is not None
    # A fit that was resumed has spent part of its time in an earlier process.
    seconds = max(usage["seconds"], float(history["seconds"].sum()))
    return {**usage, "seconds": seconds, "epochs": len(history)}, rows[parts["part"] == "validation"]


def _outputs(estimator: SurfaceEstimator, problem: Problem, rows: Rows) -> NDArray[np.float64]:
    outputs = estimator.outputs(problem.cohort[rows])
    if not np.isfinite(outputs).all():
        raise GeosurfError("The model predicts values that are not finite.")
    return outputs


def _patches_kept(estimator: SurfaceEstimator) -> Mapping[str, Any]:
    """The patches at which a prototype has a weight, and how many patches the surface has."""
    if (prototypes := estimator.prototypes_) is None:
        return {}
    kept = np.unique(prototypes["patch"][prototypes["weight"] != 0])
    return {"kept": kept.tolist(), "patches": int(estimator.trained_.net.backbone.layout.on_surface.sum())}
