"""The sparse products behind every mesh layer, taken in tiles that stay in the processor's cache.

The published layers gather all neighbourhoods into one tensor, K times the size of the input, and keep it for the
backward pass. Here a tile is gathered, multiplied and dropped, and the backward pass gathers through the transposed
stencil instead of scattering.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

TILE_ROWS = 2048


class _Tile(NamedTuple):
    rows: slice
    entries: Tensor
    sources: Tensor
    offsets: Tensor
    values: Tensor | None


@dataclass(frozen=True, eq=False)
class Stencil:
    """K sparse matrices of one shape, as a list of entries: ``S[slot][target, source] = value``."""

    slot: NDArray[Any]
    target: NDArray[Any]
    source: NDArray[Any]
    value: NDArray[np.float64]
    n_slots: int
    n_targets: int
    n_sources: int
    _plans: dict[tuple[Any, ...], list[_Tile]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_matrices(cls, matrices: Sequence[sparse.sparray]) -> "Stencil":
        """Entries are listed matrix by matrix."""
        listed = [sparse.coo_array(matrix) for matrix in matrices]
        slot = np.repeat(np.arange(len(listed), dtype=np.int32), [each.nnz for each in listed])
        target, source, value = (np.concatenate([getattr(m, name) for m in listed]) for name in ("row", "col", "data"))
        return cls(slot, target, source, value.astype(np.float64), len(listed), *listed[0].shape)

    @classmethod
    def of_table(cls, table: NDArray[Any]) -> "Stencil":
        """Slot k of vertex v picks vertex ``table[v, k]``."""
        target, slot = np.indices(table.shape, dtype=np.int32).reshape(2, -1)
        return cls(slot, target, table.flatten(), np.ones(table.size), table.shape[1], len(table), len(table))

    def __deepcopy__(self, memo: object) -> "Stencil":
        """A stencil never changes, so copies of a model share it."""
        return self

    @cached_property
    def transposed(self) -> "Stencil":
        """The transpose of each matrix, with the entries in the same order."""
        return Stencil(self.slot, self.source, self.target, self.value, self.n_slots, self.n_sources, self.n_targets)

    def tiles(self, x: Tensor, values: Tensor | None = None) -> Iterator[tuple[slice, Tensor]]:
        """``[S_0 x, …, S_K−1 x]`` for x [N, sources, C], in pieces: rows of the result [N·targets, K·C], and which.

        ``values`` [entries] stand in for the stencil's own.
        """
        height = TILE_ROWS * max(1, 288 // (self.n_slots * x.shape[2])) if x.is_cpu else 2**18
        group = max(1, height // self.n_targets)
        for first in range(0, len(x), group):
            maps, done = x[first : first + group], first * self.n_targets
            source = maps.flatten(0, 1).contiguous()
            for tile in self._plan(len(maps), height, x.device, x.dtype):
                if values is None and self._picks:
                    block = source.index_select(0, tile.sources)
                else:
                    scale = tile.values if values is None else values.index_select(0, tile.entries).to(x.dtype)
                    block = functional.embedding_bag(
                        tile.sources,
                        source,
                        tile.offsets,
                        mode="sum",
                        per_sample_weights=scale,
                        include_last_offset=True,
                    )
                yield slice(done + tile.rows.start, done + tile.rows.stop), block.view(-1, self.n_slots * x.shape[2])

    @cached_property
    def _bags(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The entries sorted by target and slot, and how many each such pair has."""
        bag = self.target.astype(np.int64) * self.n_slots + self.slot
        return np.argsort(bag, kind="stable"), np.bincount(bag, minlength=self.n_targets * self.n_slots)

    @cached_property
    def _picks(self) -> bool:
        return bool((self._bags[1] == 1).all() and (self.value == 1).all())

    def _plan(self, count: int, height: int, device: torch.device, dtype: torch.dtype) -> list[_Tile]:
        """Tiles of at most ``height`` rows that cover ``count`` maps."""
        key = count, height, device, dtype
        if key not in self._plans:
            order, sizes = self._bags
            entries, offsets = np.tile(order, count), np.r_[0, np.tile(sizes, count).cumsum()]
            sources = (self.source[order] + self.n_sources * np.arange(count)[:, None]).ravel()
            total = count * self.n_targets
            bounds = np.linspace(0, total, -(-total // height) + 1).astype(int).tolist()
            plan, scaled = [], (self.value != 1).any()
            for start, stop in pairwise(bounds):
                bags = offsets[start * self.n_slots : stop * self.n_slots + 1]
                span = slice(bags[0], bags[-1])
                # A plan made while predicting must also serve for training.
                with torch.inference_mode(False):
                    tables = [
                        torch.tensor(table, dtype=torch.int32, device=device)
                        for table in (entries[span], sources[span], bags - bags[0])
                    ]
                    values = torch.tensor(self.value[entries[span]], dtype=dtype, device=device) if scaled else None
                plan.append(_Tile(slice(start, stop), *tables, values))
            self._plans[key] = plan
        return self._plans[key]


def convolve(x: Tensor, stencil: Stencil, weight: Tensor, bias: Tensor | None, values: Tensor | None = None) -> Tensor:
    """``Σ_k S_k x W_kᵀ + b`` for x [N, sources, in] and weight [out, K·in]; [N, targets, out]. Follows autocast."""
    if torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64:
        x = x.to(torch.get_autocast_dtype(x.device.type))
    return _Convolve.apply(x, weight, bias, values, stencil)


def multiply(x: Tensor, stencil: Stencil) -> Tensor:
    """``[S_0 x, …, S_K−1 x]`` for x [N, sources, C]; [N, targets, K·C]."""
    return _Multiply.apply(x, stencil)


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, stencil: Stencil) -> Tensor:
        ctx.stencil = stencil
        y = x.new_empty(len(x), stencil.n_targets, x.shape[2])
        for rows, block in stencil.tiles(x):
            y.flatten(0, 1)[rows] = block
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        return multiply(dy, ctx.stencil.transposed), None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, values: Tensor | None, stencil: Stencil
    ) -> Tensor:
        ctx.stencil = stencil
        ctx.save_for_backward(x, weight, values)
        y = x.new_empty(len(x), stencil.n_targets, len(weight))
        flat, matrix = y.flatten(0, 1), weight.T.to(x.dtype)
        shift = None if bias is None else bias.to(x.dtype)
        for rows, block in stencil.tiles(x, values):
            torch.mm(block, matrix, out=flat[rows])
            if shift is not None:
                flat[rows] += shift
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, values), stencil = ctx.saved_tensors, ctx.stencil
        for_x, for_weight, for_bias, for_values, _ = ctx.needs_input_grad
        dy = dy.contiguous()
        dx = dweight = dvalues = None
        with torch.autocast(x.device.type, enabled=False):
            matrix, flat_dy = weight.to(x.dtype), dy.flatten(0, 1)
            if for_values or (for_weight and not for_x):
                dweight = torch.zeros_like(weight)
                if for_values:
                    values = values.detach().requires_grad_()
                with torch.enable_grad():
                    for rows, block in stencil.tiles(x.detach(), values):
                        dweight += flat_dy[rows].T @ block.detach()
                        if for_values:
                            block.backward(flat_dy[rows].detach() @ matrix.detach())
                dvalues = values.grad if for_values else None
            if for_x:
                dx = x.new_empty(x.shape)
                flat_x, flat_dx = x.flatten(0, 1), dx.flatten(0, 1)
                flipped = _flip(matrix, stencil.n_slots).T
                total = weight.new_zeros(flipped.T.shape) if for_weight and dweight is None else None
                for rows, block in stencil.transposed.tiles(dy, values):
                    torch.mm(block, flipped, out=flat_dx[rows])
                    if total is not None:
                        total += flat_x[rows].T @ block
                if total is not None:
                    dweight = _flip(total, stencil.n_slots)
            dbias = flat_dy.sum(0).to(weight.dtype) if for_bias else None
        return dx, dweight, dbias, dvalues, None


def _flip(weight: Tensor, slots: int) -> Tensor:
    """[a, K·b] to [b, K·a]: each W_k transposed."""
    return weight.unflatten(1, (slots, -1)).permute(2, 1, 0).flatten(1)
