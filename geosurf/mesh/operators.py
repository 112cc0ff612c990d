"""Differential operators on the part of a surface that carries data: Laplacian, mass, gradient and eigenbasis.

A face counts if all its corners are inside the mask. A cortex is measured on the template's white surface, in
millimetres, and so is any other mesh that has a geometry named ``white``.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh, areas_around
from geosurf.mesh.resampling import valid_vertices

SAME_EIGENVALUE = 1e-7
"""Eigenvalues that differ by less than this share of their size count as one."""
_MOST_DENSE = 400
_MOST_VALUES = 2**29


class Eigenbasis(NamedTuple):
    """Solutions of L φ = λ M φ."""

    values: NDArray[np.float64]
    """[K] ascending, in 1/length². There is a zero for each connected part."""
    vectors: NDArray[np.float64]
    """[V, K] with Φᵀ M Φ = I. Each is zero outside one connected part."""


def triangles(surface: Mesh, mask: ArrayLike | None = None) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The coordinates [V, 3] on which a surface is measured, and the faces [F', 3] inside its mask and ``mask``."""
    inside = valid_vertices(surface, mask)[surface.faces].all(axis=1)
    return surface.geometry("white").vertices, surface.faces[inside]


def laplacian(surface: Mesh, *, mask: ArrayLike | None = None) -> sparse.csr_array:
    """The cotangent Laplacian L, with −(cot α + cot β)/2 for each edge and rows that sum to zero.

    It is symmetric and positive semidefinite: fᵀ L f is the integral of ‖∇f‖², and M⁻¹ L approximates −Δ. Nothing
    flows over a boundary or the mask's border. A cortex is measured on the template's white surface.

    Parameters
    ----------
    surface
        Any mesh.
    mask
        [V] False at further vertices to leave out.

    Returns
    -------
    scipy.sparse.csr_array
        [V, V] without a unit. A vertex that has no face inside the mask has an empty row.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.laplacian(gs.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])).toarray()[0]
    array([ 1. , -0.5, -0.5])
    """
    points, faces = triangles(surface, mask)
    corners, faces = points[faces], faces.astype(np.int32)
    ahead, behind = corners[:, [1, 2, 0]] - corners, corners[:, [2, 0, 1]] - corners
    doubled = np.linalg.norm(np.cross(ahead[:, 0], behind[:, 0]), axis=1)
    if not doubled.any():
        return sparse.csr_array((surface.n_vertices,) * 2)
    cotangents = np.einsum("fcx,fcx->fc", ahead, behind) / doubled.clip(1e-6 * doubled.mean())[:, None]
    opposite = faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
    weights = sparse.csr_array((cotangents.ravel() / 2, opposite), shape=(surface.n_vertices,) * 2)
    weights = weights + weights.T
    return sparse.csr_array(sparse.diags_array(weights.sum(axis=1)) - weights)


def mass_matrix(surface: Mesh, *, mask: ArrayLike | None = None) -> sparse.dia_array:
    """The lumped mass matrix M: on its diagonal, a third of the area of each adjoining face inside the mask.

    Parameters
    ----------
    surface
        Any mesh. A cortex is measured on the template's white surface, without the medial wall.
    mask
        [V] False at further vertices to leave out.

    Returns
    -------
    scipy.sparse.dia_array
        [V, V] in length², so that the sum of M f is the integral of f.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.mass_matrix(gs.Mesh([[0, 0, 0], [3, 0, 0], [0, 2, 0]], [[0, 1, 2]])).diagonal()
    array([1., 1., 1.])
    """
    return sparse.diags_array(areas_around(*triangles(surface, mask)))


def tangent_frames(surface: Mesh) -> NDArray[np.float64]:
    """Two perpendicular unit tangents at each vertex, and the normal, which is their cross product.

    Parameters
    ----------
    surface
        Any mesh. A cortex is measured on the template's white surface.

    Returns
    -------
    ndarray
        [V, 3, 3] with a vector in each row; zero at a vertex without area. Which way the first tangent points is
        arbitrary, and changes abruptly between some neighbours.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.tangent_frames(gs.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]]))[0]
    array([[1., 0., 0.],
           [0., 1., 0.],
           [0., 0., 1.]])
    """
    normals = surface.geometry("white").normals
    second = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    second /= np.linalg.norm(second, axis=1, keepdims=True).clip(1e-300)
    return np.stack([np.cross(second, normals), second, normals], axis=1) + 0.0


def gradient(surface: Mesh, *, mask: ArrayLike | None = None) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The matrices that give a map's slope along each vertex's two tangents (see :func:`tangent_frames`).

    The gradient at a vertex is the mean of those in its faces, weighted by their areas.

    Parameters
    ----------
    surface
        Any mesh. A cortex is measured on the template's white surface, without the medial wall.
    mask
        [V] False at further vertices to leave out.

    Returns
    -------
    tuple of two scipy.sparse.csr_array
        Each [V, V], in 1/length.

    Examples
    --------
    >>> import geosurf as gs
    >>> along_x, along_y = gs.gradient(gs.Mesh([[0, 0, 0], [2, 0, 0], [0, 2, 0]], [[0, 1, 2]]))
    >>> along_x @ [0, 1, 0]
    array([0.5, 0.5, 0.5])
    """
    points, faces = triangles(surface, mask)
    corners, frames = points[faces], tangent_frames(surface)[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    # The gradient of the function that is 1 at a corner and 0 at the others, times a third of the face's area.
    hats = np.cross(normals[:, None], corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]) / 6
    masses = mass_matrix(surface, mask=mask).diagonal()
    rows, columns = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
    slopes = np.einsum("frtx,fcx->tfrc", frames[:, :, :2], hats).reshape(2, -1) / np.where(masses, masses, np.inf)[rows]
    first, second = (sparse.csr_array((each, (rows, columns)), shape=(surface.n_vertices,) * 2) for each in slopes)
    return first, second


def eigenbasis(surface: Mesh, count: int, *, mask: ArrayLike | None = None) -> Eigenbasis:
    """The smoothest eigenfunctions of the cotangent Laplacian, which are to a surface what sines are to a line.

    A solver leaves each vector's sign open, and on a symmetric mesh also how the vectors of one eigenvalue are mixed.
    Here a fixed rule settles both, so that every machine gives the same basis.

    Parameters
    ----------
    surface
        Any mesh. A cortex is measured on the template's white surface, without the medial wall.
    count
        K, for all connected parts together. At most the number of vertices that have a face inside the mask.
    mask
        [V] False at further vertices to leave out.

    Returns
    -------
    Eigenbasis
        ``values`` [K], ascending, in 1/length², and ``vectors`` [V, K], orthonormal under :func:`mass_matrix`.

    Examples
    --------
    >>> import geosurf as gs
    >>> values, vectors = gs.eigenbasis(gs.Icosphere(4), 5)
    >>> values.round(1)  # l (l + 1) on the unit sphere
    array([0., 2., 2., 2., 6.])
    """
    from scipy.sparse.csgraph import connected_components

    masses = mass_matrix(surface, mask=mask).diagonal()
    used = np.flatnonzero(masses)
    most = min(len(used), _MOST_VALUES // surface.n_vertices)
    if not isinstance(count, Integral) or not 1 <= count <= most:
        raise InputError(f"An eigenbasis of {surface} has from 1 to {most:,} vectors; got {count!r}.")
    stiffness = laplacian(surface, mask=mask)[used][:, used]
    # A face without area may tie a vertex to one that has no mass, which is left out.
    stiffness = sparse.csr_array(stiffness - sparse.diags_array(stiffness.sum(axis=1)))
    part = connected_components(stiffness, directed=False)[1]
    parts = np.split(np.argsort(part, kind="stable"), np.bincount(part).cumsum()[:-1])
    # Each part has an eigenvalue of zero, so those beyond the first ``count`` would add nothing.
    solved = [_of_one_part(stiffness[own][:, own], masses[used[own]], int(count)) for own in parts[:count]]
    values = np.concatenate([each.values for each in solved])
    places = [(own, column) for own, each in zip(parts, solved, strict=False) for column in each.vectors.T]
    ascending = np.argsort(values, kind="stable")
    vectors = np.zeros((surface.n_vertices, count))
    for column, chosen in enumerate(ascending[np.lexsort([ascending, _runs(values[ascending])])][:count]):
        vectors[used[places[chosen][0]], column] = places[chosen][1]
    return Eigenbasis(values[ascending[:count]], vectors)


def _of_one_part(stiffness: sparse.csr_array, masses: NDArray[np.float64], count: int) -> Eigenbasis:
    from scipy.sparse.linalg import LinearOperator, eigsh, splu

    size, roots = len(masses), np.sqrt(masses)
    symmetric = sparse.diags_array(1 / roots) @ stiffness @ sparse.diags_array(1 / roots)
    # More than asked, so that the last eigenvalue comes with all its vectors.
    wanted = min(count + 12, size)
    if size <= max(_MOST_DENSE, 5 * wanted):
        values, vectors = (each[..., :wanted] for each in np.linalg.eigh(symmetric.toarray()))
    else:
        shift = -1 / masses.sum()
        shifted = sparse.csc_array(symmetric - shift * sparse.eye_array(size))
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        inverse = LinearOperator(shifted.shape, factors.solve, dtype=np.float64)
        values, vectors = eigsh(symmetric, wanted, sigma=shift, OPinv=inverse, v0=_probes(size, 1)[:, 0])
    order = np.argsort(values)
    values, vectors = np.r_[0, values[order[1:]].clip(0)], vectors[:, order]
    vectors[:, 0] = roots / np.linalg.norm(roots)
    runs = _runs(values)
    probes = _probes(size, np.bincount(runs).max())
    for run in range(1, runs[-1] + 1):
        # Gram-Schmidt on the projections of fixed vectors, which are the same whichever basis the solver gave.
        same = vectors[:, runs == run]
        turn, triangle = np.linalg.qr(same.T @ probes[:, : same.shape[1]])
        vectors[:, runs == run] = same @ (turn * np.copysign(1, triangle.diagonal()))
    return Eigenbasis(values[:count], vectors[:, :count] / roots[:, None])


def _runs(ascending: NDArray[np.float64]) -> NDArray[np.int64]:
    """[K] numbers from 0, which equal eigenvalues share."""
    return np.r_[0, np.diff(ascending) > SAME_EIGENVALUE * ascending[1:]].cumsum()


def _probes(size: int, count: int) -> NDArray[np.float64]:
    """[size, count] fixed noise. NumPy keeps a bit generator's raw stream the same in every release."""
    return np.random.PCG64(0).random_raw((count, size)).T / 2**64 - 0.5
