"""Distances along a surface, by libigl's exact algorithm (Mitchell, Mount and Papadimitriou 1987)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.operators import triangles
from geosurf.mesh.resampling import valid_vertices


def geodesic_distance(surface: Mesh, sources: ArrayLike, *, mask: ArrayLike | None = None) -> NDArray[np.float64]:
    """The length of the shortest path over the faces, from each vertex to the nearest of ``sources``.

    Paths go around holes and masked vertices. They are exact, except that beyond a place where sheets only touch, or
    where three meet in an edge, they may follow edges and so be somewhat too long.

    Parameters
    ----------
    surface
        Any mesh. A cortex is measured on the template's white surface, without the medial wall.
    sources
        A vertex's number, several of them, or [V] True in a region.
    mask
        [V] False at further vertices to leave out.

    Returns
    -------
    ndarray
        [V] in the mesh's unit, millimetres on a cortex. Infinite where no path leads, as in the other hemisphere.

    Examples
    --------
    >>> import geosurf as gs
    >>> from_pole = gs.geodesic_distance(gs.Icosphere(4), 0)
    >>> round(float(from_pole.max()), 2)
    3.14
    """
    starts = _checked(sources, surface, valid_vertices(surface, mask))
    points, faces = triangles(surface, mask)
    faces = np.unique(np.sort(faces, axis=1), axis=0)
    found = _exact(points, faces, starts)
    found[starts] = 0
    # From one more node, which is as far from each vertex as was found, the edges lead on into any further sheet.
    low, high = np.unique(faces[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2), axis=0).T
    count, reached = surface.n_vertices, np.flatnonzero(np.isfinite(found))
    lengths = np.r_[np.linalg.norm(points[low] - points[high], axis=1), found[reached]]
    ends = np.r_[low, np.full(len(reached), count)].astype(np.int32), np.r_[high, reached].astype(np.int32)
    return dijkstra(sparse.csr_array((lengths, ends), shape=(count + 1,) * 2), directed=False, indices=count)[:count]


def edge_lengths(mesh: Mesh) -> sparse.csr_array:
    """[V, V] the length of each edge inside the mask, once: the graph for shortest paths along edges."""
    edges = mesh.edges[mesh.mask[mesh.edges].all(axis=1)]
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[edges.T]), axis=1)
    return sparse.csr_array((lengths, tuple(edges.T.astype(np.int32))), shape=(mesh.n_vertices,) * 2)


def _checked(sources: ArrayLike, surface: Mesh, valid: NDArray[np.bool_]) -> NDArray[np.int64]:
    given = np.asarray(sources)
    starts = np.flatnonzero(given) if given.dtype == bool and given.shape == valid.shape else given.ravel()
    if not len(starts) or starts.dtype.kind not in "iu" or starts.min() < 0 or starts.max() >= len(valid):
        raise InputError(
            f"Sources on {surface} are one or more vertices from 0 to {len(valid) - 1}, or {len(valid):,} booleans of "
            f"which some are True; got {np.array2string(given, threshold=6)}."
        )
    if not valid[starts].any():
        raise InputError(f"The source {starts[0]} lies outside the mask of {surface}, and no other lies inside.")
    return starts[valid[starts]].astype(np.int64)


def _exact(points: NDArray[np.float64], faces: NDArray[np.int64], starts: NDArray[np.int64]) -> NDArray[np.float64]:
    """[V] distances within each sheet that holds a source. libigl needs a manifold, and gives 0 for no path."""
    import igl

    found = np.full(len(points), np.inf)
    a, b, c = points[faces.T]
    longest = np.linalg.norm([b - a, c - b, a - c], axis=2).max(axis=0)
    faces = faces[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-5 * longest**2]
    if not np.isin(faces, starts).any():
        return found
    original, cut = _cut_into_sheets(faces)
    links = sparse.coo_array((np.ones(2 * len(cut)), (cut[:, :2].ravel(), cut[:, 1:].ravel())), (len(original),) * 2)
    sheet = connected_components(links, directed=False)[1]
    kept = np.isin(sheet, sheet[np.isin(original, starts)])
    original, cut = original[kept], (np.cumsum(kept) - 1)[cut[kept[cut[:, 0]]]]
    # libigl's tolerances are absolute.
    unit, sources = np.median(longest[longest > 0]), np.flatnonzero(np.isin(original, starts))
    lengths = igl.exact_geodesic(points[original] / unit, cut, VS=sources, VT=np.arange(len(original)))
    np.minimum.at(found, original, lengths * unit)
    return found


def _cut_into_sheets(faces: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A manifold with a vertex for each fan of faces around one: the old number of each, and the new faces.

    Each of the ``faces`` lists its vertices in ascending order.
    """
    sides = np.arange(faces.size).reshape(-1, 3)[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2)
    low, high = faces.ravel()[sides].T
    _, edge, shared_by = np.unique(low * (faces.max() + 1) + high, return_inverse=True, return_counts=True)
    order = np.argsort(edge, kind="stable")
    pairs = sides[order[shared_by[edge[order]] == 2]]
    glued = sparse.coo_array((np.ones(len(pairs)), (pairs[::2].ravel(), pairs[1::2].ravel())), (faces.size,) * 2)
    fan = connected_components(glued, directed=False)[1].astype(np.int64)
    return faces.ravel()[np.unique(fan, return_index=True)[1]], fan.reshape(-1, 3)
