"""What passes from a backbone to a head."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geosurf.mesh.mesh import Mesh


class Tokens(NamedTuple):
    """``local`` [B, N, D] stand for places on the surface; ``whole`` [B, G, D], if any, for the whole of it."""

    local: Tensor
    whole: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Tokens":
        """These tokens with ``change`` applied to each of their tensors."""
        return Tokens(change(self.local), None if self.whole is None else change(self.whole))

    @property
    def stages(self) -> tuple[Tensor, ...]:
        """The local tokens [B, N_s, D_s] of earlier stages, finest first. Only :class:`StagedTokens` have any."""
        return ()


class StagedTokens(Tokens):
    """Tokens that carry those of earlier ``stages``, finest first. They too unpack as ``local, whole``."""

    _stages: tuple[Tensor, ...]

    def __new__(cls, local: Tensor, whole: Tensor | None = None, stages: Iterable[Tensor] = ()) -> "StagedTokens":
        tokens = super().__new__(cls, local, whole)
        tokens._stages = tuple(stages)
        return tokens

    def map(self, change: Callable[[Tensor], Tensor]) -> "StagedTokens":
        return StagedTokens(*super().map(change), map(change, self.stages))

    @property
    def stages(self) -> tuple[Tensor, ...]:
        return self._stages


@dataclass(frozen=True, eq=False)
class TokenLayout:
    """The fixed shape and meaning of a backbone's tokens."""

    surface: Mesh
    vertices: NDArray[np.int64]
    """[N, M] the vertices that each local token stands for, padded with −1. Tokens may share vertices."""
    width: int
    """D, the length of a token."""
    n_whole: int = 0
    """G, the number of whole-surface tokens, such as a class token."""
    field: NDArray[np.int64] | None = None
    """[N, K] padded with −1: all the vertices that each local token depends on, or None if that may be any."""
    groups: NDArray[np.int64] | None = None
    """[D] numbers from 0 that tell which entries of a token are of one kind, such as one scale of one channel."""
    levels: tuple[int, ...] = ()
    """The groups, if any, that hold a channel's plain values."""
    covariates: tuple[str, ...] = ()
    """The names of the first entries of the first whole-surface token, if these are stated measures."""
    stages: tuple["TokenLayout", ...] = ()
    """The layouts of :attr:`Tokens.stages`, for a head with ``needs_stages``: the maps, then the backbone's stages."""

    def __post_init__(self) -> None:
        for name in ("vertices", "field", "groups"):
            if (table := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(table))

    @property
    def n_local(self) -> int:
        return len(self.vertices)

    @property
    def is_local(self) -> bool:
        """Whether each local token depends on its own neighbourhood only."""
        return self.field is not None

    @cached_property
    def shares(self) -> sparse.csr_array:
        """[N, V] how a token's evidence spreads over its vertices.

        A row sums to 1, or to 0 for a token on the medial wall. A vertex in k tokens takes 1/k of a share from each.
        """
        token, slot = np.nonzero((self.vertices >= 0) & self.surface.mask[self.vertices])
        vertex = self.vertices[token, slot]
        share = 1 / np.bincount(vertex)[vertex]
        share /= np.bincount(token, share)[token]
        return sparse.csr_array((share, (token, vertex)), shape=(self.n_local, self.surface.n_vertices))

    @property
    def on_surface(self) -> NDArray[np.bool_]:
        """[N] False for tokens that stand for the medial wall alone."""
        return np.diff(self.shares.indptr) > 0
