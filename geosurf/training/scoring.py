"""Scoring a network on its validation scans, and giving it its final form."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from geosurf.tasks.base import Task
from geosurf.training.scans import Scans


def head_outputs(scans: Scans) -> Tensor:
    """[scans, ...] as the head gives them."""
    return torch.cat([scans.model.net.head(tokens) for tokens, _, _ in scans])


def validation_scores(scans: Scans, weights: Tensor) -> dict[str, float]:
    """The loss, and the task's main score."""
    task, head, device = scans.model.task, scans.model.net.head, scans.model.device
    outputs = scans.model.predictor.with_covariates(head_outputs(scans), scans.covariates.to(device))
    loss = head.loss(outputs, task.encode(scans.values).to(device), weights.to(outputs))
    score = task.scores(scans.values, task.decode(head.logits(outputs).double()).cpu().numpy())[task.main_score]
    return {"validation_loss": float(loss), f"validation_{task.main_score}": score}


def merit(task: Task, scores: Mapping[str, float]) -> tuple[float, float]:
    """Higher is better. A small validation set often ties on the score, or has none; the loss then decides."""
    score = task.merit({task.main_score: scores[f"validation_{task.main_score}"]})
    return -math.inf if math.isnan(score) else round(score, 9), -scores["validation_loss"]


@torch.no_grad()
def finish(training: Scans, validation: Scans) -> None:
    """Call the head's last hooks: in fp32, as in prediction, so that a prototype is exactly its patch's encoding."""
    head = training.model.net.eval().head
    head.before_scoring(replace(training, bf16=False))
    if len(validation):
        head.calibrate(replace(validation, bf16=False))
