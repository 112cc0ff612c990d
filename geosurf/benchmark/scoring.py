"""Scores of held-out predictions, and their spread under a bootstrap of the people."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from geosurf.estimators.metrics import scores, weighted_main_score

DRAWS = 1000
_BINS = 10


def unpack(predictions: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The truth [n] and the outputs [n, K]."""
    return predictions["truth"].to_numpy(), predictions.filter(like="output_").to_numpy()


def folds_of(predictions: pd.DataFrame, pooled: bool) -> list[pd.DataFrame]:
    """The parts whose scores are averaged: the folds, or all in one if they are too unlike or too small to score."""
    folds = [fold for _, fold in predictions.groupby("fold")]
    needed = unpack(predictions)[1].shape[1]
    return [predictions] if pooled or any(fold["truth"].nunique() < max(needed, 2) for fold in folds) else folds


def run_scores(predictions: pd.DataFrame, pooled: bool) -> dict[str, float]:
    """The scores of one seed in one repeat, over all its folds."""
    found = pd.DataFrame([_scores(*unpack(fold)) for fold in folds_of(predictions, pooled)]).mean().to_dict()
    truth, outputs = unpack(predictions)
    if outputs.shape[1] > 1:
        found |= calibration(truth, outputs)
        if predictions["site"].nunique() > 1:
            found["within_site_auc"] = within_site_auc(predictions)
    return found


def _scores(truth: NDArray[np.float64], outputs: NDArray[np.float64]) -> dict[str, float]:
    if outputs.shape[1] == 1:
        return scores(truth, outputs)
    return scores(truth, outputs) | {"macro_f1": float(f1_score(truth, outputs.argmax(axis=1), average="macro"))}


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
        for ranked, compared in _rankings(*unpack(site), np.ones((1, len(site)))):
            right, pairs = right + ranked[0], pairs + compared[0]
    return float(right / pairs) if pairs else np.nan


def site_scores(predictions: pd.DataFrame) -> dict[str, float]:
    """One site's scores. A model that has learned the site calls its controls patients, or its patients controls."""
    truth, outputs = unpack(predictions)
    if outputs.shape[1] == 1:
        errors = outputs[:, 0] - truth
        return {"scans": len(truth), "mae": np.abs(errors).mean(), "bias": errors.mean()}
    right, patient = pd.Series(outputs.argmax(axis=1) == truth), truth > 0
    found = {"specificity": right[~patient].mean(), "sensitivity": right[patient].mean()}
    if len(np.unique(truth)) == outputs.shape[1]:
        found |= {name: value for name, value in scores(truth, outputs).items() if name != "f1"}
    return {"scans": len(truth), "patient_share": patient.mean(), **found}


def person_weights(count: int) -> NDArray[np.float32]:
    """[draws, people] how often each is drawn. It is never quite 0, so that no small fold can lose a class."""
    random = np.random.default_rng(0)
    drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    return np.fromiter(drawn, (np.float32, count), DRAWS) + np.float32(1e-7)


def weighted_scores(predictions: pd.DataFrame, weights: NDArray[np.float32]) -> dict[str, NDArray[np.float64]]:
    """[draws] the balanced accuracy and AUC, or the MAE, with people weighted by each row of ``weights``."""
    (truth, outputs), weights = unpack(predictions), weights[:, predictions["person"]].astype(float)
    main = weighted_main_score(weights, truth, outputs)
    if outputs.shape[1] == 1:
        return {"mae": main}
    areas = [
        ranked / np.where(compared > 0, compared, np.nan) for ranked, compared in _rankings(truth, outputs, weights)
    ]
    return {"balanced_accuracy": main, "auc": np.mean(areas, axis=0)}


def _rankings(
    truth: NDArray[np.float64], outputs: NDArray[np.float64], weights: NDArray[np.floating]
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """For the disease, or for each class, against the rest: [draws] the pairs ranked rightly, and all pairs."""
    for label in [1] if outputs.shape[1] == 2 else range(outputs.shape[1]):
        own, score = truth == label, outputs[:, label]
        others = np.flatnonzero(~own)[np.argsort(score[~own])]
        below = np.pad(weights[:, others].cumsum(axis=1), ((0, 0), (1, 0)))
        lower, upper = np.searchsorted(score[others], score[own]), np.searchsorted(score[others], score[own], "right")
        beaten = (below[:, lower] + below[:, upper]) / 2
        yield (weights[:, own] * beaten).sum(axis=1), weights[:, own].sum(axis=1) * below[:, -1]
