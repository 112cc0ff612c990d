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
    """[scans, X, Y, Z] the relevance of ``x`` [scans, channels, X, Y, Z] for output ``target``, summed over channels.

    As in the explanation-space paper, the rules are by default α1β0 on convolutions and ε on dense layers, and the
    target is the control class, taken to be output 0. ``model`` is any module from such a batch to [scans, classes].
    """
    if np.ndim(x) != 5 or not len(x):
        raise InputError(f"x must be [scans, channels, X, Y, Z]; got {list(np.shape(x))}.")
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
