"""What a training step is given."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """Some scans, with everything that a training step needs of them.

    Read the fields by name, since more may follow, such as a mesh of each scan's own.

    Attributes
    ----------
    maps
        [B, V, C] after any adjustment.
    covariates
        [B, T] the standardised terms of the covariates that are inputs. T may be 0.
    targets
        [B, ...] as the task encodes them.
    weights
        [B] each scan's weight in the loss, 1 on average.
    rows
        [B] each scan's row in the cohort.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> batch = gs.Batch(torch.zeros(4, 324, 1), torch.zeros(4, 0), torch.zeros(4, 1), torch.ones(4), torch.arange(4))
    >>> batch._replace(maps=batch.maps + 1).maps.shape
    torch.Size([4, 324, 1])
    """

    maps: Tensor
    covariates: Tensor
    targets: Tensor
    weights: Tensor
    rows: Tensor
