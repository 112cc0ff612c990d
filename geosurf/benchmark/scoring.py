"""Scores of held-out predictions, and their spread under a bootstrap of the people."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from geosurf.stats import scores
from geosurf.stats.bootstrap import resamples
from geosurf.tasks.base import Task


def unpack(predictions: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The truth [n, ...] and the outputs [n, K]."""
    truth = predictions["truth"] if "truth" in predictions else predictions.filter(like="truth_")
    return truth.to_numpy(), predictions.filter(like="output_").to_numpy()


def folds_of(task: Task, predictions: pd.DataFrame, pooled: bool) -> list[pd.DataFrame]:
    """The parts whose scores are averaged: the folds, or all in one if they are too unlike or too small to score."""
    folds = [fold for _, fold in predictions.groupby("fold")]
    few = any(len(np.unique(unpack(fold)[0], axis=0)) < max(len(task.classes), 2) for fold in folds)
    return [predictions] if pooled or few else folds


def run_scores(task: Task, predictions: pd.DataFrame, pooled: bool) -> dict[str, float]:
    """The scores of one seed in one repeat, over all its folds."""
    folds = [unpack(fold) for fold in folds_of(task, predictions, pooled)]
    found = pd.DataFrame([task.scores(*fold) for fold in folds]).mean().to_dict()
    if task.classes:
        found["macro_f1"] = np.mean([f1_score(truth, p.argmax(axis=1), average="macro") for truth, p in folds])
        (truth, outputs), once = unpack(predictions), np.ones((1, len(predictions)))
        # Every class counts alike, since the models are trained so.
        further = scores.calibration(truth, outputs, scores.as_population(truth, once, np.ones(len(task.classes))))
        if predictions["site"].nunique() > 1:
            further["within_site_auc"] = scores.within_site_auc(truth, outputs, once, predictions["site"])
        found |= {name: float(value[0]) for name, value in further.items()}
    return found


def site_scores(task: Task, predictions: pd.DataFrame) -> dict[str, float]:
    """One site's scores. A model that has learned the site calls its controls patients, or its patients controls."""
    truth, outputs = unpack(predictions)
    if not task.classes:
        bias = {"bias": float(np.mean(outputs[:, 0] - truth))} if task.main_score == "mae" else {}
        return {"scans": len(truth), task.main_score: task.scores(truth, outputs)[task.main_score], **bias}
    found = {name: v[0] for name, v in scores.detection(truth, outputs, np.ones((1, len(truth)))).items()}
    if len(np.unique(truth)) == outputs.shape[1]:
        found |= {name: value for name, value in task.scores(truth, outputs).items() if name != "f1"}
    return {"scans": len(truth), "patient_share": np.mean(truth > 0), **found}


def person_weights(count: int) -> NDArray[np.float32]:
    """[draws, people] how often each is drawn. It is never quite 0, so that no small fold can lose a class."""
    return np.vstack([block.astype(np.float32) for block in resamples(np.arange(count))])[1:] + np.float32(1e-7)


def weighted_scores(task: Task, predictions: pd.DataFrame, weights: NDArray[np.float32]) -> dict[str, Any]:
    """[draws] the task's main scores, with people weighted by each row of ``weights``."""
    return task.resampled(*unpack(predictions), weights[:, predictions["person"]].astype(float))
