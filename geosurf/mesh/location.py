"""Exact point location on a triangulated sphere: start near each point, then walk from triangle to triangle."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh

_MAX_STEPS = 200
_ON_EDGE = -1e-9
_BLOCK = 8192  # points at a time, so that the arithmetic stays in the processor's cache


def directions(sphere: Mesh) -> NDArray[np.float64]:
    """[3, V] unit vectors from the centre of a sphere of any radius and position."""
    sample = sphere.vertices[:: max(1, sphere.n_vertices // 500)]
    # |x|² = 2 c·x + (r² − |c|²) is linear in the centre c.
    fit = np.linalg.lstsq(np.c_[2 * sample, np.ones(len(sample))], (sample**2).sum(axis=1))[0]
    radius = np.sqrt(max(fit[3] + fit[:3] @ fit[:3], 0))
    points = np.array(sphere.vertices.T, order="C")
    if np.linalg.norm(fit[:3]) > 0.002 * radius:  # less is the fit's noise on a sphere that lies at the origin
        points -= fit[:3, None]
    radii = np.sqrt(_dot(points, points))
    if not radii.min() > 0.8 * radii.max():
        raise InputError(
            f"{sphere} is not a sphere: its vertices lie {radii.min():.3g} to {radii.max():.3g} from the centre. "
            "Give the registration sphere, such as lh.sphere.reg, not a white, pial or inflated surface."
        )
    points /= radii
    return points


def locate(
    vertices: NDArray[np.float64], faces: NDArray[np.int64], points: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The corners [N, 3] of the face that the ray through each point crosses, and barycentric weights [N, 3].

    ``vertices`` [3, V] and ``points`` [3, N] are unit vectors. Where the sphere is folded, any covering face is taken.
    The weights are those of the face's nearest point, as in Connectome Workbench.
    """
    corners = np.array(faces.T, order="C")
    found = _nearby_faces(vertices, corners, points)
    edge_faces = _edge_faces(corners, vertices.shape[1])
    walking, random = np.arange(points.shape[1]), np.random.default_rng(0)
    for step in range(_MAX_STEPS):
        here = corners.take(found[walking], axis=1)
        current = _ray_weights(vertices, here, points.take(walking, axis=1))
        outside = np.flatnonzero(~(current.min(axis=0) >= _ON_EDGE))
        if not len(walking := walking[outside]):
            break
        current = current.take(outside, axis=1)
        if step > 5:  # always leaving by the worst edge can go round in circles
            current = np.minimum(current, 0) * random.random(current.shape)
        behind = current.argmin(axis=0)
        start, end = here[(behind + 1) % 3, outside], here[(behind + 2) % 3, outside]
        beyond = edge_faces[np.minimum(start, end), np.maximum(start, end)] - found[walking] - 2
        found[walking] = np.where((beyond >= 0) & (beyond < len(faces)), beyond, found[walking])
        if step > 15 and len(walking) < 8:
            break
    for point in walking:
        found[point] = _search(vertices, corners, points[:, point])
    crossed, weights = faces.take(found, axis=0), np.empty((len(found), 3))
    for start in range(0, len(found), _BLOCK):
        block = slice(start, start + _BLOCK)
        weights[block] = _nearest([vertices.take(corner, axis=1) for corner in crossed[block].T], points[:, block]).T
    return crossed, weights


def _nearest(corners: list[NDArray[np.float64]], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """[3, N] the barycentric weights of each triangle's nearest point: the foot of the perpendicular, or on an edge."""
    a, b, c = corners
    u, v, offset = b - a, c - a, points - a
    uu, uv, vv, along_u, along_v = _dot(u, u), _dot(u, v), _dot(v, v), _dot(u, offset), _dot(v, offset)
    second, third = np.array([vv * along_u - uv * along_v, uu * along_v - uv * along_u]) / (uu * vv - uv**2).clip(
        1e-300
    )
    weights = np.array([1 - second - third, second, third])
    outside = np.flatnonzero(weights.min(axis=0) < 0)
    shortest = np.full(len(outside), np.inf)
    for start, end in ((0, 1), (1, 2), (2, 0)):
        edge, offset = (tip[:, outside] - corners[start][:, outside] for tip in (corners[end], points))
        share = (_dot(edge, offset) / _dot(edge, edge)).clip(0, 1)
        distance = np.linalg.norm(offset - share * edge, axis=0)
        nearer, shortest = distance < shortest, np.minimum(distance, shortest)
        weights[:, outside[nearer]] = 0
        weights[start, outside[nearer]], weights[end, outside[nearer]] = 1 - share[nearer], share[nearer]
    return weights


def _ray_weights(
    vertices: NDArray[np.float64], corners: NDArray[np.int64], points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """[3, N] the w for which each point is w₀a + w₁b + w₂c. None is negative just where the ray crosses the face."""
    weights = np.empty_like(points)
    for start in range(0, points.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        a, b, c = (vertices.take(corner[block], axis=1) for corner in corners)
        normals = _cross(b, c), _cross(c, a), _cross(a, b)
        volume = _dot(a, normals[0])
        flat = np.abs(volume) < 1e-15
        volume[flat] = 1
        for row, normal in zip(weights[:, block], normals, strict=True):
            row[:] = _dot(points[:, block], normal) / volume - flat
    return weights


def _dot(u: NDArray[np.float64], v: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.einsum("ij,ij->j", u, v)


def _cross(u: NDArray[np.float64], v: NDArray[np.float64]) -> NDArray[np.float64]:
    product = np.empty_like(u)
    for axis in range(3):
        np.subtract(u[axis - 2] * v[axis - 1], u[axis - 1] * v[axis - 2], out=product[axis])
    return product


def _nearby_faces(
    vertices: NDArray[np.float64], corners: NDArray[np.int64], points: NDArray[np.float64]
) -> NDArray[np.int64]:
    """A face near each point, from a grid on each half of an octahedron. An empty cell has its coarser cell's face."""
    levels = round(np.log2(corners.shape[1] / 3) / 2)

    def cells(rays: NDArray[np.floating]) -> tuple[NDArray[np.int32], ...]:
        x, y, z = rays
        scale = 0.9999 / (np.abs(x) + np.abs(y) + np.abs(z) + 1e-9)
        square = (((x + y) * scale + 1) * 2 ** (levels - 1), ((x - y) * scale + 1) * 2 ** (levels - 1))
        return tuple(index.astype(np.int32) for index in (z < 0, *square))

    single, numbers = vertices.astype(np.float32), np.arange(corners.shape[1], dtype=np.int32)
    half, row, column = cells(single.take(corners[0], 1) + single.take(corners[1], 1) + single.take(corners[2], 1))
    grid = np.zeros((2, 1, 1), np.int32)
    for shift in reversed(range(levels)):
        grid, some = grid.repeat(2, axis=1).repeat(2, axis=2), slice(None, None, 2**shift)
        grid[half[some], row[some] >> shift, column[some] >> shift] = numbers[some]
    return grid[cells(points)].astype(np.int64)


def _edge_faces(corners: NDArray[np.int64], count: int) -> sparse.csr_array:
    """[V, V] at (lower, higher) vertex, the sum of face + 1 over the edge's two faces: either gives the other."""
    start, end = corners.astype(np.int32), np.concatenate([corners[1:], corners[:1]], dtype=np.int32)
    numbers = np.tile(np.arange(1, corners.shape[1] + 1, dtype=np.int32), 3)
    edges = np.minimum(start, end).ravel(), np.maximum(start, end, out=end).ravel()
    return sparse.csr_array((numbers, edges), shape=(count, count))


def _search(vertices: NDArray[np.float64], corners: NDArray[np.int64], point: NDArray[np.float64]) -> int:
    """For a walk that a fold has trapped: try the faces in wider and wider circles, and at last every face."""
    closeness = point @ vertices
    for slack in (2e-3, 5e-2, np.inf):
        candidates = np.flatnonzero((closeness >= closeness.max() - slack).take(corners[0]))
        if not len(candidates):
            continue
        weights = _ray_weights(vertices, corners[:, candidates], np.tile(point[:, None], len(candidates)))
        best = weights.min(axis=0).argmax()
        if weights[:, best].min() >= _ON_EDGE:
            return int(candidates[best])
    raise InputError(f"The sphere has a hole in the direction {point.round(3).tolist()}. It must be a closed surface.")
