"""Graph convolutions on a fixed mesh. Each gives what torch-geometric's layer gives, from operators built once."""

from numbers import Integral

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.convolution import MeshConv
from geosurf.nn.stencil import Stencil

MOST_TERMS = 8
MOST_KERNELS = 64


class GCNConv(MeshConv):
    """``y = D̂^−½ Â D̂^−½ x Wᵀ + b`` with ``Â = A + I`` (Kipf and Welling 2017). [B, V, in] → [B, V, out].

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
    >>> gs.nn.GCNConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, bias: bool = True) -> None:
        operator = _normalised(mesh.part.adjacency + _identity(mesh))
        super().__init__(Stencil.of_matrices([operator]), in_channels, out_channels, bias, mesh.n_parts)


class ChebConv(MeshConv):
    """``y = Σ_k T_k(L̂) x W_kᵀ + b`` for k below ``terms`` (Defferrard et al. 2016). [B, V, in] → [B, V, out].

    T_k are the Chebyshev polynomials, and ``L̂ = −D^−½ A D^−½`` is the normalised Laplacian scaled with λ_max = 2.

    Parameters
    ----------
    mesh
        Any surface, with V vertices. A cortex's hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    terms
        The number of polynomials, from 1 to 8. A vertex sees ``terms`` − 1 rings.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.ChebConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, terms: int = 3, bias: bool = True) -> None:
        _check_count("terms", terms, MOST_TERMS)
        laplacian = -_normalised(mesh.part.adjacency)
        polynomials = [_identity(mesh), laplacian][:terms]
        while len(polynomials) < terms:
            polynomials.append(2 * laplacian @ polynomials[-1] - polynomials[-2])
        super().__init__(Stencil.of_matrices(polynomials), in_channels, out_channels, bias, mesh.n_parts)


class MoNetConv(MeshConv):
    """``y_v = Σ_k mean_u w_k(e_uv) W_k x_u + W_K x_v + b`` (Monti et al. 2017). [B, V, in] → [B, V, out].

    The mean is over the neighbours u of v, and ``w_k(e) = exp(−½ Σ_d (e_d − μ_kd)² / σ_kd²)`` is one of ``kernels``
    learned Gaussians on :func:`edge_coordinates`.

    Parameters
    ----------
    mesh
        Any surface, with V vertices. A cortex's hemispheres share the weights.
    in_channels, out_channels
        The values at each vertex, before and after.
    kernels
        The number of Gaussians, from 1 to 64.
    bias
        False leaves out the additive terms.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.MoNetConv(gs.Cortex(2), 3, 8)(torch.randn(4, 324, 3)).shape
    torch.Size([4, 324, 8])
    """

    coordinates: Tensor
    share: Tensor

    def __init__(self, mesh: Mesh, in_channels: int, out_channels: int, kernels: int = 3, bias: bool = True) -> None:
        _check_count("kernels", kernels, MOST_KERNELS)
        adjacency = mesh.part.adjacency
        stencil = Stencil.of_matrices([*[adjacency] * kernels, _identity(mesh)])
        super().__init__(stencil, in_channels, out_channels, bias, mesh.n_parts)
        valence = np.diff(adjacency.indptr)
        for name, table in {"coordinates": edge_coordinates(mesh.part).T, "share": 1 / valence.repeat(valence)}.items():
            self.register_buffer(name, torch.tensor(table.copy(), dtype=torch.float32), persistent=False)
        # Wide kernels among the edges: a narrow one that starts far from them all would get no gradient.
        self.mu = nn.Parameter(torch.rand(kernels, 3))
        self.sigma = nn.Parameter(torch.full((kernels, 3), 0.7))

    def entries(self) -> Tensor:
        distance = ((self.coordinates - self.mu[..., None]).square() / (1e-15 + self.sigma[..., None].square())).sum(1)
        weights = self.share * torch.exp(-0.5 * distance)
        return torch.cat([weights.flatten(), weights.new_ones(self.stencil.n_targets)])


def edge_coordinates(mesh: Mesh) -> NDArray[np.float64]:
    """[2E, 3] for each entry (v, u) of the adjacency, the offset of u from v, scaled into [0, 1] around ½."""
    entries = mesh.adjacency.tocoo()
    offsets = mesh.vertices[entries.col] - mesh.vertices[entries.row]
    return offsets / (2 * np.abs(offsets).max(initial=1e-30)) + 0.5


def _check_count(name: str, count: object, most: int) -> None:
    if not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise InputError(f"{name} is a whole number from 1 to {most}; got {count!r}.")


def _identity(mesh: Mesh) -> sparse.csr_array:
    return sparse.eye_array(mesh.part.n_vertices, format="csr")


def _normalised(adjacency: sparse.csr_array) -> sparse.csr_array:
    scale = sparse.diags_array(np.maximum(adjacency.sum(axis=1, dtype=np.float64), 1) ** -0.5)
    return scale @ adjacency @ scale
