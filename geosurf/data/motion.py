"""Turning and warping a scan's maps along its surface, for augmentation."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh


class Motion(nn.Module):
    """One scan [V, C], read off at randomly rotated and warped positions. ``parts`` are its pieces, in order."""

    def __init__(self, parts: list["_Part"]) -> None:
        super().__init__()
        self.parts, self.sizes = nn.ModuleList(parts), [part.points.shape[1] for part in parts]

    def forward(self, scan: Tensor, mask: Tensor) -> Tensor:
        return self.with_sources(scan, mask)[0]

    def with_sources(self, scan: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The moved scan, and [V] the vertex that gave most to each: where its label comes from."""
        moved, sources, start = [], [], 0
        for part, values, inside in zip(self.parts, scan.split(self.sizes), mask.split(self.sizes), strict=True):
            corners, weights = part()
            sources.append(start + corners.gather(1, weights.max(dim=1, keepdim=True).indices)[:, 0])
            # The weighted mean over the corners that carry data. A vertex that has none keeps its value.
            weights = weights.mul_(inside.take(corners))
            total = weights.sum(dim=1, keepdim=True)
            read = functional.embedding_bag(corners, values, mode="sum", per_sample_weights=weights.to(values.dtype))
            moved.append(torch.where(inside[:, None] & (total > 1e-3), read.div_(total), values))
            start += len(values)
        return torch.cat(moved), torch.cat(sources)


def motion_on(surface: Mesh, rotation: float, warp: float) -> Motion:
    """The motion of maps on ``surface`` by up to these angles in degrees. A mesh that has a sphere moves on that."""
    angles = math.radians(rotation), math.radians(warp)
    if isinstance(surface.part, Icosphere):
        return Motion([_Sphere(surface.part, *angles)] * surface.n_parts)
    shape = surface.geometry("sphere").replace(mask=None)
    return Motion([_AnyMesh(shape.piece(name), *angles) for name in shape.pieces])


class _Part(nn.Module):
    """``points`` [V, 3] around the origin, with the area of the unit sphere, and random motions of them.

    Calling it draws one: the corners [V, K] around each moved point, and their weights.
    """

    points: Tensor
    blend: Tensor

    def __init__(self, points: NDArray[np.float64], nearness: Tensor, rotation: float, warp: float) -> None:
        super().__init__()
        self.rotation, self.warp = rotation, warp
        # A warp is a blend of random steps at a few dozen evenly spread places.
        self._keep(points=torch.tensor(points.T).float().contiguous(), blend=nearness.softmax(dim=0).float())

    def _keep(self, **tables: Tensor) -> None:
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def _field(self) -> Tensor:
        """[3, V] smooth, and nowhere longer than the warp."""
        steps = functional.normalize(torch.randn(3, len(self.blend), device=self.points.device), dim=0)
        return math.tan(self.warp) * steps @ self.blend

    def _turned(self, points: Tensor) -> Tensor:
        if not self.rotation:
            return points
        axis = functional.normalize(torch.randn(1, 3, device=points.device))
        turn = axis * self.rotation * torch.rand(1, device=points.device)
        return torch.linalg.cross(torch.eye(3, device=points.device), turn).matrix_exp() @ points


class _Sphere(_Part):
    """The face under a moved point is looked up by its latitude and longitude."""

    face_at: Tensor
    corners: Tensor
    to_barycentric: Tensor

    def __init__(self, sphere: Icosphere, rotation: float, warp: float) -> None:
        super().__init__(sphere.vertices, torch.tensor(12 * icosphere(1).vertices @ sphere.vertices.T), rotation, warp)
        self._keep(
            face_at=torch.tensor(_face_map(sphere)),
            corners=torch.tensor(sphere.faces),
            to_barycentric=torch.tensor(sphere.vertices[sphere.faces]).mT.inverse().float().contiguous(),
        )

    def forward(self) -> tuple[Tensor, Tensor]:
        points = self.points
        if self.warp:
            field = self._field()
            points = points + field - points * (points * field).sum(dim=0)
            points = points * points.square().sum(dim=0).rsqrt()
        points = self._turned(points)
        rows, columns = self.face_at.shape
        row = (points[2].clamp(-1, 1).acos() * (rows / math.pi)).long().clamp_(max=rows - 1)
        column = ((points[1].atan2(points[0]) + math.pi) * (rows / math.pi)).long().clamp_(max=columns - 1)
        face = self.face_at.take(row * columns + column)
        weights = (self.to_barycentric.index_select(0, face) * points.T[:, None]).sum(dim=2)
        return self.corners.index_select(0, face), weights.clamp_(min=0)


class _AnyMesh(_Part):
    """Each vertex walks along edges towards its moved point, so that no value jumps across a fold or a gap."""

    around: Tensor
    normals: Tensor

    def __init__(self, mesh: Mesh, rotation: float, warp: float) -> None:
        areas = mesh.vertex_areas + 1e-30
        points = (mesh.vertices - areas @ mesh.vertices / areas.sum()) / np.sqrt(areas.sum() / (4 * np.pi))
        places = torch.tensor(np.stack([points[row[row >= 0]].mean(axis=0) for row in mesh.patches(0)]))
        super().__init__(points, -4 * torch.cdist(places, torch.tensor(points)).square(), rotation, warp)
        own = np.arange(mesh.n_vertices)[:, None]
        self._keep(
            around=torch.tensor(np.hstack([own, np.where(mesh.rings < 0, own, mesh.rings)])),
            normals=torch.tensor(mesh.normals).float(),
        )

    def forward(self) -> tuple[Tensor, Tensor]:
        points = self.points.T.contiguous()
        goal = self._turned(self.points + self._field() if self.warp else self.points).T
        at = torch.arange(len(points), device=points.device)
        walking = at.clone()
        while len(walking):
            options = self.around[at[walking]]
            best = (points[options] - goal[walking, None]).square().sum(dim=2).argmin(dim=1)
            at[walking] = options.gather(1, best[:, None])[:, 0]
            walking = walking[best > 0]
        # Inverse-distance weights among the last vertex and its ring, as they are seen from above the surface.
        corners, normals = self.around[at], self.normals[at, None]
        offsets = points[corners] - goal[:, None]
        offsets -= normals * (offsets * normals).sum(dim=2, keepdim=True)
        weights = (offsets.square().sum(dim=2) + 1e-12).pow(-1.5)
        weights[:, 1:] *= corners[:, 1:] != corners[:, :1]
        return corners, functional.normalize(weights, p=1, dim=1)


def _face_map(sphere: Icosphere) -> NDArray[np.int64]:
    """The nearest face at each step of latitude and longitude, a third of an edge apart, so that none is searched for.

    A point just over a face's border is read at the border, which is within a quarter of an edge of it.
    """
    rows = 8 * 2**sphere.order
    angles = (np.arange(2 * rows) + 0.5) * np.pi / rows
    polar, azimuth = np.meshgrid(angles[:rows], angles - np.pi, indexing="ij")
    places = np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], axis=-1)
    return KDTree(sphere.vertices[sphere.faces].mean(axis=1)).query(places)[1]
