"""Fitting a network that has no weights for gradient descent: its head is solved, or learns all in its hooks."""

import time
from dataclasses import replace

import pandas as pd
import torch

from geosurf.models.processes import Processes
from geosurf.training.scans import Scans
from geosurf.training.scoring import finish, validation_scores


@torch.no_grad()
def solve(training: Scans, validation: Scans, device: torch.device) -> pd.DataFrame:
    """Fit ``training.model.net`` in place, and return a history of one row. Every process solves it by itself."""
    started = time.monotonic()
    training, validation = (replace(scans, processes=Processes()) for scans in (training, validation))
    training.model.net.to(device).eval().head.before_training(training)
    finish(training, validation)
    weights = training.model.task.output_weights(training.values)
    scores = validation_scores(validation, weights) if len(validation) else {}
    return pd.DataFrame(
        [{"epoch": 0, "loss": float("nan"), **scores, "seconds": time.monotonic() - started, "kept": True}]
    )
