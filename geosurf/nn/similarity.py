"""Comparing tokens with prototypes."""

from torch import Tensor, nn
from torch.nn import functional


class UnitLength(nn.Module):
    """``x / ‖x‖`` along the last axis, 0 for a zero vector.

    It is a module so that relevance rules can hold the norm constant: through a cosine, gradient × input sums to zero.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.UnitLength()(torch.tensor([3.0, 4.0]))
    tensor([0.6000, 0.8000])
    """

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x, dim=-1, eps=1e-8)
