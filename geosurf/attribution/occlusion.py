"""Occlusion: how much the output falls when a region or a patch is replaced by the mean control's."""

from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geosurf.anatomy.regions import area_shares
from geosurf.attribution.base import Attribution, Method, reference, scans_per_pass
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.vertex_sets import membership
from geosurf.models.network import SurfaceModel
from geosurf.nn.tokens import TokenLayout, Tokens

_HEAD_BATCH = 32


def occlusion(
    net: SurfaceModel,
    target: int,
    by: Literal["region", "patch"] | None = None,
    atlas: Atlas | None = None,
    baseline: Any = None,
) -> Method:
    """Each part's drop of the output, spread over its vertices. These are the drops of Captum's ``FeatureAblation``.

    The parts are the regions of ``atlas`` (by default the surface's own) or, on a mesh that has none, the backbone's
    patches. Parts that reach no token in common are occluded in one pass of the backbone; only the head runs for each.
    """
    layout, start = net.backbone.layout, reference(net, baseline)
    shares = _shares(layout, by, atlas)
    reach = _reach(layout, shares)
    passes = _passes(reach)
    hidden = torch.from_numpy(np.stack([shares[parts].sum(axis=0) > 0 for parts in passes])).to(start.device)
    reached = torch.from_numpy(reach).to(start.device)
    size = (start.is_cpu and layout.is_local and net.backbone.scans_per_pass) or scans_per_pass(net)

    def drops(scan: Tensor) -> Tensor:
        """[1 + parts] the output for one scan [1, V, C], then its drops."""
        plain = net.backbone(scan)
        outputs = net.decode(plain)[:, target].repeat(1 + len(reach))
        for first in range(0, len(passes), size):
            tokens = net.backbone(torch.where(hidden[first : first + size, :, None], start, scan))
            parts, source = torch.tensor(
                [(part, row) for row, together in enumerate(passes[first : first + size]) for part in together]
            ).T
            if len(parts) == len(tokens.local):
                outputs[1 + parts] -= net.decode(tokens)[:, target]
                continue
            for some, rows in zip(parts.split(_HEAD_BATCH), source.split(_HEAD_BATCH), strict=True):
                alone = torch.where(reached[some, :, None], tokens.local[rows], plain.local)
                outputs[1 + some] -= net.decode(Tokens(alone))[:, target]
        return outputs

    @torch.no_grad()
    def explain(x: Tensor) -> Attribution:
        found = torch.stack([drops(scan) for scan in x.split(1)])
        return Attribution(torch.from_numpy(found[:, 1:].cpu().numpy() @ shares).to(x), found[:, 0])

    return explain


def _shares(layout: TokenLayout, by: str | None, atlas: Atlas | None) -> sparse.csr_array:
    """[parts, V] rows that sum to 1: a region's drop is spread by area, a patch's as its evidence would be."""
    surface = layout.surface
    by = by or ("region" if atlas or surface.atlas else "patch")
    if by not in ("region", "patch"):
        raise InputError(f"Occlusion goes by region or by patch; got {by!r}.")
    if by == "patch":
        return layout.shares[layout.on_surface]
    return area_shares(surface, atlas)


def _reach(layout: TokenLayout, shares: sparse.csr_array) -> NDArray[np.bool_]:
    """[parts, N] the tokens that each part can change."""
    if layout.field is None or layout.n_whole:
        return np.ones((shares.shape[0], layout.n_local), dtype=bool)
    return (shares @ membership(layout.field, layout.surface.n_vertices).T).toarray() > 0


def _passes(reach: NDArray[np.bool_]) -> list[list[int]]:
    """The parts in groups whose members reach different tokens: first fit, widest first."""
    passes: list[list[int]] = []
    taken = np.zeros_like(reach)
    for part in np.argsort(-reach.sum(axis=1), kind="stable").tolist():
        free = int(taken[: len(passes) + 1, reach[part]].any(axis=1).argmin())
        if free == len(passes):
            passes.append([])
        passes[free].append(part)
        taken[free] |= reach[part]
    return passes
