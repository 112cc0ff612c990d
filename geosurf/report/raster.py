"""The four standard views of the inflated cortex, rasterised once so that drawing a map is one sparse product."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.templates import template
from geosurf.mesh.icosphere import icosphere

# Name, hemisphere, and the side of the head that the eye is on: −1 is the person's left.
VIEWS = (("Left, lateral", 0, -1), ("Left, medial", 0, 1), ("Right, medial", 1, -1), ("Right, lateral", 1, 1))
PIXELS_A_MM = 2.0
VIEW_WIDTH, HEIGHT = 452, 300
WIDTH = len(VIEWS) * VIEW_WIDTH


@dataclass(frozen=True, eq=False)
class Raster:
    """The P pixels of a [HEIGHT, WIDTH] strip that show cortex."""

    pixels: NDArray[np.int64]
    """[P] their places in the flattened strip."""
    interpolate: sparse.csr_array
    """[P, V] from values at vertices to values at pixels."""
    light: NDArray[np.float32]
    """[P] brightness up to 1, from the surface's slope and the depth of its sulci."""


@cache
def raster(order: int) -> Raster:
    """The views of fsaverage at ``order`` 5 or above."""
    points, sphere = template("inflated", order), icosphere(order)
    faces = np.vstack([sphere.faces, sphere.faces + sphere.n_vertices]).astype(np.int32)
    a, b, c = (points.take(corner, axis=0) for corner in faces.T)
    normals = np.cross(b - a, c - a)
    rightwards, depth = normals[:, 0] / np.linalg.norm(normals, axis=1), a[:, 0] + b[:, 0] + c[:, 0]
    facing = np.bincount(faces.ravel(), np.repeat(np.abs(rightwards), 3) / 6).astype(np.float32)
    corners, screen = [], []
    for place, (_, hemisphere, eye) in enumerate(VIEWS):
        seen = np.flatnonzero((eye * rightwards > 1e-3) & (faces[:, 0] // sphere.n_vertices == hemisphere))
        far_to_near = faces[seen[np.argsort(eye * depth[seen])]]
        # Seen from the left, the front of the head (+y) points left.
        flat = points[:, 1:].take(far_to_near, axis=0) * np.array([eye * PIXELS_A_MM, -PIXELS_A_MM], np.float32)
        corners.append(far_to_near)
        screen.append(flat + np.array([(place + 0.5) * VIEW_WIDTH, HEIGHT / 2], np.float32))
    pixels, triangle, weights = _fill(np.concatenate(screen))
    vertices = np.concatenate(corners).take(triangle, axis=0)
    starts = np.arange(0, weights.size + 1, 3, dtype=np.int32)
    interpolate = sparse.csr_array((weights.ravel(), vertices.ravel(), starts), (len(pixels), len(points)))
    light = (0.76 + 0.24 * facing.clip(max=1)) * (0.965 - 0.035 * np.tanh(4 * template("sulc", order)))
    return Raster(pixels, interpolate, interpolate @ light)


def _fill(triangles: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The pixels inside ``triangles`` [T, 3, 2], with the last triangle over each and its barycentric weights."""
    x, y = triangles[..., 0].T, triangles[..., 1].T
    triangle, row = _ranges(np.ceil(y.min(axis=0)), np.ceil(y.max(axis=0)))
    left, right = np.full(len(row), np.inf, np.float32), np.full(len(row), -np.inf, np.float32)
    for i, j in ((0, 1), (1, 2), (2, 0)):
        # Both triangles at an edge must walk it the same way, or rounding would leave gaps between them.
        ends = np.where(y[i] < y[j], [x[i], y[i], x[j], y[j]], [x[j], y[j], x[i], y[i]])
        x0, y0, x1, y1 = ends[:, triangle]
        crossed = (y0 <= row) & (row < y1)
        at = np.where(crossed, x0 + (row - y0) * (x1 - x0) / np.where(crossed, y1 - y0, 1), np.nan)
        left, right = np.fmin(left, at), np.fmax(right, at)
    span, column = _ranges(np.ceil(left), np.ceil(right))

    top = np.full(HEIGHT * WIDTH, -1, np.int32)
    np.maximum.at(top, row[span] * WIDTH + column, triangle[span])
    pixels = np.flatnonzero(top >= 0)
    shown = top[pixels]

    (bx, cx), (by, cy) = x[1:] - x[0], y[1:] - y[0]
    area = bx * cy - cx * by
    down, across = np.divmod(pixels.astype(np.float32), WIDTH)
    dx, dy = across - x[0][shown], down - y[0][shown]
    second = (dx * cy[shown] - dy * cx[shown]) / area[shown]
    third = (dy * bx[shown] - dx * by[shown]) / area[shown]
    return pixels, shown, np.stack([1 - second - third, second, third], axis=1).clip(0, 1)


def _ranges(starts: NDArray[np.floating], stops: NDArray[np.floating]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """All of ``range(start, stop)`` for each pair, and the pair that each number belongs to."""
    first, counts = starts.astype(np.int32), (stops - starts).astype(np.int32)
    owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return owner, np.arange(len(owner), dtype=np.int32) + (first - counts.cumsum(dtype=np.int32) + counts)[owner]
