"""Maps as sums of a surface's eigenfunctions, in which diffusion and gradients are dense matrix products."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.mesh.mesh import Mesh
from geosurf.mesh.operators import SAME_EIGENVALUE, eigenbasis, gradient, mass_matrix
from geosurf.nn.products import matmul


class Spectrum(nn.Module):
    """The first ``modes`` eigenfunctions Φ of the Laplacian on ``mesh``, which all scans share.

    Vertices come first here, [V, …], so that a whole batch is one matrix product. The unit of length is the one in
    which the last eigenvalue is 1. All tables are buffers, so a stored model never depends on a solver. Where ``modes``
    would take only some of one eigenvalue's functions, as on a sphere, those are zero.
    """

    eigenvalues: Tensor
    basis: Tensor
    mass: Tensor
    slopes: Tensor

    def __init__(self, mesh: Mesh, modes: int = 128) -> None:
        super().__init__()
        for name, table in zip(("eigenvalues", "basis", "mass", "slopes"), _tables(mesh, modes), strict=True):
            self.register_buffer(name, torch.tensor(table))

    def extra_repr(self) -> str:
        return f"vertices={self.basis.shape[0]}, modes={self.basis.shape[1]}"

    def project(self, x: Tensor) -> Tensor:
        """Φᵀ M x. [V, …] → [K, …]."""
        return _times(self.basis.T, x * self.mass.to(x.dtype).view(-1, *[1] * (x.ndim - 1)))

    def expand(self, coefficients: Tensor) -> Tensor:
        """Φ c. [K, …] → [V, …]."""
        return _times(self.basis, coefficients)

    def gradients(self, coefficients: Tensor) -> Tensor:
        """∇Φ c along each vertex's two tangents. [K, …] → [V, 2, …]."""
        return _times(self.slopes.flatten(0, 1), coefficients).unflatten(0, (-1, 2))

    def complex_gradients(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """The same for complex coefficients, with the tangent plane as the complex plane."""
        rows = torch.stack([real, imaginary], dim=1), torch.stack([-imaginary, real], dim=1)
        return _times(self.slopes.flatten(1), torch.cat(rows))


def _times(matrix: Tensor, x: Tensor) -> Tensor:
    return matmul(matrix, x.flatten(1)).unflatten(1, x.shape[1:])


@lru_cache(maxsize=4)
def _tables(mesh: Mesh, modes: int) -> tuple[NDArray[np.float32], ...]:
    """Eigenvalues [K], basis [V, K], mass [V] and the basis's gradients [V, 2, K]."""
    masses, modes = mass_matrix(mesh).diagonal(), min(modes, mesh.n_vertices)
    values, basis = np.zeros(modes), np.zeros((mesh.n_vertices, modes))
    if count := min(modes + 1, np.count_nonzero(masses)):
        found = eigenbasis(mesh, count)
        kept = count if count <= modes else int(np.sum(found.values < found.values[-1] * (1 - SAME_EIGENVALUE)))
        values[:kept], basis[:, :kept] = found.values[:kept], found.vectors[:, :kept]
    last, area = values.max() or 1.0, masses.sum() or 1.0
    basis *= np.sqrt(area)
    slopes = np.stack([matrix @ basis for matrix in gradient(mesh)], axis=1) / np.sqrt(last)
    return tuple(table.astype(np.float32) for table in (values / last, basis, masses / area, slopes))
