"""Moving maps between a mesh and the next coarser one."""

from scipy import sparse
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.hierarchy import Pooling
from geosurf.mesh.mesh import Mesh
from geosurf.nn.convolution import check_maps
from geosurf.nn.stencil import Stencil
from geosurf.nn.stencil_products import Multiply


def pooling_of(mesh: Mesh) -> Pooling:
    """The step down from each part of ``mesh``, which must have one."""
    if mesh.part.coarser is None:
        raise InputError(f"{mesh} is too small to have a coarser level.")
    return mesh.part.pooling


class MeshAverage(nn.Module):
    """``y = M x`` for a fixed sparse ``matrix`` [V', V] of averaging weights. [B, V, C] → [B, V', C].

    Parameters
    ----------
    matrix
        For one hemisphere, or for the whole mesh.
    n_parts
        How many hemispheres follow one another and share it.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> sphere = gs.Icosphere(2)
    >>> ring_mean = gs.nn.MeshAverage(sphere.adjacency / sphere.adjacency.sum(axis=1)[:, None])
    >>> ring_mean(torch.randn(4, 162, 3)).shape
    torch.Size([4, 162, 3])
    """

    def __init__(self, matrix: sparse.sparray, n_parts: int = 1) -> None:
        super().__init__()
        self.stencil, self.n_parts = Stencil.of_matrices([matrix]), n_parts

    def extra_repr(self) -> str:
        return f"{self.n_parts * self.stencil.n_sources} to {self.n_parts * self.stencil.n_targets} vertices"

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.n_parts * self.stencil.n_sources)
        return Multiply(self.stencil)(x)


class MeshPool(MeshAverage):
    """From ``mesh`` to its coarser level: the mean over each kept vertex and its ring. [B, V, C] → [B, V', C].

    On an icosphere this is the seven-slot mean pooling of the Spherical U-Net.

    Parameters
    ----------
    mesh
        The finer level, with V vertices. ``mesh.coarser`` has V'.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.MeshPool(gs.Cortex(2))(torch.randn(4, 324, 3)).shape
    torch.Size([4, 84, 3])
    """

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(pooling_of(mesh).down, mesh.n_parts)


class MeshUnpool(MeshAverage):
    """From the coarser level back to ``mesh``, by linear interpolation. [B, V', C] → [B, V, C].

    Parameters
    ----------
    mesh
        The finer level, with V vertices. ``mesh.coarser`` has V'.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.MeshUnpool(gs.Cortex(2))(torch.randn(4, 84, 3)).shape
    torch.Size([4, 324, 3])
    """

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(pooling_of(mesh).up, mesh.n_parts)
