"""Random changes to batches of training maps, made on the training device."""

from dataclasses import asdict, dataclass
from numbers import Real

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.data.motion import motion_on
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh

# Beyond 15 degrees a warp can fold the surface.
_LIMITS = {"rotation": 180, "warp": 15, "patch_dropout": 0.9, "mixing": 100, "noise": 100}


@dataclass(frozen=True)
class Augmentation:
    """How much to disturb each training scan. Zero turns a step off; the steps run in the order of the fields."""

    rotation: float = 0.0
    """The largest angle, in degrees, by which the maps of each hemisphere or piece turn about a random axis."""
    warp: float = 0.0
    """The farthest, in degrees, that a smooth random field moves any vertex.

    On a mesh that is no sphere, a degree is the length that it has on a sphere of the same area.
    """
    patch_dropout: float = 0.0
    """The share of patches that are replaced by the mean control."""
    mixing: float = 0.0
    """Mixup's α: each scan and its target take a share, drawn from Beta(α, α), of another in the batch."""
    noise: float = 0.0
    """The standard deviation of independent noise at each vertex, in normalised units."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) <= _LIMITS[name]:
                raise InputError(f"The augmentation's {name} is a number from 0 to {_LIMITS[name]}; got {value!r}.")

    def on(self, surface: Mesh) -> "Augmenter":
        """The module that makes these changes to maps on ``surface``."""
        return Augmenter(self, surface)


class Augmenter(nn.Module):
    """Normalised maps [B, V, C] and targets [B, K] to disturbed ones, drawn from torch's global generator.

    It is a scan's deviation from the mean control that moves, so the anatomy that everyone shares stays in place. The
    medial wall stays zero and lends nothing to the cortex.
    """

    mask: Tensor
    patch_of: Tensor

    def __init__(self, amounts: Augmentation, surface: Mesh) -> None:
        super().__init__()
        self.amounts = amounts
        self.register_buffer("mask", torch.tensor(surface.mask), persistent=False)
        self.motion = motion_on(surface, amounts.rotation, amounts.warp) if amounts.rotation or amounts.warp else None
        if amounts.patch_dropout:
            patch_of = _patch_of(surface)
            self.n_patches = int(patch_of.max()) + 1
            self.register_buffer("patch_of", torch.tensor(patch_of), persistent=False)

    def forward(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.motion is not None:
            # A position in bf16 is only good to a fifth of an ico6 edge.
            with torch.autocast(x.device.type, enabled=False):
                x = torch.stack([self.motion(scan, self.mask) for scan in x])
        if self.amounts.patch_dropout:
            kept = torch.rand(len(x), self.n_patches, device=x.device) >= self.amounts.patch_dropout
            x = x * kept.index_select(1, self.patch_of)[..., None]
        if self.amounts.mixing:
            alpha = torch.full((len(x), 1), float(self.amounts.mixing), device=x.device)
            share = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
            share = torch.minimum(share, 1 - share)
            x = x.lerp(x.roll(1, 0), share[..., None].to(x.dtype))
            targets = targets.lerp(targets.roll(1, 0), share.to(targets.dtype))
        if self.amounts.noise:
            x = x.addcmul(torch.randn_like(x), self.mask[:, None].to(x.dtype), value=self.amounts.noise)
        return x, targets


def _patch_of(surface: Mesh) -> NDArray[np.int64]:
    """[V] a division into SiT's patches, of about 128 vertices."""
    patches = surface.patches(max(surface.finest_grid - 4, 0))
    owner = np.zeros(surface.n_vertices, dtype=np.int64)
    owner[patches[patches >= 0]] = np.nonzero(patches >= 0)[0]
    return owner
