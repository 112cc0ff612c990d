"""Learning a network's normalisation from its training scans."""

import numpy as np
import torch
from torch import Tensor

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.training.scans import Scans

# No vertex is scaled up by more than this over the typical one, or near-constant vertices would turn into noise.
_MAX_GAIN = 4


@torch.no_grad()
def learn_normalisation(training: Scans) -> None:
    """Centre on the mean control (or on everyone, if there are fewer than five); scale by everyone's SD."""
    model = training.model
    layer = model.net.normalisation
    centre = model.read(training.cohort, training.rows[:1])[0]
    is_control = torch.tensor(model.task.controls(training.values))
    if len(np.unique(training.persons[is_control.numpy()])) < FEWEST_PEOPLE:
        is_control = torch.ones_like(is_control)
    controls, others = (_sums(training.take(members), centre) for members in (is_control, ~is_control))
    first, second = (controls + others) / len(training)
    spread = (second - first**2).clamp_min(0).sqrt()
    typical = spread[layer.mask[:, 0]].mean(dim=0)
    if isinstance(model.net.surface, RegionSurface):  # an amygdala varies by far less than a hemisphere does
        typical = spread
    layer.mean.copy_(centre + controls[0] / is_control.sum())
    layer.scale.copy_(torch.where(typical > 0, spread.clamp_min(typical / _MAX_GAIN), 1))
    model.net.backbone.before_training(map(layer, training.maps()))


def _sums(scans: Scans, centre: Tensor) -> Tensor:
    """[2, V, C] the sums of differences from ``centre`` and of their squares, a batch in memory at a time."""
    sums = torch.zeros(2, *centre.shape, dtype=torch.float64)
    for batch in scans.maps():
        difference = batch - centre
        sums[0] += difference.sum(dim=0)
        sums[1] += difference.square_().sum(dim=0)
    return sums
