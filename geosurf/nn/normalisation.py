"""The first layer of every model: maps in their own units to deviations from the norm."""

import torch
from torch import Tensor, nn

from geosurf.mesh.mesh import Mesh


class Normalisation(nn.Module):
    """``(x − mean) / scale`` at each vertex and channel, and zero on the medial wall whatever it held. [B, V, C].

    Training sets ``mean`` to the mean control (the mean of everyone where there is no control class), so zero after
    this layer is that person. A person is never scaled by their own mean, which would erase global thinning.

    Parameters
    ----------
    surface
        The mesh, with V vertices and a mask.
    channels
        C. The buffers ``mean`` and ``scale`` are [V, C] in the maps' units, and start as 0 and 1.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> layer = gs.nn.Normalisation(gs.Cortex(2), 1)
    >>> layer.mean += 2.5
    >>> layer(torch.full((4, 324, 1), 3.0)).unique()
    tensor([0.0000, 0.5000])
    """

    mean: Tensor
    scale: Tensor
    mask: Tensor

    def __init__(self, surface: Mesh, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(surface.n_vertices, channels))
        self.register_buffer("scale", torch.ones(surface.n_vertices, channels))
        self.register_buffer("mask", torch.tensor(surface.mask)[:, None])

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(self.mask, (x - self.mean) / self.scale, 0)
