"""What is fitted on top of a network's outputs: the covariates' term, and the task's calibration."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from geosurf.data.splits import PersonSplit
from geosurf.models.processes import Processes
from geosurf.training.scans import Scans
from geosurf.training.scoring import head_outputs

_FOLDS = 5


def start_covariates(training: Scans) -> None:
    """Fit the covariates alone, so that gradient descent need only learn what the maps add to them."""
    model = training.model
    if model.covariates is not None and not model.task.per_vertex:
        model.covariates.fit(model.task, training.values, training.covariates, training.weights)


@torch.no_grad()
def calibrate(training: Scans, validation: Scans) -> None:
    """Weigh a solved head against the covariates, and calibrate the task, on outputs for people it did not learn."""
    model = training.model
    weighs = model.covariates is not None and model.net.head.is_solved and not model.task.per_vertex
    if not (weighs or model.task.calibrates):
        return
    training, validation = (replace(scans, processes=Processes(), bf16=False) for scans in (training, validation))
    model.net.eval()
    if model.net.head.is_solved and not (len(validation) and _trains_backbone(training)):
        scans, outputs = training, _cross_validated(training)
    else:
        scans = validation if len(validation) else training
        outputs = head_outputs(scans)
    logits = model.net.head.logits(outputs).cpu()
    if model.covariates is not None:
        if weighs:
            model.covariates.fit(model.task, scans.values, scans.covariates, scans.weights, logits)
        logits = model.covariates.cpu()(logits, scans.covariates)
    model.task = model.task.calibrate(logits.double().numpy(), scans.values)


def _trains_backbone(scans: Scans) -> bool:
    return any(each.requires_grad for each in scans.model.net.backbone.parameters())


def _cross_validated(training: Scans) -> Tensor:
    """[scans, K] from the head solved without each fold. The head is left as it was."""
    head, people = training.model.net.head, training.people.numpy()
    final = {name: value.clone() for name, value in head.state_dict().items()}
    folds = PersonSplit(min(_FOLDS, len(np.unique(people))))
    outputs = torch.empty(len(training), head.num_outputs)
    for inside, outside in folds.split(people, training.model.task.strata(training.values), people):
        head.before_scoring(training.take(torch.from_numpy(inside)))
        outputs[outside] = head_outputs(training.take(torch.from_numpy(outside))).cpu()
    head.load_state_dict(final)
    return outputs
