"""Choosing the real training patches that a subtype's decision is made by."""

from typing import NamedTuple

import torch
from torch import Tensor

_CANDIDATES = 32
# In SD of a patch's coordinate: prototypes that were any closer would differ by chance alone.
_LEAST_GAP = 0.3
# An error of this share in the distance between the two costs as much as a prototype that is 1 SD from typical.
_TOLERANCE = 0.02


class Pair(NamedTuple):
    """At each patch, a prototype of the controls and one of the subtype."""

    scale: Tensor
    """[N] the factor on the coordinate that gives the metric."""
    scans: Tensor
    """[2, N] whose patches they are."""


def choose_pair(coordinates: Tensor, looks: Tensor, sides: Tensor) -> Pair:
    """Typical patches of the two ``sides`` [2, n], which weigh the scans, that lie as far apart as their means do.

    ``coordinates`` [n, N] are the patches' parts of a linear score. Nearest prototypes at the two means reproduce that
    score if each coordinate is divided by the root of the distance between the means. Real patches then take the place
    of the means. ``looks`` [n, N, C] is what a reader sees of a patch, in which it should be typical too.
    """
    sides = sides / sides.sum(dim=1, keepdim=True)
    means, spread = sides @ coordinates, coordinates.std(dim=0)
    gap = torch.maximum(means[1] - means[0], _LEAST_GAP * spread).clamp_min(1e-20)
    costs, scans = [], []
    for side, mean in zip(sides, means.mean(dim=0) + torch.stack([-gap, gap]) / 2, strict=True):
        own = side.nonzero()[:, 0]
        cost = ((coordinates[own] - mean) / spread.clamp_min(1e-20)).square() * 4
        cost += (looks[own] - torch.tensordot(side, looks, 1)).square().sum(dim=2) / (
            looks.var(dim=0).sum(dim=1) + 1e-20
        )
        cost, best = cost.topk(min(_CANDIDATES, len(own)), dim=0, largest=False)
        costs.append(cost)
        scans.append(own[best])
    low, high = (coordinates.gather(0, each) for each in scans)
    total = costs[0][:, None] + costs[1] + ((high - low[:, None] - gap) / (_TOLERANCE * gap)).square()
    best = total.flatten(0, 1).argmin(dim=0)[None]
    chosen = torch.cat([scans[0].gather(0, best // len(high)), scans[1].gather(0, best % len(high))])
    return Pair(torch.where(spread > 0, gap.rsqrt(), 0), chosen)
