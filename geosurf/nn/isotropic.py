"""A convolution that knows no direction, so that what it learns at one place and angle holds at every other."""

from scipy import sparse
from torch import nn

from geosurf.mesh.mesh import Mesh
from geosurf.mesh.vertex_sets import averaging
from geosurf.nn.batch_norm import VertexBatchNorm
from geosurf.nn.convolution import MeshConv
from geosurf.nn.stencil import Stencil


class IsotropicConv(MeshConv):
    """``y_v = W_0 x_v + 2 W_1 (mean of x over v's neighbours − x_v) + b``. [B, V, in] → [B, V, out].

    Neighbours in a smooth map are nearly equal, so their difference is far easier to learn from than their mean.

    Parameters
    ----------
    mesh
        Any surface, with V vertices. A cortex's hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.IsotropicConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> None:
        identity = sparse.eye_array(mesh.part.n_vertices, format="csr")
        stencil = Stencil.of_matrices([identity, 2 * (averaging(mesh.part.adjacency) - identity)])
        super().__init__(stencil, in_channels, out_channels, bias, mesh.n_parts)


def isotropic_stage(mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> list[nn.Module]:
    """Convolution, batch normalisation, leaky ReLU. The normalisation would cancel a convolution's bias."""
    return [
        IsotropicConv(mesh, in_channels, out_channels, bias=False),
        VertexBatchNorm(out_channels, bias),
        nn.LeakyReLU(0.2, inplace=True),
    ]
