"""Convolutions over an ordered list of vertices."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.convolution import MeshConv
from geosurf.nn.stencil import Stencil


class GatherConv(MeshConv):
    """``y_v = W [x_i for i in indices[v]] + b`` for any table ``indices`` [V, K]. [B, V, in] → [B, V, out].

    The table is that of one hemisphere. The weights mean nothing without it, so it is saved and loaded with them.

    Parameters
    ----------
    mesh
        Any surface, with V vertices. A cortex's hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    indices
        [V, K] the vertices that each vertex reads, for one hemisphere.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> sphere = gs.Icosphere(2)
    >>> gs.nn.GatherConv(sphere, sphere.spirals(5), 3, 8)(torch.randn(4, 162, 3)).shape
    torch.Size([4, 162, 8])
    """

    indices: Tensor

    def __init__(
        self, mesh: Mesh, indices: NDArray[np.int64], in_channels: int, out_channels: int, bias: bool = True
    ) -> None:
        super().__init__(_stencil(indices, mesh.part.n_vertices), in_channels, out_channels, bias, mesh.n_parts)
        self.register_buffer("indices", torch.tensor(indices, dtype=torch.int32))

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        loaded = self.indices.cpu().numpy()
        if not np.array_equal(loaded.ravel(), self.stencil.source):
            self.stencil = _stencil(loaded, self.stencil.n_sources)


def _stencil(indices: NDArray[Any], count: int) -> Stencil:
    if indices.ndim != 2 or len(indices) != count or not indices.size or indices.min() < 0 or indices.max() >= count:
        raise InputError(f"indices must be a table [{count:,}, K] of vertices from 0 to {count - 1:,}.")
    return Stencil.of_table(indices)


class SpiralConv(GatherConv):
    """``y_v = W [x_i for i in spiral(v)] + b``, SpiralNet++ (Gong et al. 2019). [B, V, in] → [B, V, out].

    A spiral is the vertex, its ring and the rings beyond: ``length`` vertices, taking every ``dilation``-th.

    Parameters
    ----------
    mesh
        Any surface, with V vertices. A cortex's hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    length, dilation
        Counts of vertices, whose product is at most 256.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.SpiralConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    def __init__(
        self, mesh: Mesh, in_channels: int, out_channels: int, length: int = 9, dilation: int = 1, bias: bool = True
    ) -> None:
        super().__init__(mesh, mesh.part.spirals(length, dilation), in_channels, out_channels, bias)
