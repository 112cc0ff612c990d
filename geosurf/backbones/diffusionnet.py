"""DiffusionNet (Sharp et al. 2022) on a mesh that all scans share."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.backbones.base import LOADING, Backbone, register_backbone
from geosurf.errors import InputError
from geosurf.mesh.hierarchy import cells
from geosurf.mesh.mesh import Mesh
from geosurf.nn.patches import patch_grid
from geosurf.nn.pooling import MeshPool
from geosurf.nn.products import Linear
from geosurf.nn.spectral import Spectrum
from geosurf.nn.tokens import StagedTokens, TokenLayout, Tokens
from geosurf.nn.transfer import transfer

_VALUES_PER_PASS = 2**19


class GradientProducts(nn.Module):
    """``Re(w̄ ⊙ A w)``, for the channels' gradients w as complex numbers and a learned complex A. [K, B, D] → [V, B, D].

    It does not depend on which way the tangents point. A is applied to the K coefficients, not at the V vertices.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.real, self.imaginary = (nn.Linear(width, width, bias=False) for _ in range(2))

    def forward(self, coefficients: Tensor, spectrum: Spectrum) -> Tensor:
        return spectrum.gradient_products(coefficients, self.real(coefficients), self.imaginary(coefficients))


class DiffusionBlock(nn.Module):
    """``x + mlp([x, u, tanh(products(u))])``, where u = Φ e^(−λt) Φᵀ M x for a learned time t of each channel.

    The MLP's first layer is a sum over its three inputs, so that u's part is taken before leaving the spectrum.
    """

    def __init__(self, width: int, dropout: float, bias: bool) -> None:
        super().__init__()
        self.log_times = nn.Parameter(torch.linspace(-1, 3, width))
        self.products = GradientProducts(width)
        self.of_input, self.of_diffused, self.of_products = (
            Linear(width, width, each) for each in (bias, False, False)
        )
        self.mlp = nn.Sequential(
            *(layer for _ in range(2) for layer in (nn.ReLU(), nn.Dropout(dropout), Linear(width, width, bias)))
        )

    def forward(self, x: Tensor, spectrum: Spectrum) -> Tensor:
        diffused = spectrum.project(x) * torch.exp(-spectrum.eigenvalues[:, None, None] * self.log_times.exp())
        hidden = self.of_input(x) + spectrum.expand(self.of_diffused(diffused))
        return x + self.mlp(hidden + self.of_products(self.products(diffused, spectrum).tanh()))


@register_backbone("diffusionnet")
class DiffusionNet(Backbone):
    """Learned diffusion, products of gradients and an MLP at each vertex, ``depth`` times over, on any mesh.

    Each named piece, such as a hemisphere, has ``modes`` eigenfunctions of its own; a cortex's are its spheres'
    without the wall. Smooth maps can first be pooled ``coarsen`` times. The tokens are the means over the patches of
    ``grid``, by default of about 45 vertices.
    """

    attribution = "lrp"
    inside: Tensor

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        width: int = 128,
        depth: int = 4,
        modes: int = 128,
        coarsen: int = 0,
        grid: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if min(width, depth, modes) < 1 or coarsen < 0 or not 0 <= dropout < 1:
            raise InputError(
                "DiffusionNet needs a width, a depth and modes of at least 1, coarsen of 0 or more, and dropout from 0 "
                f"to below 1; got {width}, {depth}, {modes}, {coarsen} and {dropout}."
            )
        patches, skipped = surface.patches(patch_grid(surface, grid, levels=3)), surface.hierarchy(coarsen + 1)[:-1]
        self.layout = TokenLayout(surface, patches, width)
        pieces = _pieces(surface, len(skipped))
        inside = np.flatnonzero(np.concatenate([piece.mask for piece in pieces]))
        self._stage = TokenLayout(surface, cells(surface.n_vertices, [each.pooling for each in skipped])[inside], width)
        self.coarsen = nn.Sequential(*map(MeshPool, skipped))
        self.register_buffer("inside", torch.tensor(inside))
        self.spectra = nn.ModuleList(Spectrum(piece, modes, solve=not LOADING.get()) for piece in pieces)
        self.sizes = [int(piece.mask.sum()) for piece in pieces]
        self.first = Linear(in_channels, width, bias)
        self.blocks = nn.ModuleList(DiffusionBlock(width, dropout, bias) for _ in range(depth))
        self.pool = transfer(self._stage.vertices, np.where(surface.mask[patches], patches, -1), surface.n_vertices)
        self.scans_per_pass = max(_VALUES_PER_PASS // (max(self.sizes) * width), 1)

    def forward(self, x: Tensor) -> Tokens:
        return Tokens(self.forward_stages(x).local)

    def stage_layouts(self) -> tuple[TokenLayout, ...]:
        """The last block's result at each vertex inside the mask."""
        return (self._stage,)

    def forward_stages(self, x: Tensor) -> StagedTokens:
        results, maps = [], self.coarsen(x).index_select(1, self.inside)
        for piece, spectrum in zip(maps.split(self.sizes, dim=1), self.spectra, strict=True):
            features = self.first(piece.transpose(0, 1))
            for block in self.blocks:
                features = block(features, spectrum)
            results.append(features.transpose(0, 1))
        joined = torch.cat(results, dim=1)
        return StagedTokens(self.pool(joined), None, [joined])


@lru_cache(maxsize=2)
def _pieces(surface: Mesh, poolings: int) -> list[Mesh]:
    """The named pieces on the vertices that pooling keeps; all as one if some keep too little."""
    *finer, coarse = surface.hierarchy(poolings + 1)
    kept = np.arange(surface.n_vertices)
    for mesh in finer:
        kept = kept[mesh.pooling.kept]
    mask, owners = surface.mask[kept], np.searchsorted([run.stop for run in surface.pieces.values()], kept, "right")
    whole = Mesh(
        surface.geometries.get("white", surface.vertices)[kept], coarse.faces, mask=mask if mask.any() else None
    )
    if len(np.unique(owners[coarse.faces[mask[coarse.faces].all(axis=1)]])) < len(surface.pieces):
        return [whole]
    whole = whole.replace(pieces=dict(zip(surface.pieces, np.bincount(owners).tolist(), strict=True)))
    return [whole.piece(name) for name in whole.pieces]
