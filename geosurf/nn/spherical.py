"""The layers of the Spherical U-Net (Zhao et al. 2019), on a Cortex or an Icosphere."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.icosphere import Icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.nn.batch_norm import VertexBatchNorm
from geosurf.nn.convolution import MeshConv
from geosurf.nn.pooling import MeshPool, pooling_of
from geosurf.nn.spiral import GatherConv
from geosurf.nn.stages import stage_meshes
from geosurf.nn.stencil import Stencil


def one_ring(mesh: Mesh) -> NDArray[np.int64]:
    """[V, 7] of one sphere: the neighbours by tangent-plane angle, then the centre, which pentagons repeat."""
    if not isinstance(mesh.part, Icosphere):
        raise InputError(
            f"Spherical layers need a Cortex or an Icosphere; got {mesh}. On any other mesh, use the spiral backbone "
            "or a graph backbone such as gcn."
        )
    rings = mesh.part.rings
    slots = np.pad(rings, [(0, 0), (0, 7 - rings.shape[1])], constant_values=-1)
    return np.where(slots < 0, np.arange(len(slots))[:, None], slots)


class OneRingConv(GatherConv):
    """``y_v = W [x_i for i in one_ring(v)] + b``, the direct-neighbour convolution. [B, V, in] → [B, V, out].

    Parameters
    ----------
    mesh
        An icosphere, or a cortex, whose hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.OneRingConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(mesh, one_ring(mesh), in_channels, out_channels, bias)


class UpConv(MeshConv):
    """The transposed convolution from the order below up to ``mesh``. [B, V', in] → [B, V, out].

    Each coarse vertex writes ``W_k x`` to slot k of its ring on ``mesh``, and a vertex takes the mean of what it gets.

    Parameters
    ----------
    mesh
        An icosphere, or a cortex, whose hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.UpConv(gs.Icosphere(2), 3, 8)(torch.randn(4, 42, 3)).shape
    torch.Size([4, 162, 8])
    """

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> None:
        table = one_ring(mesh)[pooling_of(mesh).kept]
        # A pentagon's sixth slot only pads.
        source, slot = np.nonzero((table != table[:, 6:]) | (np.arange(7) == 6))
        target = table[source, slot]
        stencil = Stencil(slot, target, source, 1 / np.bincount(target)[target], 7, mesh.part.n_vertices, len(table))
        super().__init__(stencil, in_channels, out_channels, bias, mesh.n_parts)


def spherical_stage(mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> list[nn.Module]:
    """Twice: convolution, batch normalisation, leaky ReLU. The normalisation would cancel a convolution's bias."""
    return [
        layer
        for width in (in_channels, out_channels)
        for layer in (
            OneRingConv(mesh, width, out_channels, bias=False),
            VertexBatchNorm(out_channels, bias),
            nn.LeakyReLU(0.2, inplace=True),
        )
    ]


class SphericalUNet(nn.Module):
    """The whole Spherical U-Net, for outputs at every vertex. [B, V, in] → [B, V, out].

    There is a stage for each of ``channels``, each one order lower, or fewer where the sphere runs out.

    Parameters
    ----------
    mesh
        An icosphere, or a cortex, whose hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    channels
        The width of each stage, finest first.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.SphericalUNet(gs.Cortex(2), 3, 5, channels=[8, 16])(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 5])
    """

    def __init__(
        self,
        mesh: Mesh,
        in_channels: int,
        out_channels: int,
        channels: Sequence[int] = (32, 64, 128, 256, 512),
        bias: bool = True,
    ) -> None:
        super().__init__()
        meshes = stage_meshes(mesh, channels)
        self.first = nn.Sequential(*spherical_stage(mesh, in_channels, channels[0], bias))
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine, coarse, narrow, wide in zip(meshes, meshes[1:], channels, channels[1:], strict=False):
            self.down.append(nn.Sequential(MeshPool(fine), *spherical_stage(coarse, narrow, wide, bias)))
            self.up.insert(0, UpConv(fine, wide, narrow, bias))
            self.merge.insert(0, nn.Sequential(*spherical_stage(fine, 2 * narrow, narrow, bias)))
        self.out = nn.Linear(channels[0], out_channels, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        x, skipped = self.first(x), []
        for down in self.down:
            skipped.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skipped.pop()], dim=2))
        return self.out(x)
