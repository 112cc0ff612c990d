"""The default encoder: how each patch departs from the norm, and from its surroundings at three scales."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from geosurf.backbones.base import Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.icosphere import Icosphere, icosphere, vertex_count
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.vertex_sets import averaging, membership, padded_columns
from geosurf.nn.neighbourhoods import touching
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens

# Finer maps are averaged down to this order, so that a band has the same size in millimetres on every template.
_FINEST_ORDER = 5
# How often a patch is quartered into cells for the level, and for each of the three contrasts.
_CELL_DEPTHS = (1, 1, 2, 2)
# Values are squashed towards this many SD, so that one reconstruction error can't outvote the rest of the surface.
_LIMIT = 2


@register_backbone("contrast")
class ContrastEncoder(Backbone):
    """Each patch's level and local contrasts, in SD of the training scans. It has no weights to train.

    With L x = x − (the mean of x over a vertex and its neighbours), a token holds x, L x, L² x and L³ x, averaged over
    the cells of its patch: 40 numbers per channel, which depend on the patch and on three vertices around it. People
    differ from each other mostly at coarse scales, so the contrasts show a regional change that the level alone hides.

    With ``covariates``, one more token holds two numbers per channel: the whole surface's mean level, and how far the
    finest contrast of the most unusual patch, wherever it lies, exceeds that of the average patch.
    """

    attribution = "lrp"

    scale: Tensor
    coverage: Tensor

    def __init__(self, surface: Mesh, in_channels: int, grid: int | None = None, covariates: bool = True) -> None:
        super().__init__()
        order = min(surface.finest_grid, _FINEST_ORDER)
        grid = min(2, order - 2) if grid is None else grid
        if grid not in range(order - 1):
            raise InputError(f"The contrast encoder needs order 2 or more and a grid up to {order - 2}; got {grid}.")
        resolution = (_on_spheres if isinstance(surface.part, Icosphere) else _on_any_mesh)(surface)
        steps, around = resolution.steps, resolution.means(resolution.rings)
        cells = [resolution.means(resolution.patches(grid + depth)) for depth in _CELL_DEPTHS]
        self.coarsen = nn.Sequential(*map(MeshAverage, steps))
        self.around, self.cells = MeshAverage(around), nn.ModuleList(map(MeshAverage, cells))
        self.peak = Peak() if covariates else None

        self.grid = grid
        patches = surface.patches(grid)
        field = resolution.patches(grid)
        for step in [around] * (len(_CELL_DEPTHS) - 1) + steps[::-1]:
            field = field @ step
        bands = np.repeat(range(len(_CELL_DEPTHS)), [4**depth for depth in _CELL_DEPTHS])
        names = [f"{kind} of channel {channel}" for kind in ("mean", "peak contrast") for channel in range(in_channels)]
        self.layout = TokenLayout(
            surface,
            patches,
            width=len(bands) * in_channels,
            n_whole=int(covariates),
            field=padded_columns(field + membership(patches, surface.n_vertices)),
            groups=(bands[:, None] * in_channels + np.arange(in_channels)).ravel(),
            levels=tuple(range(in_channels)),
            covariates=tuple(names) if covariates else (),
        )
        self.register_buffer("scale", torch.ones(len(patches), len(bands), in_channels))
        self.register_buffer("coverage", torch.tensor(self.layout.on_surface / self.layout.on_surface.sum()).float())

    def bands(self, x: Tensor) -> Tensor:
        """[B, V, C] → [B, N, cells of all four bands, C]."""
        # With the batch as channels, the sparse products read long rows.
        band = self.coarsen(x.transpose(0, 1).contiguous().view(1, x.shape[1], -1))
        parts: list[Tensor] = []
        for cells in self.cells:
            band = band - self.around(band) if parts else band
            parts.append(cells(band).view(self.layout.n_local, -1, x.shape[0], x.shape[2]))
        return torch.cat(parts, dim=1).permute(2, 0, 1, 3)

    def forward(self, x: Tensor) -> Tokens:
        bands = self.bands(x)
        scaled = bands / self.scale
        local = _LIMIT * torch.tanh(scaled.flatten(2) / _LIMIT)
        if self.peak is None:
            return Tokens(local)
        level = (bands[:, :, : 4 ** _CELL_DEPTHS[0]].mean(dim=2) * self.coverage[:, None]).sum(dim=1)
        whole = torch.cat([level, self.peak(scaled[:, :, -(4 ** _CELL_DEPTHS[-1]) :], self.coverage)], dim=1)
        return Tokens(local, functional.pad(whole, (0, self.layout.width - whole.shape[1]))[:, None])

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """A token for each cell, with the bands that are averaged over cells of its size."""
        surface, channels = self.layout.surface, self.scale.shape[2]
        return tuple(
            TokenLayout(surface, surface.patches(self.grid + depth), _CELL_DEPTHS.count(depth) * channels)
            for depth in sorted(set(_CELL_DEPTHS), reverse=True)
        )

    def forward_stages(self, x: Tensor) -> StagedTokens:
        tokens = self(x)
        bands = tokens.local.unflatten(2, self.scale.shape[1:]).split([4**depth for depth in _CELL_DEPTHS], dim=2)
        stages = [
            torch.cat([band for band in bands if band.shape[2] == 4**depth], dim=3).flatten(1, 2)
            for depth in sorted(set(_CELL_DEPTHS), reverse=True)
        ]
        return StagedTokens(tokens.local, tokens.whole, stages)

    def before_training(self, batches: Iterable[Tensor]) -> None:
        squares, count = torch.zeros_like(self.scale), 0
        for batch in batches:
            squares, count = squares + self.bands(batch).square().sum(dim=0), count + len(batch)
        # Cells on the wall, and constant channels, hold nothing but rounding.
        self.scale.copy_((squares / count).sqrt().clamp_min(1e-5))


class Peak(nn.Module):
    """The largest root mean square of any patch, less the mean of that over patches. [B, N, cells, C] → [B, C]."""

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        size = (x.square().mean(dim=2) + 1e-12).sqrt()
        return size.amax(dim=1) - (size * weights[:, None]).sum(dim=1)


class _Resolution(NamedTuple):
    """The nodes on which contrasts are taken: the vertices, or fewer on a surface finer than the finest order."""

    steps: list[sparse.csr_array]
    """Means that lead, one after the other, from the vertices to the nodes."""
    rings: sparse.csr_array
    """[nodes, nodes] each node and its neighbours."""
    patches: Callable[[int], sparse.csr_array]
    """[patches, nodes] for a grid."""
    mask: NDArray[np.bool_]

    def means(self, sets: sparse.csr_array) -> sparse.csr_array:
        """The mean over each of ``sets`` of nodes, without those outside the mask."""
        return averaging(sets @ sparse.diags_array(self.mask.astype(np.float32)))


def _on_spheres(surface: Mesh) -> _Resolution:
    """Each step keeps the vertices of the icosphere below."""

    def at(order: int) -> _Resolution:
        def both(matrix: sparse.csr_array) -> sparse.csr_array:
            return sparse.block_diag([matrix] * surface.n_parts, "csr")

        sphere, count = icosphere(order), vertex_count(order)
        mask = surface.mask.reshape(surface.n_parts, -1)[:, :count].ravel()
        rings = both(sphere.adjacency + sparse.eye_array(count))
        return _Resolution([], rings, lambda grid: both(membership(sphere.patches(grid), count)), mask)

    steps = []
    for order in range(surface.finest_grid, _FINEST_ORDER, -1):
        finer, starts = at(order), vertex_count(order) * np.arange(surface.n_parts)
        steps.append(finer.means(finer.rings)[(starts[:, None] + np.arange(vertex_count(order - 1))).ravel()])
    return at(min(surface.finest_grid, _FINEST_ORDER))._replace(steps=steps)


def _on_any_mesh(surface: Mesh) -> _Resolution:
    """One step leads to patches that are as many as the finest order's vertices."""

    def patches(grid: int) -> sparse.csr_array:
        return membership(surface.patches(grid), surface.n_vertices)

    if surface.finest_grid <= _FINEST_ORDER:
        return _Resolution([], surface.adjacency + sparse.eye_array(surface.n_vertices), patches, surface.mask)
    nodes = membership(surface.patch_tree.table(2 * _FINEST_ORDER - 1), surface.n_vertices)
    every = np.ones(nodes.shape[0], dtype=bool)
    return _Resolution([averaging(nodes)], touching(nodes, surface), lambda grid: patches(grid) @ nodes.T, every)
