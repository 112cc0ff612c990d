"""What all attribution methods share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel


class Attribution(NamedTuple):
    """``values`` [B, V, C], or [B, V] from a method that can't tell channels apart, explain ``output`` [B]."""

    values: Tensor
    output: Tensor


Method = Callable[[Tensor], Attribution]
"""A method made ready for one network and target. It takes normalised maps [B, V, C], where 0 is the mean control."""


class Score(nn.Module):
    """Normalised maps [B, V, C] to the network's output for one target, [B].

    For a label at each vertex, that is the logarithm of the number of vertices expected to have it.
    """

    def __init__(self, net: SurfaceModel, target: int) -> None:
        super().__init__()
        self.net, self.target = net, target

    def forward(self, x: Tensor) -> Tensor:
        outputs = self.net.decode(self.net.tokenise(x))
        if outputs.ndim == 2:
            return outputs[:, self.target]
        return self.net.head.log_probabilities(outputs)[:, self.net.normalisation.mask[:, 0], self.target].logsumexp(1)


def normalised(net: SurfaceModel, maps: Any, name: str = "x") -> Tensor:
    """``maps`` [scans, V, C] in their own units, checked, as the backbone sees them."""
    mean = net.normalisation.mean
    x = (maps.detach() if isinstance(maps, Tensor) else torch.from_numpy(np.array(maps))).to(mean)
    if x.shape[1:] != mean.shape or not len(x):
        raise InputError(
            f"{name} must be [subjects, {len(mean):,} vertices, {mean.shape[1]} channels]; got {list(x.shape)}."
        )
    x = net.normalisation(x)
    if not x.isfinite().all():
        raise InputError(f"{name} has NaN or infinite values outside the medial wall.")
    return x


def reference(net: SurfaceModel, baseline: Any, *, several: bool = False) -> Tensor:
    """[K, V, C] the normalised ``baseline``, given as [V, C] or [K, V, C]; by default the mean control."""
    if baseline is None:
        return torch.zeros_like(net.normalisation.mean)[None]
    maps = normalised(net, baseline[None] if np.ndim(baseline) == 2 else baseline, "baseline")
    if len(maps) > 1 and not several:
        raise InputError(f"This method takes one baseline; got {len(maps)}. Average them, or use gradient-shap.")
    return maps


def scans_per_pass(net: SurfaceModel) -> int:
    """A batch whose activations stay at a few hundred megabytes: 12 scans on fsaverage5, 3 on fsaverage6."""
    return int(np.clip(2**18 // net.surface.n_vertices, 1, 256))


def onto_vertices(net: SurfaceModel, per_token: Tensor) -> Tensor:
    """[B, N] → [B, V]: each token's value spread over its vertices, of which a shared one counts once."""
    return torch.from_numpy(per_token.detach().cpu().numpy() @ net.backbone.layout.shares).to(per_token)
