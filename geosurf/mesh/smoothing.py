"""Smoothing along a surface: by heat diffusion, or by repeated averaging as FreeSurfer does it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.operators import laplacian, mass_matrix
from geosurf.mesh.resampling import by_vertex, valid_vertices

SMOOTHERS = ("freesurfer", "heat")
MAX_TERMS = 20_000
_TOLERANCE = 1e-5
_FWHM_PER_SD = np.sqrt(8 * np.log(2))


class Smoother:
    """A Chebyshev ``series`` of a matrix ``step`` [V, V], whose eigenvalues lie in [−1, 1].

    Nothing flows to or from a vertex that is False in ``mask``, which keeps its value. The series' length grows with
    the FWHM, and not with its square as a number of steps does.
    """

    def __init__(self, surface: Mesh, mask: NDArray[np.bool_], step: sparse.csr_array, series: NDArray[Any]) -> None:
        self.surface, self.mask = surface, mask
        self._series = (series / series.sum()).tolist()
        self._twice = sparse.csr_array(2 * step)
        self._single = self._twice.astype(np.float32)

    @classmethod
    def heat(cls, surface: Mesh, fwhm: float, mask: ArrayLike | None = None, *, exact: bool = False) -> "Smoother":
        """exp(−t·Δ) with the cotangent Laplacian Δ and 2t = σ², which is a Gaussian of ``fwhm``.

        Unless ``exact``, heat moves a little more slowly at the hundredth of the vertices with the thinnest faces.
        """
        from scipy.special import ive

        valid = valid_vertices(surface, mask)
        operator, bound = _laplacian(surface, valid, exact)
        half = _sd(fwhm) ** 2 / 2 * bound / 2
        # exp(−tλ) = Σ c_k T_k(1 − 2λ/bound), with c_k = 2 e^−h I_k(h) and h = t·bound/2.
        orders = np.arange(_checked(int(6 * np.sqrt(half)) + 12, surface))
        series = _shortened(ive(orders, half) * np.where(orders, 2, 1), _TOLERANCE)
        return cls(surface, valid, sparse.eye_array(surface.n_vertices) - operator * (2 / bound), series)

    @classmethod
    def averaging(cls, surface: Mesh, rounds: int, mask: ArrayLike | None = None) -> "Smoother":
        """``rounds`` times over, each vertex becomes the mean of itself and its neighbours."""
        from scipy.special import gammaln

        valid = valid_vertices(surface, mask)
        inside = sparse.diags_array(valid.astype(float))
        ring = inside @ surface.adjacency @ inside + sparse.eye_array(surface.n_vertices)
        # xⁿ = Σ c_k T_k(x) over the k of n's parity, with c_k = 2¹⁻ⁿ · C(n, (n − k)/2), and half of that for k = 0.
        orders = np.arange(min(rounds + 1, _checked(int(6 * np.sqrt(rounds)) + 12, surface)))
        logs = -gammaln((rounds - orders) / 2 + 1) - gammaln((rounds + orders) / 2 + 1)
        series = np.exp(logs - logs.max()) * np.where(orders, 2, 1) * ((rounds - orders) % 2 == 0)
        step = sparse.diags_array(1 / ring.sum(axis=1)) @ ring
        return cls(surface, valid, step, _shortened(np.r_[series / series.sum(), 0], _TOLERANCE / 10))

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


def smooth(
    values: ArrayLike, surface: Mesh, fwhm: float, *, mask: ArrayLike | None = None, smoother: str = "heat"
) -> NDArray[Any]:
    """Smooth maps along a surface, never across its medial wall.

    Parameters
    ----------
    values
        [V], [V, C], [S, V] or [S, V, C]. NaN stays NaN, and adds nothing to its neighbours.
    surface
        A cortex, or a mesh in the units of ``fwhm``.
    fwhm
        The kernel's full width at half maximum: millimetres on a cortex.
    mask
        [V] False at further vertices to leave out, which keep their values.
    smoother
        ``heat`` is heat diffusion, which is Gaussian on any mesh; on a cortex it runs on the template's white surface.
        ``freesurfer`` averages each vertex with its neighbours as often as ``mri_surf2surf --fwhm`` does. Each leaves
        traces by which a model can tell it from the other, so use one for everyone.

    Returns
    -------
    ndarray
        Of the shape of ``values``.

    Examples
    --------
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(4)
    >>> gs.smooth(cortex.vertex_areas, cortex, 20, smoother="freesurfer").shape
    (5124,)
    """
    if smoother not in SMOOTHERS:
        raise InputError(f"The smoother is {' or '.join(SMOOTHERS)}; got {smoother!r}.")
    if smoother == "heat":
        return Smoother.heat(surface, fwhm, mask)(values)
    return Smoother.averaging(surface, freesurfer_rounds(surface, fwhm), mask)(values)


def diffuse(values: ArrayLike, surface: Mesh, time: float, *, mask: ArrayLike | None = None) -> NDArray[Any]:
    """Solve the heat equation: exp(−time · M⁻¹ L) with :func:`laplacian` and :func:`mass_matrix`.

    No heat crosses a boundary or the mask's border, so the integral of a map stays as it is. Very thin faces make it
    slow; :func:`smooth` is the same to within a little, and does not mind them.

    Parameters
    ----------
    values
        [V], [V, C], [S, V] or [S, V, C]. NaN stays NaN, and adds nothing to its neighbours.
    surface
        Any mesh. A cortex is measured on the template's white surface.
    time
        In length², so mm² on a cortex. A point spreads into a Gaussian of variance 2 · time.
    mask
        [V] False at further vertices to leave out, which keep their values.

    Returns
    -------
    ndarray
        Of the shape of ``values``.

    Examples
    --------
    >>> import geosurf as gs
    >>> sphere = gs.Icosphere(4)
    >>> round(float(gs.diffuse(sphere.vertices[:, 2], sphere, 0.5).max()), 2)  # the height decays as exp(−2t)
    0.37
    """
    if not 0 <= time < np.inf:
        raise InputError(f"The time of diffusion is 0 or more, in the mesh's unit squared; got {time}.")
    return Smoother.heat(surface, np.sqrt(2 * time) * _FWHM_PER_SD, mask, exact=True)(values)


def freesurfer_rounds(surface: Mesh, fwhm: float) -> int:
    """The rounds of averaging that FreeSurfer takes for ``fwhm``: 1.14 · 4πσ² / (7 · mean vertex area), rounded."""
    # An average surface is smaller than the brains that it was made from, so FreeSurfer goes by their area.
    area = getattr(surface, "group_area", None) or surface.vertex_areas.sum()
    return int(1.14 * 4 * np.pi * _sd(fwhm) ** 2 / (7 * area / surface.n_vertices) + 0.5)


def _sd(fwhm: float) -> float:
    if not 0 <= fwhm < np.inf:
        raise InputError(f"A FWHM is a length of 0 or more; got {fwhm}.")
    return float(fwhm / _FWHM_PER_SD)


def _checked(terms: int, surface: Mesh) -> int:
    if terms > MAX_TERMS:
        raise InputError(f"That FWHM or time is far larger than {surface} or its thinnest faces. Is it in millimetres?")
    return terms


def _shortened(series: NDArray[Any], tolerance: float) -> NDArray[Any]:
    return series[: max(2, np.count_nonzero(np.cumsum(series[::-1]) > tolerance))]


def _laplacian(mesh: Mesh, mask: NDArray[np.bool_], exact: bool) -> tuple[sparse.csr_array, float]:
    """M⁻¹ L on the faces inside ``mask``, and a bound on its eigenvalues."""
    stiffness, masses = laplacian(mesh, mask=mask), mass_matrix(mesh, mask=mask).diagonal()
    if not masses.any():
        return stiffness, 1.0
    # A few slivers would set the bound, and so the cost, for the whole mesh. They get a little more mass instead.
    radii = abs(stiffness).sum(axis=1)
    bound = float(np.quantile(radii[masses > 0] / masses[masses > 0], 1 if exact else 0.99))
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(masses, radii / bound).clip(1e-300)) @ stiffness), bound
