"""The same LRP composite for networks on voxels, such as MONAI's DenseNet."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from geosurf.attribution import rules
from geosurf.attribution.lrp import EPSILON, propagation
from geosurf.errors import InputError
from geosurf.explanation.volumes import volume_relevance

__all__ = ["attribute_volumes", "volume_relevance"]


@torch.inference_mode(False)
def attribute_volumes(
    model: nn.Module,
    x: Any,
    target: int = 0,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    epsilon: float = EPSILON,
    batch_size: int = 1,
) -> NDArray[np.float32]:
    """Explain a network on voxels by LRP, as the explanation-space paper does.

    Parameters
    ----------
    model
        Any module from [scans, channels, X, Y, Z] to [scans, classes]. It is left as it was.
    x
        [scans, channels, X, Y, Z].
    target
        The output's number; by default 0, which is taken to be the control class.
    alpha, beta
        The αβ rule on convolutions; by default α1β0.
    epsilon
        The ε rule on dense layers.
    batch_size
        How many scans go through at once.

    Returns
    -------
    numpy.ndarray
        [scans, X, Y, Z] relevance in the output's units, summed over the channels.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> from torch import nn
    >>> model = nn.Sequential(nn.Conv3d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2))
    >>> gs.attribution.attribute_volumes(model, torch.rand(3, 1, 4, 4, 4)).shape
    (3, 4, 4, 4)
    """
    if np.ndim(x) != 5 or not len(x):
        raise InputError(f"x must be [scans, channels, X, Y, Z]; got {list(np.shape(x))}.")
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1; got {batch_size}.")
    model = copy.deepcopy(model).eval().requires_grad_(False)
    like = next(model.parameters())
    explain = propagation(model, model, np.shape(x)[1:], target, rules.alpha_beta(alpha, beta), epsilon)
    maps = np.empty((len(x), *np.shape(x)[2:]), dtype=np.float32)
    for start in range(0, len(x), batch_size):
        batch = torch.as_tensor(x[start : start + batch_size]).to(like, copy=True)
        if not batch.isfinite().all():
            raise InputError(f"x has NaN or infinite values from scan {start} on. Set the background to 0.")
        maps[start : start + batch_size] = explain(batch).values.sum(dim=1).cpu().numpy()
    return maps
