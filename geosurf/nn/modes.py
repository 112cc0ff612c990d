"""Taking the few ways in which whole maps usually differ, such as with age, out of a scan."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from geosurf.nn.precision import without_autocast

_MOST_VALUES = 2**26
_FEWEST_SCANS = 10
"""A mode that rests on fewer scans than this could give one person's maps away, and is not kept."""


class WithResiduals(nn.Module):
    """``[x, r / rms(r)]``, where r is what ``count`` principal components leave of x. [B, V, C] → [B, V, 2·C].

    A convolution can't see that a thin patch belongs to a pattern that spans the cortex, or that a scan is noisy all
    over. The scaled residuals have neither left, so what is focal stands out.
    """

    def __init__(self, n_vertices: int, channels: int, count: int) -> None:
        super().__init__()
        self.residuals, self.gain = Residuals(n_vertices, channels, count), InverseSpread()

    def forward(self, x: Tensor) -> Tensor:
        residuals = self.residuals(x)
        return torch.cat([x, residuals * self.gain(residuals)], dim=2)


class InverseSpread(nn.Module):
    """One over each scan's root mean square, and at most five. [B, V, C] → [B, 1, C]."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.square().mean(dim=1, keepdim=True) + 0.04).rsqrt()


class Residuals(nn.Module):
    """``x − Uᵀ U x`` for each channel's ``count`` principal components U. [B, V, C] → [B, V, C]."""

    modes: Tensor

    def __init__(self, n_vertices: int, channels: int, count: int) -> None:
        super().__init__()
        self.register_buffer("modes", torch.zeros(channels, count, n_vertices))

    def forward(self, x: Tensor) -> Tensor:
        with without_autocast(x):
            usual = x.to(self.modes.dtype).permute(2, 0, 1) @ self.modes.mT @ self.modes
        return x - usual.permute(1, 2, 0)

    def learn(self, batches: Iterable[Tensor]) -> None:
        """Find the modes in centred training maps: in all of them, or in as many, evenly spread, as fit in 256 MB."""
        kept, step = list[Tensor](), 1
        for number, scan in enumerate(scan for batch in batches for scan in batch):
            kept += [scan.clone()] * (number % step == 0)
            if len(kept) * scan.numel() > _MOST_VALUES and len(kept) > 4 * _FEWEST_SCANS:
                kept, step = kept[::2], 2 * step
        self.modes.zero_()
        for channel, modes in enumerate(self.modes):
            maps = torch.stack([scan[:, channel] for scan in kept])
            scores = torch.linalg.eigh((maps @ maps.T).double()).eigenvectors.flip(1).T[: len(modes)].to(maps)
            shared = scores.pow(4).sum(dim=1, keepdim=True) <= 1 / _FEWEST_SCANS
            modes[: len(scores)] = nn.functional.normalize(scores @ maps) * shared
