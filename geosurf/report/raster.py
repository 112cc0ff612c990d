"""A mesh as seen from one side, rasterised once so that drawing a map is one sparse product."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Raster:
    """The P pixels of a picture that show the mesh."""

    shape: tuple[int, int]
    screen: NDArray[np.float32]
    """[V, 3] each vertex's column, row and nearness to the eye, in pixels."""
    faces: NDArray[np.int32]
    """[F, 3] those that may be seen."""
    pixels: NDArray[np.int64]
    """[P] their places in the flattened picture."""
    interpolate: sparse.csr_array
    """[P, V] from values at vertices to values at pixels."""
    facing: NDArray[np.float32]
    """[V] from 0 where the surface is seen edge on, to 1 where it faces the eye."""

    @property
    def nearest(self) -> NDArray[np.int32]:
        """[P] the vertex whose cell each pixel lies in."""
        corner = self.interpolate.data.reshape(-1, 3).argmax(axis=1)
        return self.interpolate.indices[3 * np.arange(len(corner)) + corner]

    def centres(self, labels: NDArray[np.int64], names: Mapping[int, str]) -> dict[str, NDArray[np.float64]]:
        """The row and column in the middle of each named label of ``labels`` [V] of which enough is seen."""
        seen, places = labels[self.nearest], np.transpose(np.divmod(self.pixels, self.shape[1]))
        areas = {name: places[seen == label] for label, name in names.items()}
        return {name: np.median(own, axis=0) for name, own in areas.items() if len(own) > 0.005 * self.shape[1] ** 2}

    def borders(self, labels: NDArray[np.int64]) -> NDArray[np.float32]:
        """[segments, 2, 2] the visible lines between vertices of different ``labels`` [V], in columns and rows."""
        own = labels[self.faces]
        differs = own != np.roll(own, -1, axis=1)
        corners, differs = self.screen[self.faces[differs.any(axis=1)]], differs[differs.any(axis=1)]
        middles = (corners + np.roll(corners, -1, axis=1)) / 2
        # From each edge that a border crosses to the mean of all such in its triangle.
        meeting = (middles * differs[..., None]).sum(axis=1) / differs.sum(axis=1, keepdims=True)
        lines = np.stack([middles[differs], meeting[np.nonzero(differs)[0]]], axis=1)
        front = np.full(self.shape, -np.inf, np.float32)
        front.flat[self.pixels] = self.interpolate @ self.screen[:, 2]
        column, row, nearness = lines.mean(axis=1).T
        row, column = row.round().clip(0, self.shape[0] - 1), column.round().clip(0, self.shape[1] - 1)
        return lines[nearness > front[row.astype(int), column.astype(int)] - 3, :, :2]


def rasterise(screen: NDArray[np.float32], faces: NDArray[np.int32], shape: tuple[int, int], closed: bool) -> Raster:
    """What is nearest to the eye at each pixel. Of a ``closed`` mesh wound outwards, the far side is skipped."""
    x, y, z = (np.ascontiguousarray(axis).take(faces.T) for axis in screen.T)
    (bx, cx), (by, cy), (bz, cz) = x[1:] - x[0], y[1:] - y[0], z[1:] - z[0]
    area, along_x, along_y = bx * cy - cx * by, bz * cy - cz * by, cz * bx - bz * cx
    cosines = np.abs(area) / np.sqrt(area**2 + along_x**2 + along_y**2).clip(min=1e-20)
    corners = faces.ravel()
    facing = np.bincount(corners, np.repeat(cosines, 3), len(screen)) / np.bincount(corners, None, len(screen)).clip(1)
    # Rows run downwards, so a face that is wound towards the eye has a negative area.
    seen = np.flatnonzero((cosines > 1e-3) & ((area < 0) | (not closed)))
    x, y = x[:, seen], y[:, seen]

    triangle, row, column = _fill(x, y, shape)
    dx, dy, face = column.astype(np.float32) - x[0][triangle], row.astype(np.float32) - y[0][triangle], seen[triangle]
    second, third = (dx * cy[face] - dy * cx[face]) / area[face], (dy * bx[face] - dx * by[face]) / area[face]
    nearness, places = z[0][face] + second * bz[face] + third * cz[face], row * shape[1] + column
    front = np.full(shape[0] * shape[1], -np.inf, np.float32)
    np.maximum.at(front, places, nearness)
    top, in_front = np.full(len(front), -1, np.int32), np.flatnonzero(nearness == front[places])
    top[places[in_front]] = in_front
    pixels = np.flatnonzero(top >= 0)
    shown = top[pixels]

    weights = np.stack([1 - second[shown] - third[shown], second[shown], third[shown]], axis=1).clip(0, 1)
    starts = np.arange(0, weights.size + 1, 3, dtype=np.int32)
    vertices = faces.take(face[shown], axis=0).ravel()
    interpolate = sparse.csr_array((weights.ravel(), vertices, starts), (len(pixels), len(screen)))
    return Raster(shape, screen, faces[seen], pixels, interpolate, facing.astype(np.float32))


def _fill(x: NDArray[np.float32], y: NDArray[np.float32], shape: tuple[int, int]) -> tuple[NDArray[np.int32], ...]:
    """The triangle, row and column of every pixel inside each of the triangles with corners ``x``, ``y`` [3, T]."""
    triangle, row = _ranges(y.min(axis=0), y.max(axis=0), shape[0])
    left, right = np.full(len(row), np.inf, np.float32), np.full(len(row), -np.inf, np.float32)
    level = row.astype(np.float32)
    for i, j in ((0, 1), (1, 2), (2, 0)):
        # Both triangles at an edge must walk it the same way, or rounding would leave gaps between them.
        ends = np.where(y[i] < y[j], [x[i], y[i], x[j], y[j]], [x[j], y[j], x[i], y[i]])
        x0, y0, x1, y1 = ends.take(triangle, axis=1)
        crossed = (y0 <= level) & (level < y1)
        at = np.where(crossed, x0 + (level - y0) * (x1 - x0) / np.where(crossed, y1 - y0, 1), np.nan)
        left, right = np.fmin(left, at), np.fmax(right, at)
    span, column = _ranges(left, right, shape[1])
    return triangle[span], row[span], column


def _ranges(low: NDArray[np.float32], high: NDArray[np.float32], size: int) -> tuple[NDArray[np.int32], ...]:
    """The whole numbers below ``size`` from each ``low`` up to its ``high``, after the pair that each belongs to."""
    first, stop = (np.ceil(each).clip(0, size).astype(np.int32) for each in (low, high))
    counts = (stop - first).clip(min=0)
    owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return owner, np.arange(len(owner), dtype=np.int32) + (first - counts.cumsum(dtype=np.int32) + counts)[owner]
