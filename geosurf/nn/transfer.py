"""Carrying a backbone's stages onto the levels of a decoder, whatever their tokens stand for."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.mesh.vertex_sets import averaging, membership
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.products import Linear
from geosurf.nn.tokens import TokenLayout


def transfer(source: NDArray[np.int64], target: NDArray[np.int64], n_vertices: int) -> nn.Module:
    """Each target token as the mean of the source tokens, weighted by the vertices that they share with it.

    ``source`` [N, M] and ``target`` [N', M'] list each token's vertices, padded with −1. [B, N, D] → [B, N', D].
    """
    if np.array_equal(source, target):
        return nn.Identity()
    targets, sources = (membership(table, n_vertices).astype(np.float64) for table in (target, source))
    return MeshAverage(averaging(targets @ sources.T))


def nearest_level(count: int, counts: Sequence[int]) -> int:
    """Which of the levels with ``counts`` tokens is closest in scale to a stage of ``count`` tokens."""
    return int(np.abs(np.log(np.divide(counts, count))).argmin())


class SkipConnections(nn.Module):
    """Runs a decoder from its coarsest level to its finest, adding to each the stages that are closest to it in scale.

    The decoder's levels, finest first, have ``tables`` [N_l, M] of each token's vertices and ``widths`` channels. Each
    of the ``stages`` passes through a linear layer of its own.
    """

    def __init__(
        self, stages: Sequence[TokenLayout], tables: Sequence[NDArray[np.int64]], widths: Sequence[int]
    ) -> None:
        super().__init__()
        self.joins = [nearest_level(stage.n_local, [len(table) for table in tables]) for stage in stages]
        self.paths = nn.ModuleList(
            nn.Sequential(
                Linear(stage.width, widths[level], bias=False),
                transfer(stage.vertices, tables[level], stage.surface.n_vertices),
            )
            for stage, level in zip(stages, self.joins, strict=True)
        )

    def forward(self, stages: Sequence[Tensor], levels: Iterable[nn.Module]) -> Tensor:
        """Each of the ``levels`` takes its own tokens to those of the next finer one."""
        parts: list[Tensor] = []
        for number, level in reversed(list(enumerate(levels))):
            parts += [path(x) for x, join, path in zip(stages, self.joins, self.paths, strict=True) if join == number]
            parts = [level(sum(parts[1:], parts[0]))]
        return parts[0]
