"""Values from one triangulation of a sphere to another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.location import directions, locate
from geosurf.mesh.mesh import Mesh

METHODS = ("barycentric", "area", "majority")


class Resampler:
    """The operator from one sphere to another, which locates the vertices once for any number of maps.

    Parameters
    ----------
    source, target
        Two registered spheres of any radius, or two cortices.
    method
        ``barycentric`` interpolates in the source triangle under each target vertex. ``area`` does so where the target
        is finer; where it is coarser, it takes the weighted mean of the source vertices around. ``majority`` is for
        labels, and gives the one with most of those weights.
    areas
        [V] the source vertices' weights, in any unit; by default their areas on the sphere.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> finer = gs.Resampler(gs.Icosphere(2), gs.Icosphere(3))
    >>> finer(np.ones((5, 162, 2))).shape
    (5, 642, 2)
    """

    def __init__(
        self, source: Mesh, target: Mesh, method: str = "barycentric", *, areas: ArrayLike | None = None
    ) -> None:
        if method not in METHODS:
            raise InputError(f"There is no resampling method {method!r}. Choose from {', '.join(METHODS)}.")
        if not isinstance(source, Mesh) or not isinstance(target, Mesh):
            raise InputError(
                "Spheres must be meshes: Icosphere(order), Mesh(vertices, faces) or io.read_surface(path)."
            )
        if source.n_parts != target.n_parts:
            raise InputError(f"{source} and {target} differ in their number of hemispheres. Resample one at a time.")
        self.source, self.target, self.method = source, target, method
        matrix = _repeated(_interpolation(source.part, target.part), source.n_parts)
        if method != "barycentric":
            sizes = np.tile(source.part.vertex_areas, source.n_parts) if areas is None else np.asarray(areas, float)
            if sizes.shape != (source.n_vertices,):
                raise InputError(
                    f"areas has shape {list(sizes.shape)}, but {source} has {source.n_vertices:,} vertices."
                )
            matrix = _averaging(matrix, _repeated(_interpolation(target.part, source.part), source.n_parts), sizes)
        self.matrix: sparse.csr_array = matrix
        """[V_target, V_source] weights, each row of which sums to 1."""

    def __call__(self, values: ArrayLike, mask: ArrayLike | None = None, *, fill: float | None = None) -> NDArray[Any]:
        """Resample [V], [V, C], [S, V] or [S, V, C] values.

        A source vertex that is NaN, False in ``mask`` or on a cortex's medial wall has no weight. A target vertex that
        lies mostly among such vertices, or on the wall, gets ``fill``: by default NaN, or −1 for labels.
        """
        valid = valid_vertices(self.source, mask)
        if self.method == "majority":
            return by_vertex(
                values, self.source, lambda columns: self._vote(columns, valid, -1 if fill is None else fill)
            )
        return by_vertex(
            values, self.source, lambda columns: self._mean(columns, valid, np.nan if fill is None else fill)
        )

    def _mean(self, columns: NDArray[Any], mask: NDArray[np.bool_], fill: float) -> NDArray[Any]:
        valid = np.isfinite(columns) & mask[:, None]
        if valid.all():
            means = self.matrix @ columns
        else:
            share = self.matrix @ valid
            means = np.where(share > 0.5 - 1e-6, self.matrix @ np.where(valid, columns, 0) / share.clip(0.1), fill)
        means[~self.target.mask] = fill
        return means.astype(np.result_type(columns.dtype, np.float32), copy=False)

    def _vote(self, columns: NDArray[Any], mask: NDArray[np.bool_], fill: float) -> NDArray[Any]:
        if not mask.all() or not self.target.mask.all():
            columns = np.where(mask[:, None], columns, np.array(fill))
        winners = np.empty((self.target.n_vertices, columns.shape[1]), columns.dtype)
        for index, column in enumerate(columns.T):
            labels, codes = np.unique(column, return_inverse=True)
            votes = self.matrix @ sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
            votes.sort_indices()
            starts = votes.indptr[:-1]
            # Rounding lets ties go to the lowest label on every machine.
            shares = votes.data.round(9)
            best = np.flatnonzero(shares == np.repeat(np.maximum.reduceat(shares, starts), np.diff(votes.indptr)))
            winners[:, index] = labels[votes.indices[best[np.searchsorted(best, starts)]]]
        return winners if self.target.mask.all() else np.where(self.target.mask[:, None], winners, np.array(fill))


def resample(
    values: ArrayLike,
    source_sphere: Mesh,
    target_sphere: Mesh,
    method: str = "barycentric",
    *,
    mask: ArrayLike | None = None,
    fill: float | None = None,
) -> NDArray[Any]:
    """Carry values from one sphere to another. For many calls on the same spheres, keep a :class:`Resampler`.

    Parameters
    ----------
    values
        [V], [V, C], [scans, V] or [scans, V, C].
    source_sphere, target_sphere
        Two registered spheres of any radius, or two cortices.
    method
        ``barycentric``; ``area``, which averages where the target is coarser; or ``majority``, for labels.
    mask
        [V] False where a source vertex has no data. NaN has none either. If the medial wall is 0, pass ``values != 0``.
    fill
        For target vertices that lie mostly among those: by default NaN, or −1 for labels.

    Returns
    -------
    numpy.ndarray
        Shaped like ``values`` and in their units, with the target's vertices.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> fine, coarse = gs.Icosphere(4), gs.Icosphere(2)
    >>> height = gs.resample(fine.vertices[:, 2], fine, coarse)
    >>> np.allclose(height, coarse.vertices[:, 2], atol=1e-6)
    True
    """
    return Resampler(source_sphere, target_sphere, method)(values, mask, fill=fill)


def valid_vertices(mesh: Mesh, mask: ArrayLike | None) -> NDArray[np.bool_]:
    """[V] the mesh's own mask, narrowed by the user's."""
    if mask is not None and np.shape(mask) != (mesh.n_vertices,):
        raise InputError(f"The mask has shape {list(np.shape(mask))}, but {mesh} has {mesh.n_vertices:,} vertices.")
    return mesh.mask if mask is None else mesh.mask & np.asarray(mask, dtype=bool)


def by_vertex(values: ArrayLike, mesh: Mesh, operator: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """Apply an ``operator`` on [V, N] to [V], [V, C], [S, V] or [S, V, C] values."""
    array = np.asarray(values)
    axes = [axis for axis in {1: [0], 2: [0, 1], 3: [1]}.get(array.ndim, []) if array.shape[axis] == mesh.n_vertices]
    if not axes:
        raise InputError(
            f"The values have shape {list(array.shape)}, but {mesh} has {mesh.n_vertices:,} vertices. "
            "Give [V], [V, C], [S, V] or [S, V, C]."
        )
    moved = np.moveaxis(array, axes[0], 0)
    return np.moveaxis(operator(moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]), 0, axes[0])


def _interpolation(source: Mesh, target: Mesh) -> sparse.csr_array:
    corners, weights = locate(directions(source), source.faces, directions(target))
    starts = np.arange(0, corners.size + 1, 3)
    return sparse.csr_array((weights.ravel(), corners.ravel(), starts), shape=(target.n_vertices, source.n_vertices))


def _repeated(matrix: sparse.csr_array, parts: int) -> sparse.csr_array:
    return matrix if parts == 1 else sparse.block_diag([matrix] * parts, format="csr")


def _averaging(forward: sparse.csr_array, backward: sparse.csr_array, areas: NDArray[np.float64]) -> sparse.csr_array:
    """Each source vertex hands its area to the corners of the target triangle it lies in. A target vertex takes the
    mean of what it is handed if that includes a vertex that interpolation would skip."""
    for matrix in (forward, backward):
        matrix.data[matrix.data < 1e-9] = 0
        matrix.eliminate_zeros()
    handed = sparse.csr_array(backward.T * areas)
    totals = handed.sum(axis=1)
    is_coarser = (handed > 0).sum(axis=1) > (handed * forward > 0).sum(axis=1)
    shares = np.divide(1, totals, out=np.zeros_like(totals), where=is_coarser)
    return sparse.csr_array(sparse.diags_array(shares) @ handed + sparse.diags_array(1.0 - is_coarser) @ forward)
