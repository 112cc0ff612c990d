"""A whole training run: hold people out, fit, score them, and write everything down."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from geosurf.data.cohort import Cohort
from geosurf.data.fingerprint import fingerprint
from geosurf.data.splits import PersonSplit, Rows, holdout, people_of
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.confounds import confound_warning, shareable
from geosurf.models.processes import Processes
from geosurf.models.run import Run
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.storage import PathLike, new_folder


@dataclass(frozen=True)
class TrainingResult:
    """What :func:`train_run` gives."""

    estimator: SurfaceEstimator
    """The model that was saved."""
    predictions: pd.DataFrame
    """A row per held-out scan: a prediction table with the ``observed`` targets and the ``fold``."""
    metrics: dict[str, float]
    """The scores of ``predictions``; empty if nobody was held out."""
    notes: list[str | None]
    """Which scans were kept together, and a warning if age, sex or site alone predict the target."""

    def sharing(self) -> str:
        """A sentence on what may be shared of the run."""
        scans = self.estimator.run_.rosters[0].scans
        if (people := scans.person[scans.seen].nunique()) < FEWEST_PEOPLE:
            return f"Keep all of it private: even its model/ part gives away the maps of only {people} people."
        return "Its model/ part can be shared; the rest names participants."

    def summary(self) -> str:
        """What was trained and how it scored, in a few lines."""
        model, history, split = self.estimator.trained_, self.estimator.history_, self.estimator.split_
        assert history is not None and split is not None
        kept = history["epoch"][history["kept"]].item()
        lines = [
            f"{'Simulated data. ' if model.simulated else ''}Trained {model.name} on "
            + model.task.summary()
            + (f", and kept epoch {kept} of {len(history)}." if kept else "."),
            "Scans: " + ", ".join(f"{count:,} {part}" for part, count in split["part"].value_counts().items()) + ".",
        ]
        if self.metrics:
            folds = self.predictions["fold"].nunique()
            lines.append(
                f"On {len(self.predictions):,} held-out scans{f' in {folds} folds' if folds > 1 else ''}: "
                + ", ".join(
                    f"{model.task.score_names.get(name, name)} {value:.3f}" for name, value in self.metrics.items()
                )
                + "."
            )
        return "\n".join(filter(None, [*lines, *self.notes]))


def train_run(
    estimator: SurfaceEstimator,
    cohort: Cohort,
    target: Any,
    out: PathLike,
    *,
    test_fraction: float = 0.15,
    folds: int | None = None,
    sample_weight: str | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """Write a run to ``out``, scored on people who took no part in its training. An interrupted run resumes.

    ``test_fraction`` of the people are held out. With ``folds``, everyone is instead scored once by cross-validation,
    and the saved model is then trained on them all.
    """
    targets = estimator.targets(cohort, target)
    settings = estimator.settings()
    known, seed = targets.known, settings["random_state"]
    start = estimator.initial_run()
    seen = np.zeros(len(known), dtype=bool) if start is None else start.saw(cohort[known])
    parts = _parts(cohort[known], targets[known].strata, seen, test_fraction, folds, seed)
    processes = Processes.launched()
    job = fingerprint(cohort, settings, targets.task, test_fraction, folds, sample_weight, processes.count)
    with new_folder(out, overwrite=overwrite, resume=job) if processes.writes else nullcontext() as staging:
        tables, tallies = [], []
        for fold, (train, test) in enumerate(parts):
            checkpoint = staging and staging / "checkpoints" / f"{fold}.safetensors"
            fitted = clone(estimator)
            fitted.fit(cohort, targets.only(known[train]), sample_weight=sample_weight, checkpoint=checkpoint)
            if len(rows := known[test]):
                task, values, predicted = targets.task, targets.values[rows], fitted.outputs(cohort[rows])
                tallies.append(task.tally(values, predicted))
                table = fitted.trained_.prediction_table(cohort[rows], predicted).set_index(rows)
                tables.append(table.assign(**task.observed(values), **task.scan_scores(*tallies[-1]), fold=fold))
        split = fitted.split_.assign(part=lambda table: table["part"].mask(table.index.isin(known[test]), "test"))
        predictions = pd.concat(tables) if tables else pd.DataFrame()
        metrics = targets.task.scores(*map(np.concatenate, zip(*tallies, strict=True))) if tables else {}
        predictions = predictions.sort_index()
        fitted.run_ = replace(
            fitted.run_, split=split, predictions=predictions.reset_index(drop=True) if tables else None
        )
        confounds = confound_warning(cohort, targets, known[train], estimator.adjust)
        fitted.trained_.confounds = shareable(confounds)
        result = TrainingResult(
            fitted, predictions, metrics, [*cohort.identity().reasons, _overlap(start, seen), confounds]
        )
        if staging:
            _write(result, staging)
    return result


def _parts(
    cohort: Cohort, strata: Any, seen: NDArray[np.bool_], test_fraction: float, folds: int | None, seed: int | None
) -> list[tuple[Rows, Rows]]:
    """The training and test rows of each fit. Those whom pretraining has ``seen`` always train."""
    everyone, people = np.arange(len(cohort)), people_of(cohort)
    new = everyone[~np.isin(people, people[seen])]
    if folds is not None:
        tests = [test for _, test in PersonSplit(folds, seed).split(cohort[new], strata[new])] if len(new) else []
        tests.append(everyone[:0])
    elif seen.any() and test_fraction * len(everyone) >= 0.8 * len(new):
        tests = [np.arange(len(new))]
    else:
        tests = holdout(cohort[new], strata[new], [test_fraction * len(everyone) / max(len(new), 1)], seed)[1:]
    return [(np.setdiff1d(everyone, new[test]), new[test]) for test in tests]


def _overlap(start: Run | None, seen: NDArray[np.bool_]) -> str | None:
    if start is not None and not start.knows_everyone:
        return "Whether the held-out people took part in the pretraining is unknown: init has no record of its people."
    return f"{seen.sum():,} scans are of people in the pretraining, so they were not held out." if seen.any() else None


def _write(result: TrainingResult, folder: Path) -> None:
    result.estimator.run_.write_into(folder)
    if result.metrics:
        defined = {name: None if np.isnan(value) else value for name, value in result.metrics.items()}
        about = {"held_out_scans": len(result.predictions), "simulated": result.estimator.trained_.simulated}
        (folder / "metrics.json").write_text(json.dumps(defined | about, indent=1) + "\n", encoding="utf-8")
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
