"""Maps as sums of a surface's eigenfunctions, in which diffusion and gradients are dense matrix products."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.mesh.mesh import Mesh
from geosurf.mesh.operators import SAME_EIGENVALUE, eigenbasis, gradient, mass_matrix
from geosurf.nn.kernels import Gradients, Kernel
from geosurf.nn.products import matmul, product

_VALUES_PER_TILE = 2**19


class Spectrum(nn.Module):
    """The first ``modes`` eigenfunctions Φ of the Laplacian on ``mesh``, at the V vertices inside its mask.

    Vertices come first here, [V, …], so that a whole batch is one matrix product. The unit of length is the one in
    which the last eigenvalue is 1. All tables are buffers, so a stored model never depends on a solver. Where ``modes``
    would take only some of one eigenvalue's functions, as on a sphere, those are zero. Without ``solve`` the
    tables are NaN until stored ones are loaded.
    """

    eigenvalues: Tensor
    basis: Tensor
    mass: Tensor
    slopes: Tensor

    def __init__(self, mesh: Mesh, modes: int = 128, *, solve: bool = True) -> None:
        super().__init__()
        modes = min(modes, mesh.n_vertices)
        tables = _tables(mesh, modes) if solve else _blank_tables(int(mesh.mask.sum()), modes)
        for name, table in zip(("eigenvalues", "basis", "mass", "slopes"), tables, strict=True):
            self.register_buffer(name, torch.tensor(table))

    def extra_repr(self) -> str:
        return f"vertices={self.basis.shape[0]}, modes={self.basis.shape[1]}"

    def project(self, x: Tensor) -> Tensor:
        """Φᵀ M x. [V, …] → [K, …]."""
        return _times((self.basis * self.mass[:, None]).T, x)

    def expand(self, coefficients: Tensor) -> Tensor:
        """Φ c. [K, …] → [V, …]."""
        return _times(self.basis, coefficients)

    def gradient_products(self, u: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        """``Re(conj(∇Φ u) · ∇Φ (real + i imaginary))``, with tangent vectors as complex numbers. [K, …] → [V, …]."""
        factors = (each.flatten(1) for each in (u, real, imaginary))
        return _GradientProducts()(self.slopes, *factors).unflatten(1, u.shape[1:])


class _GradientProducts(Kernel):
    """The fast pair takes a few vertices at a time, and Gauss's three real products for a complex one."""

    def plain(self, slopes: Tensor, u: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        x, y = slopes.unbind(1)
        return (x @ u) * (x @ real - y @ imaginary) + (y @ u) * (y @ real + x @ imaginary)

    def forward(self, slopes: Tensor, u: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        if torch.is_autocast_enabled(device := u.device.type):
            slopes, u, real, imaginary = (
                each.to(torch.get_autocast_dtype(device)) for each in (slopes, u, real, imaginary)
            )
        total, difference = real + imaginary, imaginary - real
        result, kept = u.new_empty(len(slopes), u.shape[1]), []
        for tile, out in _tiles(slopes, result):
            x, y = tile.transpose(0, 1).contiguous()
            shared, ux, uy = product(x + y, real), product(x, u), product(y, u)
            ax, ay = torch.sub(shared, product(y, total)), product(x, difference).add_(shared)
            torch.mul(ux, ax, out=out).addcmul_(uy, ay)
            kept += [ux, uy, ax, ay] * any(self.needs)
        self.kept = kept
        return result

    def backward(self, gradient: Tensor, slopes: Tensor, *saved: Tensor) -> Gradients:
        sums, kept = [torch.zeros_like(saved[0], dtype=slopes.dtype) for _ in range(4)], iter(saved[3:])
        for tile, given in _tiles(slopes, gradient):
            x, y = tile.permute(1, 2, 0).to(given.dtype, memory_format=torch.contiguous_format)
            ux, uy, ax, ay = (next(kept) * given for _ in range(4))
            sums[0] += product(x, ax).add_(product(y, ay))
            sums[1] += product(y, ux)
            sums[2] += product(x, uy)
            sums[3] += product(x + y, ux.add_(uy))
        for_u, y_ux, x_uy, shared = sums
        return None, for_u, shared - y_ux - x_uy, x_uy - y_ux


def _tiles(slopes: Tensor, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    size = max(_VALUES_PER_TILE // max(values.shape[1], 1), 256) if values.is_cpu else len(values)
    return zip(slopes.split(size), values.split(size), strict=True)


def _times(matrix: Tensor, x: Tensor) -> Tensor:
    return matmul(matrix, x.flatten(1)).unflatten(1, x.shape[1:])


def _blank_tables(count: int, modes: int) -> tuple[NDArray[np.float32], ...]:
    return tuple(np.full(shape, np.nan, np.float32) for shape in (modes, (count, modes), count, (count, 2, modes)))


@lru_cache(maxsize=4)
def _tables(mesh: Mesh, modes: int) -> tuple[NDArray[np.float32], ...]:
    """Eigenvalues [K], basis [V, K], mass [V] and the basis's gradients [V, 2, K]."""
    masses = mass_matrix(mesh).diagonal()
    values, basis = np.zeros(modes), np.zeros((mesh.n_vertices, modes))
    if count := min(modes + 1, int(np.count_nonzero(masses))):
        found = eigenbasis(mesh, count)
        kept = count if count <= modes else int(np.sum(found.values < found.values[-1] * (1 - SAME_EIGENVALUE)))
        values[:kept], basis[:, :kept] = found.values[:kept], found.vectors[:, :kept]
    last, area = values.max() or 1.0, masses.sum() or 1.0
    basis *= np.sqrt(area)
    slopes = np.stack([matrix @ basis for matrix in gradient(mesh)], axis=1) / np.sqrt(last)
    inside = (table[mesh.mask] for table in (basis, masses / area, slopes))
    return tuple(table.astype(np.float32) for table in (values / last, *inside))
