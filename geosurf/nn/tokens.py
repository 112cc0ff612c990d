"""What passes from a backbone to a head."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geosurf.mesh.mesh import Mesh


class Tokens(NamedTuple):
    """What a backbone gives to a head.

    Parameters
    ----------
    local
        [B, N, D] tokens that stand for places on the surface.
    whole
        [B, G, D] tokens for the whole of it, such as a class token; or None.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.Tokens(torch.zeros(4, 40, 8)).map(lambda each: each[:2]).local.shape
    torch.Size([2, 40, 8])
    """

    local: Tensor
    whole: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Tokens":
        """These tokens with ``change`` applied to each of their tensors."""
        return Tokens(change(self.local), None if self.whole is None else change(self.whole))

    @property
    def stages(self) -> tuple[Tensor, ...]:
        """The local tokens [B, N_s, D_s] of earlier stages, finest first. Only :class:`StagedTokens` have any."""
        return ()


# No subclass of Tokens, because torch.compile 2.6 can't build a named tuple that has further attributes.
@dataclass(frozen=True, eq=False)
class StagedTokens:
    """Tokens that carry those of a backbone's earlier stages, for heads that answer at every vertex.

    Parameters
    ----------
    local, whole
        As in :class:`Tokens`, and they too unpack as these two.
    stages
        The local tokens [B, N_s, D_s] of each earlier stage, finest first.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> tokens = gs.nn.StagedTokens(torch.zeros(4, 24, 16), stages=[torch.zeros(4, 84, 8)])
    >>> tokens.stages[0].shape
    torch.Size([4, 84, 8])
    """

    local: Tensor
    whole: Tensor | None = None
    stages: Sequence[Tensor] = ()

    def __iter__(self) -> Iterator[Tensor | None]:
        return iter((self.local, self.whole))

    def map(self, change: Callable[[Tensor], Tensor]) -> "StagedTokens":
        """These tokens with ``change`` applied to each of their tensors."""
        return StagedTokens(*Tokens(self.local, self.whole).map(change), tuple(change(each) for each in self.stages))


@dataclass(frozen=True, eq=False)
class TokenLayout:
    """The fixed shape and meaning of a backbone's tokens.

    Parameters
    ----------
    surface
        The mesh that the tokens describe.
    vertices
        [N, M] the vertices that each local token stands for, padded with −1. Tokens may share vertices.
    width
        D, the length of a token.
    n_whole
        G, the number of whole-surface tokens, such as a class token.
    field
        [N, K] padded with −1: all the vertices that each local token depends on, or None if that may be any.
    groups
        [D] numbers from 0 that tell which entries of a token are of one kind, such as one scale of one channel.
    levels
        The groups, if any, that hold a channel's plain values.
    covariates
        The names of the first entries of the first whole-surface token, if these are stated measures.
    stages
        The layouts of :attr:`Tokens.stages`, for a head with ``needs_stages``: the maps, then the backbone's stages.
    dropout
        The share of the local tokens that a training pass leaves out, at random for each scan. They are then zero.

    Examples
    --------
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(3)
    >>> gs.TokenLayout(cortex, cortex.patches(1), width=16).shares.shape
    (160, 1284)
    """

    surface: Mesh
    vertices: NDArray[np.int64]
    width: int
    n_whole: int = 0
    field: NDArray[np.int64] | None = None
    groups: NDArray[np.int64] | None = None
    levels: tuple[int, ...] = ()
    covariates: tuple[str, ...] = ()
    stages: tuple["TokenLayout", ...] = ()
    dropout: float = 0.0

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
