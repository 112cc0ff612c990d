"""Gaussian smoothing along a surface, as heat diffusion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.resampling import by_vertex, valid_vertices

MAX_TERMS = 20_000
_TOLERANCE = 1e-5


class Smoother:
    """exp(−t·Δ) on ``surface`` with 2t = σ², which is a Gaussian of ``fwhm`` in the surface's units.

    Δ is the cotangent Laplacian. Nothing flows to or from a vertex that is False in ``mask``, which keeps its value.
    A cortex is measured on the template's white surface, in millimetres. The exponential is a Chebyshev series, whose
    length grows with ``fwhm`` and not with its square, as repeated averaging does.
    """

    def __init__(self, surface: Mesh, fwhm: float, mask: ArrayLike | None = None) -> None:
        from scipy.special import ive

        if not 0 <= fwhm < np.inf:
            raise InputError(f"A FWHM is a length of 0 or more; got {fwhm}.")
        self.surface, self.mask = surface, valid_vertices(surface, mask)
        shape = surface.geometry("white") if hasattr(surface, "geometry") else surface
        laplacian, bound = _laplacian(shape, self.mask)
        half = (fwhm / np.sqrt(8 * np.log(2))) ** 2 / 2 * bound / 2
        if (terms := int(6 * np.sqrt(half)) + 12) > MAX_TERMS:
            raise InputError(f"A FWHM of {fwhm:g} is far larger than {surface}. Is the mesh in millimetres?")
        # exp(−tλ) = Σ c_k T_k(1 − 2λ/bound), with c_k = 2 e^−h I_k(h) and h = t·bound/2.
        series = ive(np.arange(terms), half) * np.r_[1, np.full(terms - 1, 2)]
        series = series[: max(2, np.count_nonzero(np.cumsum(series[::-1]) > _TOLERANCE))]
        self._series = (series / series.sum()).tolist()
        self._twice = sparse.csr_array(2 * sparse.eye_array(surface.n_vertices) - laplacian * (4 / bound))
        self._single = self._twice.astype(np.float32)

    def __call__(self, values: ArrayLike) -> NDArray[Any]:
        """Smooth [V], [V, C], [S, V] or [S, V, C] values. NaN stays NaN, and adds nothing to its neighbours."""
        return by_vertex(values, self.surface, self._smooth)

    def _smooth(self, columns: NDArray[Any]) -> NDArray[Any]:
        columns = columns.astype(np.result_type(columns.dtype, np.float32), copy=False)
        valid = np.isfinite(columns) & self.mask[:, None]
        smoothed = self._diffuse(np.where(valid, columns, 0))
        if not valid[self.mask].all():
            smoothed /= self._diffuse(valid.astype(columns.dtype)).clip(_TOLERANCE)
        return np.where(valid, smoothed, columns)

    def _diffuse(self, columns: NDArray[Any]) -> NDArray[Any]:
        twice = self._single if columns.dtype == np.float32 else self._twice
        previous, current = columns, twice @ columns / 2
        total = self._series[0] * previous + self._series[1] * current
        for coefficient in self._series[2:]:
            following = twice @ current
            following -= previous
            total += coefficient * following
            previous, current = current, following
        return total


def smooth(values: ArrayLike, surface: Mesh, fwhm: float, *, mask: ArrayLike | None = None) -> NDArray[Any]:
    """``values`` smoothed along ``surface``, a cortex or a mesh in millimetres. See :class:`Smoother`."""
    return Smoother(surface, fwhm, mask)(values)


def _laplacian(mesh: Mesh, mask: NDArray[np.bool_]) -> tuple[sparse.csr_array, float]:
    """Δ on the faces inside ``mask``, and a bound on its eigenvalues."""
    faces = mesh.faces[mask[mesh.faces].all(axis=1)].astype(np.int32)
    corners = mesh.vertices[faces]
    ahead, behind = corners[:, [1, 2, 0]] - corners, corners[:, [2, 0, 1]] - corners
    doubled = np.linalg.norm(np.cross(ahead[:, 0], behind[:, 0]), axis=1)
    if not doubled.any():
        return sparse.csr_array((mesh.n_vertices,) * 2), 1.0
    cotangents = np.einsum("fcx,fcx->fc", ahead, behind) / doubled.clip(1e-6 * doubled.mean())[:, None]
    opposite = faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
    weights = sparse.csr_array((cotangents.ravel() / 2, opposite), shape=(mesh.n_vertices,) * 2)
    weights = weights + weights.T
    degrees = weights.sum(axis=1)
    masses = np.bincount(faces.ravel(), np.repeat(doubled / 6, 3), mesh.n_vertices)
    # A few slivers would set the bound, and so the cost, for the whole mesh. They get a little more mass instead.
    radii = abs(weights).sum(axis=1) + degrees
    bound = float(np.quantile(radii[masses > 0] / masses[masses > 0], 0.99))
    masses = np.maximum(masses, radii / bound).clip(1e-300)
    return sparse.csr_array(sparse.diags_array(1 / masses) @ (sparse.diags_array(degrees) - weights)), bound
