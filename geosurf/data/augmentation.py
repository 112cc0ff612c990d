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
_LIMITS = {"rotation": 180, "warp": 15, "patch_dropout": 0.9, "mixing": 100, "blending": 0.5, "noise": 100}


@dataclass(frozen=True)
class Augmentation:
    """How much to disturb each training scan. Zero turns a step off; the steps run in the order of the parameters.

    Parameters
    ----------
    rotation
        The largest angle, in degrees, by which the maps of each hemisphere or piece turn about a random axis.
    warp
        The farthest, in degrees, that a smooth random field moves any vertex. On a mesh that is no sphere, a degree is
        the length that it has on a sphere of the same area.
    patch_dropout
        The share of patches that are replaced by the mean control.
    mixing
        Mixup's α: each scan and its target take a share, drawn from Beta(α, α), of another in the batch.
    noise
        The standard deviation of independent noise at each vertex, in normalised units.
    blending
        The greatest share of a scan's variance that is replaced by another's, of either sign. The target stays.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> augment = gs.Augmentation(rotation=3, noise=0.2).on(gs.Cortex(2))
    >>> maps, targets = augment(torch.zeros(4, 324, 1), torch.eye(2)[[0, 1, 0, 1]])
    >>> maps.shape, targets.shape
    (torch.Size([4, 324, 1]), torch.Size([4, 2]))
    """

    rotation: float = 0.0
    warp: float = 0.0
    patch_dropout: float = 0.0
    mixing: float = 0.0
    noise: float = 0.0
    blending: float = 0.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) <= _LIMITS[name]:
                raise InputError(f"The augmentation's {name} is a number from 0 to {_LIMITS[name]}; got {value!r}.")

    def on(self, surface: Mesh, mean: Tensor | float = 0, scale: Tensor | float = 1) -> "Augmenter":
        """The module that makes these changes to maps on ``surface``, normalised by this ``mean`` and ``scale``."""
        return Augmenter(self, surface, torch.as_tensor(mean), torch.as_tensor(scale))


class Augmenter(nn.Module):
    """Normalised maps [B, V, C] and targets [B, K] to disturbed ones, drawn from torch's global generator.

    It is a scan's deviation from the mean control that moves, so the anatomy that everyone shares stays in place. The
    medial wall stays zero and lends nothing to the cortex.
    """

    mask: Tensor
    mean: Tensor
    scale: Tensor
    patch_of: Tensor

    def __init__(self, amounts: Augmentation, surface: Mesh, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.amounts = amounts
        for name, table in {"mask": torch.tensor(surface.mask), "mean": mean, "scale": scale}.items():
            self.register_buffer(name, table, persistent=False)
        self.motion = motion_on(surface, amounts.rotation, amounts.warp) if amounts.rotation or amounts.warp else None
        self.register_buffer("patch_of", torch.tensor(patch_of(surface)), persistent=False)
        self.n_patches = int(self.patch_of.max()) + 1

    def forward(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.motion is not None:
            # A position in bf16 is only good to a fifth of an ico6 edge.
            with torch.autocast(x.device.type, enabled=False):
                x = torch.stack([self.motion(scan, self.mask) for scan in x])
        x = self._dropped(x)
        if self.amounts.mixing:
            alpha = torch.full((len(x), 1), float(self.amounts.mixing), device=x.device)
            share = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
            share = torch.minimum(share, 1 - share)
            x = x.lerp(x.roll(1, 0), share[..., None].to(x.dtype))
            targets = targets.lerp(targets.roll(1, 0), share.to(targets.dtype))
        return self._noisy(x), targets

    def with_labels(self, x: Tensor, labels: Tensor, *, anatomy: bool = False) -> tuple[Tensor, Tensor]:
        """The same for ``labels`` [B, V] at the vertices, which move with the maps and are −1 where unknown.

        With ``anatomy`` the whole maps move, and not only their deviation from the norm.
        """
        if self.amounts.mixing:
            raise InputError("Labels at vertices can't be mixed. Use the augmentation blending in place of mixing.")
        if self.motion is not None:
            mean, scale = (self.mean, self.scale) if anatomy else (0, 1)
            with torch.autocast(x.device.type, enabled=False):
                scans, sources = zip(
                    *(self.motion.with_sources(scan * scale + mean, self.mask) for scan in x), strict=True
                )
            x = (torch.stack(scans) - mean) / scale * self.mask[:, None]
            labels = torch.where(self.mask, labels.gather(1, torch.stack(sources)), -1)
        if self.amounts.blending:
            # Another scan's lesion shows through, too faintly to be one and too strongly to be healthy.
            labels = torch.where((labels == 0) & (labels.roll(1, 0) > 0), -1, labels)
        return self._noisy(self._dropped(x)), labels

    def _dropped(self, x: Tensor) -> Tensor:
        if not self.amounts.patch_dropout:
            return x
        kept = torch.rand(len(x), self.n_patches, device=x.device) >= self.amounts.patch_dropout
        return x * kept.index_select(1, self.patch_of)[..., None]

    def _noisy(self, x: Tensor) -> Tensor:
        if self.amounts.noise:
            x = x.addcmul(torch.randn_like(x), self.mask[:, None].to(x.dtype), value=self.amounts.noise)
        if self.amounts.blending and len(x) > 1:
            other = (2 * torch.rand(len(x), 1, 1, device=x.device) - 1) * self.amounts.blending**0.5
            x = x * (1 - other**2).sqrt() + x.roll(1, 0) * other
        return x


def patch_of(surface: Mesh) -> NDArray[np.int64]:
    """[V] a division into SiT's patches, of about 128 vertices."""
    patches = surface.patches(max(surface.finest_grid - 4, 0))
    owner = np.zeros(surface.n_vertices + 1, dtype=np.int64)  # the last place takes the padding
    owner[patches] = np.arange(len(patches))[:, None]
    return owner[:-1]
