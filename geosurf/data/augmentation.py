"""Random changes to batches of training maps, made on the training device."""

import math
from dataclasses import asdict, dataclass
from numbers import Real

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh

# Beyond 15 degrees a warp can fold the surface.
_LIMITS = {"rotation": 180, "warp": 15, "patch_dropout": 0.9, "mixing": 100, "noise": 100}


@dataclass(frozen=True)
class Augmentation:
    """How much to disturb each training scan. Zero turns a step off; the steps run in the order of the fields."""

    rotation: float = 0.0
    """The largest angle, in degrees, by which each hemisphere turns about a random axis."""
    warp: float = 0.0
    """The farthest, in degrees, that a smooth random field moves any vertex."""
    patch_dropout: float = 0.0
    """The share of patches that are replaced by the mean control."""
    mixing: float = 0.0
    """Mixup's α: each scan and its target take a share, drawn from Beta(α, α), of another in the batch."""
    noise: float = 0.0
    """The standard deviation of independent noise at each vertex, in normalised units."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) <= _LIMITS[name]:
                raise InputError(f"The augmentation's {name} is a number from 0 to {_LIMITS[name]}; got {value!r}.")

    def on(self, surface: Mesh) -> "Augmenter":
        """The module that makes these changes to maps on ``surface``."""
        return Augmenter(self, surface)


class Augmenter(nn.Module):
    """Normalised maps [B, V, C] and targets [B, K] to disturbed ones, drawn from torch's global generator.

    It is a scan's deviation from the mean control that moves, so the anatomy that everyone shares stays in place. The
    medial wall stays zero and lends nothing to the cortex.
    """

    mask: Tensor
    patch_of: Tensor

    def __init__(self, amounts: Augmentation, surface: Mesh) -> None:
        super().__init__()
        self.amounts = amounts
        self.register_buffer("mask", torch.tensor(surface.mask), persistent=False)
        self.motion = _Motion(surface, amounts.rotation, amounts.warp) if amounts.rotation or amounts.warp else None
        if amounts.patch_dropout:
            patch_of = _patch_of(surface)
            self.n_patches = int(patch_of.max()) + 1
            self.register_buffer("patch_of", torch.tensor(patch_of), persistent=False)

    def forward(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.motion is not None:
            # A position in bf16 is only good to a fifth of an ico6 edge.
            with torch.autocast(x.device.type, enabled=False):
                x = torch.stack([self.motion(scan, self.mask) for scan in x])
        if self.amounts.patch_dropout:
            kept = torch.rand(len(x), self.n_patches, device=x.device) >= self.amounts.patch_dropout
            x = x * kept.index_select(1, self.patch_of)[..., None]
        if self.amounts.mixing:
            alpha = torch.full((len(x), 1), float(self.amounts.mixing), device=x.device)
            share = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
            share = torch.minimum(share, 1 - share)
            x = x.lerp(x.roll(1, 0), share[..., None].to(x.dtype))
            targets = targets.lerp(targets.roll(1, 0), share.to(targets.dtype))
        if self.amounts.noise:
            x = x.addcmul(torch.randn_like(x), self.mask[:, None].to(x.dtype), value=self.amounts.noise)
        return x, targets


class _Motion(nn.Module):
    """One scan [V, C], read off at randomly rotated and warped positions of each hemisphere's sphere."""

    points: Tensor
    blend: Tensor
    face_at: Tensor
    corners: Tensor
    to_barycentric: Tensor

    def __init__(self, surface: Mesh, rotation: float, warp: float) -> None:
        super().__init__()
        sphere = surface.part
        if not isinstance(sphere, Icosphere):
            raise InputError(
                f"Rotations and warps need a sphere (a Cortex or an Icosphere); got {surface}. On this mesh, use "
                "patch_dropout, mixing or noise."
            )
        self.n_parts, self.rotation, self.warp = surface.n_parts, math.radians(rotation), math.radians(warp)
        # A warp is a blend of random steps at 42 evenly spread places.
        blend = torch.tensor(12 * icosphere(1).vertices @ sphere.vertices.T).softmax(dim=0)
        tables = {
            "points": torch.tensor(sphere.vertices.T).float().contiguous(),
            "blend": blend.float(),
            "face_at": torch.tensor(_face_map(sphere)),
            "corners": torch.tensor(sphere.faces),
            "to_barycentric": torch.tensor(sphere.vertices[sphere.faces]).mT.inverse().float().contiguous(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, scan: Tensor, mask: Tensor) -> Tensor:
        parts = zip(scan.chunk(self.n_parts), mask.chunk(self.n_parts), strict=True)
        return torch.cat([self._read(values, inside, self._moved_points()) for values, inside in parts])

    def _moved_points(self) -> Tensor:
        """[3, V] on the unit sphere."""
        points = self.points
        if self.warp:
            steps = functional.normalize(torch.randn(3, len(self.blend), device=points.device), dim=0)
            field = math.tan(self.warp) * steps @ self.blend
            points = points + field - points * (points * field).sum(dim=0)
            points = points * points.square().sum(dim=0).rsqrt()
        if self.rotation:
            axis = functional.normalize(torch.randn(1, 3, device=points.device))
            turn = axis * self.rotation * torch.rand(1, device=points.device)
            points = torch.linalg.cross(torch.eye(3, device=points.device), turn).matrix_exp() @ points
        return points

    def _read(self, values: Tensor, inside: Tensor, points: Tensor) -> Tensor:
        """Barycentric interpolation among the corners that carry data. A vertex that has none keeps its value."""
        rows, columns = self.face_at.shape
        row = (points[2].clamp(-1, 1).acos() * (rows / math.pi)).long().clamp_(max=rows - 1)
        column = ((points[1].atan2(points[0]) + math.pi) * (rows / math.pi)).long().clamp_(max=columns - 1)
        face = self.face_at.take(row * columns + column)
        corners = self.corners.index_select(0, face)
        weights = (self.to_barycentric.index_select(0, face) * points.T[:, None]).sum(dim=2)
        weights = weights.clamp_(min=0).mul_(inside.take(corners))
        total = weights.sum(dim=1, keepdim=True)
        read = functional.embedding_bag(corners, values, mode="sum", per_sample_weights=weights.to(values.dtype))
        return torch.where(inside[:, None] & (total > 1e-3), read.div_(total), values)


def _face_map(sphere: Icosphere) -> NDArray[np.int64]:
    """The nearest face at each step of latitude and longitude, a third of an edge apart, so that none is searched for.

    A point just over a face's border is read at the border, which is within a quarter of an edge of it.
    """
    rows = 8 * 2**sphere.order
    angles = (np.arange(2 * rows) + 0.5) * np.pi / rows
    polar, azimuth = np.meshgrid(angles[:rows], angles - np.pi, indexing="ij")
    places = np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], axis=-1)
    return KDTree(sphere.vertices[sphere.faces].mean(axis=1)).query(places)[1]


def _patch_of(surface: Mesh) -> NDArray[np.int64]:
    """[V] a division into patches of about 128 vertices: SiT's triangles on a sphere, or else cells around seeds."""
    part = surface.part
    if isinstance(part, Icosphere):
        patches = part.patches(max(part.order - 4, 0))
        owner = np.empty(part.n_vertices, dtype=np.int64)
        owner[patches] = np.arange(len(patches))[:, None]
        return np.concatenate([owner + copy * len(patches) for copy in range(surface.n_parts)])
    seeds = np.random.default_rng(0).permutation(surface.n_vertices)[: max(surface.n_vertices // 128, 20)]
    nearest = dijkstra(surface.adjacency, indices=seeds, min_only=True, return_predecessors=True)[2]
    return np.unique(nearest, return_inverse=True)[1]
