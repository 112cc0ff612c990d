"""Scoring a network on its validation scans, and giving it its final form."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from geosurf.tasks.base import Task
from geosurf.training.scans import Scans
from geosurf.training.subtypes import subtype_means


def head_outputs(scans: Scans) -> Tensor:
    """[scans, ...] as the head gives them."""
    return torch.cat([scans.model.net.head(tokens) for tokens, _, _ in scans])


def validation_scores(scans: Scans, weights: Tensor) -> dict[str, float]:
    """The loss, and the task's main score."""
    task, head, device = scans.model.task, scans.model.net.head, scans.model.device
    if task.self_supervised:
        predicted = scans.model.predict(scans.cohort[scans.rows])
        score = task.scores(scans.values, predicted)[task.main_score]
        return {"validation_loss": float(predicted[:, 0].mean()), f"validation_{task.main_score}": score}
    # Outputs at every vertex are scored a batch at a time. Other losses may need all scans at once, as Cox's does.
    size = scans.model.batch_size * scans.processes.count if task.per_vertex else len(scans)
    loss, tallies = 0.0, []
    for part in map(scans.take, torch.arange(len(scans)).split(size)):
        outputs = scans.model.predictor.with_covariates(head_outputs(part), part.covariates.to(device))
        loss += float(head.loss(outputs, task.encode(part.values).to(device), weights.to(outputs))) * len(part)
        tallies.append(task.tally(part.values, task.compact(task.decode(head.logits(outputs).double())).cpu().numpy()))
    score = task.scores(*map(np.concatenate, zip(*tallies, strict=True)))[task.main_score]
    return {"validation_loss": loss / len(scans), f"validation_{task.main_score}": score}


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
    training.model.subtypes = subtype_means(replace(training, bf16=False))
