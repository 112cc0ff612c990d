"""Procrustes alignment of shapes [S, V, 3] whose vertices correspond. Every vertex counts as much as its area."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geosurf.mesh.mesh import Mesh

Shapes = NDArray[np.float64]
_MOST_ROUNDS = 20


class Fit(NamedTuple):
    """Shapes laid onto a target."""

    aligned: Shapes
    sizes: NDArray[np.float64]
    """[S] each shape's root mean square radius, over the target's."""
    misfit: NDArray[np.float64]
    """[S] the root mean square distance to the target at equal size, over its radius."""
    mirrored_misfit: NDArray[np.float64]
    """[S] the same for the shapes' mirror images."""


def align(shapes: Shapes, target: Mesh, *, keep_size: bool = True) -> Fit:
    """Move and turn each shape, and scale it unless ``keep_size``, to lie nearest to ``target`` (Kabsch 1976)."""
    weights = _shares(target)
    centre = weights @ target.vertices
    goal, shapes = target.vertices - centre, shapes - (weights @ shapes)[:, None]
    radius, radii = (np.sqrt(np.square(each).sum(axis=-1) @ weights).clip(1e-150) for each in (goal, shapes))
    left, singular, right = np.linalg.svd(shapes.transpose(0, 2, 1) @ (weights[:, None] * goal))
    handedness = np.sign(np.linalg.det(left @ right))
    left[:, :, 2] *= handedness[:, None]
    turns = left @ right if keep_size else left @ right * (radius / radii)[:, None, None]
    likeness = (
        (singular[:, :2].sum(axis=1) + sign * singular[:, 2]) / (radius * radii) for sign in (handedness, -handedness)
    )
    return Fit(shapes @ turns + centre, radii / radius, *(np.sqrt(2 * (1 - each).clip(0)) for each in likeness))


def mean_shape(blocks: Callable[[], Iterable[Shapes]], start: Mesh, *, keep_size: bool = True) -> Mesh:
    """The mean of the shapes in ``blocks`` once each is aligned to that mean (Gower 1975), found from ``start``.

    It has the shapes' mean size, and lies in the :func:`standard_pose`, so it depends on nobody's pose.
    """
    mean = start
    for _ in range(_MOST_ROUNDS):
        total, size, count = np.zeros((start.n_vertices, 3)), 0.0, 0
        for block in blocks():
            fit = align(block, mean, keep_size=keep_size)
            total, size, count = total + fit.aligned.sum(axis=0), size + fit.sizes.sum(), count + len(block)
        earlier, mean = mean, start.replace(vertices=total / count * (1 if keep_size else size / count))
        if align(mean.vertices[None], earlier).misfit[0] < 1e-6:
            break
    return standard_pose(mean)


def standard_pose(mesh: Mesh) -> Mesh:
    """Centred, with its longest axis along y and its shortest along z, as a hippocampus lies in a head."""
    weights = _shares(mesh)
    points = mesh.vertices - weights @ mesh.vertices
    axes = np.linalg.eigh(points.T @ (weights[:, None] * points))[1][:, [1, 2]]
    axes *= np.where(weights @ (points @ axes) ** 3 < 0, -1, 1)
    return mesh.replace(vertices=points @ np.c_[axes, np.cross(*axes.T)])


def outward_faces(mesh: Mesh) -> NDArray[np.int64]:
    """[F, 3] the faces, wound alike and anticlockwise as seen from outside: an open sheet's outside is convex."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    count = len(mesh.faces)
    start, end = mesh.faces.ravel(), mesh.faces[:, [1, 2, 0]].ravel()
    order = np.argsort(edge := np.minimum(start, end) * mesh.n_vertices + np.maximum(start, end), kind="stable")
    one, other = (side[edge[order[:-1]] == edge[order[1:]]] for side in (order[:-1], order[1:]))
    # Face f stands here as f and, turned over, as f + count. Neighbours agree if they pass their edge in opposite ways.
    turned = count * (start[one] == start[other])
    links = np.r_[one // 3, one // 3 + count], np.r_[other // 3 + turned, other // 3 + count - turned]
    sheet = connected_components(sparse.csr_array((np.ones(len(links[0])), links), (2 * count,) * 2), False)[1]
    corners = mesh.vertices[mesh.faces]
    island = np.minimum(sheet[:count], sheet[count:])
    sums = np.stack([np.bincount(island, axis) for axis in corners.mean(axis=1).T], axis=1)
    cones = np.linalg.det(corners - (sums[island] / np.bincount(island)[island, None])[:, None])
    return np.where(
        (np.bincount(sheet, np.r_[cones, -cones])[sheet[:count]] < 0)[:, None], mesh.faces[:, ::-1], mesh.faces
    )


def _shares(mesh: Mesh) -> NDArray[np.float64]:
    areas = mesh.vertex_areas + 1e-300
    return areas / areas.sum()
