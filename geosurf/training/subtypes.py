"""The mean map of each kind of patient that a head has found."""

import numpy as np
import torch
from numpy.typing import NDArray

from geosurf.models.subtypes import SubtypeMeans
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.training.scans import Scans


def subtype_means(training: Scans) -> SubtypeMeans | None:
    """Each training patient counts once, for the subtype of their class that their scans are most like."""
    model = training.model
    if (found := model.net.head.subtypes()) is None:
        return None
    numbers, labels, persons = found.label.cpu().numpy(), training.labels.numpy(), training.persons
    usual, mask = model.net.normalisation.mean.cpu(), torch.tensor(model.net.surface.mask)[:, None]
    maps, people = np.full((len(numbers), *usual.shape), np.nan, np.float32), np.zeros(len(numbers), np.int64)
    has_controls = len(np.unique(persons[labels == 0])) >= FEWEST_PEOPLE
    for label in np.unique(numbers):
        patients, own = training.take(torch.from_numpy(labels == label)), np.flatnonzero(numbers == label)
        _, person, scans = np.unique(patients.persons, return_inverse=True, return_counts=True)
        scores = np.zeros((len(scans), len(own)))
        if len(own) > 1:
            each = torch.cat([model.net.head.subtype_scores(tokens).cpu() for tokens, _, _ in patients])
            np.add.at(scores, person, each.numpy()[:, own])
        members = _members(scores)
        people[own] = members.sum(axis=0)
        if has_controls and len(scans) >= FEWEST_PEOPLE:
            weights = torch.tensor((members / people[own])[person] / scans[person, None], dtype=torch.float32)
            batches = zip(weights.split(model.batch_size), patients.maps(), strict=True)
            maps[own] = sum(torch.tensordot(part.T, torch.where(mask, x - usual, 0), 1) for part, x in batches)
    return SubtypeMeans(model.classes, numbers, people, found.stability.cpu().numpy(), maps)


def _members(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """[people, subtypes] each person's best subtype. One with too few also gets the people who come nearest."""
    margins = scores - scores.max(axis=1, keepdims=True)
    return np.asarray((margins == 0) | ((-margins).argsort(axis=0).argsort(axis=0) < FEWEST_PEOPLE))
