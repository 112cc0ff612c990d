"""Scoring a network on its validation scans, and giving it its final form."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from geosurf.training.scans import Scans


def class_weights(scans: Scans) -> Tensor:
    """Inverse class frequencies, 1 on average over the scans."""
    if not scans.model.classes:
        return torch.ones(1)
    counts = torch.bincount(scans.labels)
    return len(scans) / (len(counts) * counts)


def as_rows(targets: Tensor, outputs: int) -> Tensor:
    """[B, outputs] one-hot classes, or values."""
    return targets[:, None] if outputs == 1 else functional.one_hot(targets, outputs).float()


def validation_scores(scans: Scans, weights: Tensor) -> dict[str, float]:
    """The loss, with the balanced accuracy or, in the target's units, the mean absolute error."""
    head = scans.model.net.head
    outputs = torch.cat([head(tokens) for tokens, _, _ in scans])
    targets = scans.labels.to(outputs.device)
    loss = {"validation_loss": float(head.loss(outputs, as_rows(targets, head.num_outputs), weights.to(outputs)))}
    if head.num_outputs == 1:
        return loss | {"validation_mae": float((outputs[:, 0] - targets).abs().mean()) * scans.model.output_scale}
    right = (outputs.argmax(dim=1) == targets).double()
    recalls = torch.stack([right[targets == label].mean() for label in targets.unique()])
    return loss | {"validation_balanced_accuracy": float(recalls.mean())}


def merit(scores: dict[str, float]) -> tuple[float, float]:
    """Higher is better. A small validation set often ties on accuracy; the loss then decides."""
    score = -scores["validation_mae"] if "validation_mae" in scores else scores["validation_balanced_accuracy"]
    return round(score, 9), -scores["validation_loss"]


@torch.no_grad()
def finish(training: Scans, validation: Scans) -> None:
    """Call the head's last hooks: in fp32, as in prediction, so that a prototype is exactly its patch's encoding."""
    head = training.model.net.eval().head
    head.before_scoring(replace(training, bf16=False))
    if len(validation):
        head.calibrate(replace(validation, bf16=False))
