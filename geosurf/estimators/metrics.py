"""Scores of held-out predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

NAMES = {"balanced_accuracy": "balanced accuracy", "f1": "F1", "auc": "AUC", "mae": "MAE", "r2": "R²"}


def scores(truth: NDArray[Any], predicted: NDArray[np.float64]) -> dict[str, float]:
    """Scores of probabilities [n, classes] against class numbers [n], or of values [n, 1] against values [n].

    With two classes, F1 is that of class 1, the disease; with more, F1 and AUC are averages over the classes. AUC is
    NaN where a class is absent.
    """
    if predicted.shape[1] == 1:
        return {
            "mae": float(metrics.mean_absolute_error(truth, predicted[:, 0])),
            "r2": float(metrics.r2_score(truth, predicted[:, 0])),
        }
    truth, chosen, classes = truth.astype(int), predicted.argmax(axis=1), range(predicted.shape[1])
    positives: Sequence[int] = [1] if len(classes) == 2 else classes
    present = np.unique(truth)
    areas = (
        [metrics.roc_auc_score(truth == k, predicted[:, k]) for k in positives]
        if len(present) == len(classes)
        else [np.nan]
    )
    return {
        "balanced_accuracy": float(metrics.recall_score(truth, chosen, labels=present, average="macro")),
        "f1": float(metrics.f1_score(truth, chosen, labels=positives, average="macro", zero_division=0)),
        "auc": float(np.mean(areas)),
    }


def weighted_main_score(weights: NDArray[Any], truth: NDArray[Any], predicted: NDArray[np.float64]) -> NDArray[Any]:
    """[draws] the MAE or the balanced accuracy, where each row of ``weights`` [draws, n] counts the scans."""
    if predicted.shape[1] == 1:
        return weights @ np.abs(predicted[:, 0] - truth) / weights.sum(axis=1)
    members = (truth[:, None] == np.unique(truth)).astype(float)
    drawn, right = weights @ members, weights @ (members * (predicted.argmax(axis=1) == truth)[:, None])
    return np.nanmean(right / np.where(drawn > 0, drawn, np.nan), axis=1)
