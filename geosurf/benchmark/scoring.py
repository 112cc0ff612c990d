"""Scores of held-out predictions, and their spread under a bootstrap of the people."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from geosurf.tasks.base import Task
from geosurf.tasks.classification import rankings

DRAWS = 1000
_BINS = 10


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
        found |= calibration(*unpack(predictions))
        if predictions["site"].nunique() > 1:
            found["within_site_auc"] = within_site_auc(predictions)
    return found


def calibration(truth: NDArray[np.float64], outputs: NDArray[np.float64]) -> dict[str, float]:
    """The Brier score and the expected calibration error of the chosen class in ten bins.

    Every class counts alike, since the models are trained so. With two classes the Brier score is the usual one, which
    is 0.25 for an answer of 0.5.
    """
    labels = truth.astype(int)
    weights = 1 / np.bincount(labels)[labels] / len(np.unique(labels))
    errors = np.square(outputs - np.eye(outputs.shape[1])[labels]).sum(axis=1) / 2
    confidence = outputs.max(axis=1)
    gaps = weights * ((outputs.argmax(axis=1) == labels) - confidence)
    by_bin = np.bincount(np.minimum(confidence * _BINS, _BINS - 1).astype(int), gaps)
    return {"brier": float(weights @ errors), "ece": float(np.abs(by_bin).sum())}


def within_site_auc(predictions: pd.DataFrame) -> float:
    """The AUC over pairs from one site, which knowing the site can't raise. NaN if no site has two classes."""
    right = pairs = 0.0
    for _, site in predictions.groupby("site"):
        for ranked, compared in rankings(*unpack(site), np.ones((1, len(site)))):
            right, pairs = right + ranked[0], pairs + compared[0]
    return float(right / pairs) if pairs else np.nan


def site_scores(task: Task, predictions: pd.DataFrame) -> dict[str, float]:
    """One site's scores. A model that has learned the site calls its controls patients, or its patients controls."""
    truth, outputs = unpack(predictions)
    if not task.classes:
        bias = {"bias": float(np.mean(outputs[:, 0] - truth))} if task.main_score == "mae" else {}
        return {"scans": len(truth), task.main_score: task.scores(truth, outputs)[task.main_score], **bias}
    right, patient = pd.Series(outputs.argmax(axis=1) == truth), truth > 0
    found = {"specificity": right[~patient].mean(), "sensitivity": right[patient].mean()}
    if len(np.unique(truth)) == outputs.shape[1]:
        found |= {name: value for name, value in task.scores(truth, outputs).items() if name != "f1"}
    return {"scans": len(truth), "patient_share": patient.mean(), **found}


def person_weights(count: int) -> NDArray[np.float32]:
    """[draws, people] how often each is drawn. It is never quite 0, so that no small fold can lose a class."""
    random = np.random.default_rng(0)
    drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    return np.fromiter(drawn, (np.float32, count), DRAWS) + np.float32(1e-7)


def weighted_scores(task: Task, predictions: pd.DataFrame, weights: NDArray[np.float32]) -> dict[str, Any]:
    """[draws] the task's main scores, with people weighted by each row of ``weights``."""
    return task.resampled(*unpack(predictions), weights[:, predictions["person"]].astype(float))
