"""The sparse products behind every mesh layer, taken in tiles that stay in the processor's cache.

The published layers gather all neighbourhoods into one tensor, K times the size of the input, and keep it for the
backward pass. Here a tile is gathered, multiplied and dropped, and the backward pass gathers through the transposed
stencil instead of scattering.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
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

from geosurf.errors import InputError
from geosurf.nn.products import product

_TILE_BYTES = 4 * 2**20
_FEWEST_ROWS = 2048
"""A shorter tile would spend more on reading the weights than on using them."""
_GPU_ROWS = 2**18
_PLANS_KEPT = 8


class _Tile(NamedTuple):
    """Some rows of a stencil, in the form that ``embedding_bag``, torch's fastest sparse product, takes."""

    rows: slice
    entries: Tensor
    sources: Tensor
    offsets: Tensor
    values: Tensor | None

    def gather(self, source: Tensor, values: Tensor | None = None) -> Tensor:
        scale = self.values if values is None else values.index_select(0, self.entries).to(source.dtype)
        return functional.embedding_bag(
            self.sources, source, self.offsets, mode="sum", per_sample_weights=scale, include_last_offset=True
        ).view(self.rows.stop - self.rows.start, -1)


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
        if len(shapes := {each.shape for each in listed}) != 1:
            raise InputError(f"A stencil takes one or more matrices of one shape; got the shapes {sorted(shapes)}.")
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

    @cached_property
    def returning(self) -> "Stencil":
        """One matrix that takes a row for each target and slot back to the sources, with the entries in order."""
        rows = self.target.astype(np.int64) * self.n_slots + self.slot
        count = self.n_targets * self.n_slots
        return Stencil(np.zeros_like(self.slot), self.source, rows, self.value, 1, self.n_sources, count)

    @cached_property
    def unsigned(self) -> "Stencil":
        """The size of each entry."""
        return replace(self, value=np.abs(self.value)) if (self.value < 0).any() else self

    def tiles(self, x: Tensor, dtype: torch.dtype, values: Tensor | None = None) -> Iterator[tuple[slice, Tensor]]:
        """``[S_0 x, …, S_K−1 x]`` for each hemisphere of x [B, parts·sources, C], in pieces.

        Each piece is a slice of the B·parts·targets rows, and those rows. ``values`` replace those of the entries.
        """
        x = x.reshape(-1, self.n_sources, x.shape[2])
        height = max(_FEWEST_ROWS, _TILE_BYTES // (self.n_slots * max(x.shape[2], 16) * dtype.itemsize))
        height = height if x.is_cpu else _GPU_ROWS
        group = max(1, height // self.n_targets)
        for first in range(0, len(x), group):
            maps, done = x[first : first + group], first * self.n_targets
            source = maps.flatten(0, 1).to(dtype).contiguous()
            for tile in self._plan(len(maps), height, x.device, dtype):
                yield slice(done + tile.rows.start, done + tile.rows.stop), tile.gather(source, values)

    @property
    def pattern(self) -> sparse.csr_array:
        """[targets, sources] True where any of the matrices has an entry."""
        shape = self.n_targets, self.n_sources
        return sparse.csr_array((np.ones(len(self.value), dtype=bool), (self.target, self.source)), shape=shape)

    def empty_result(self, x: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
        return x.new_empty(len(x), x.shape[1] // self.n_sources * self.n_targets, channels, dtype=dtype)

    @cached_property
    def _bags(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The entries sorted by target and slot, and how many each such pair has."""
        bag = self.target.astype(np.int64) * self.n_slots + self.slot
        return np.argsort(bag, kind="stable"), np.bincount(bag, minlength=self.n_targets * self.n_slots)

    def _plan(self, count: int, height: int, device: torch.device, dtype: torch.dtype) -> list[_Tile]:
        """Tiles of at most ``height`` rows that cover ``count`` maps."""
        key = count, height, device, dtype
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            # A plan made while predicting must also serve for training.
            with torch.inference_mode(False):
                plan = self._plans[key] = list(self._cut(*key))
        return plan

    def _cut(self, count: int, height: int, device: torch.device, dtype: torch.dtype) -> Iterator[_Tile]:
        order, sizes = self._bags
        entries, offsets = np.tile(order, count), np.r_[0, np.tile(sizes, count).cumsum()]
        sources = (self.source[order] + self.n_sources * np.arange(count)[:, None]).ravel()
        total, scaled = count * self.n_targets, (self.value != 1).any()
        for start, stop in pairwise(np.linspace(0, total, -(-total // height) + 1).astype(int).tolist()):
            bags = offsets[start * self.n_slots : stop * self.n_slots + 1]
            span = slice(bags[0], bags[-1])
            listed, picked, bounds = (
                torch.tensor(table, dtype=torch.int32, device=device)
                for table in (entries[span], sources[span], bags - bags[0])
            )
            values = torch.tensor(self.value[entries[span]], dtype=dtype, device=device) if scaled else None
            yield _Tile(slice(start, stop), listed, picked, bounds, values)


def convolve(x: Tensor, stencil: Stencil, weight: Tensor, bias: Tensor | None, values: Tensor | None = None) -> Tensor:
    """``Σ_k S_k x W_kᵀ + b`` with weight [out, K·in]. [B, parts·sources, in] → [B, parts·targets, out]."""
    lowered = torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64
    dtype = torch.get_autocast_dtype(x.device.type) if lowered else x.dtype
    return _Convolve.apply(x, weight, bias, values, stencil, dtype)


def multiply(x: Tensor, stencil: Stencil) -> Tensor:
    """``S x`` for a stencil of one matrix. [B, parts·sources, C] → [B, parts·targets, C]."""
    return _Multiply.apply(x, stencil)


def _gathered(stencil: Stencil, x: Tensor, dtype: torch.dtype, values: Tensor | None = None) -> Tensor:
    y = stencil.empty_result(x, x.shape[2], dtype)
    for rows, block in stencil.tiles(x, dtype, values):
        y.flatten(0, 1)[rows] = block
    return y


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, stencil: Stencil) -> Tensor:
        ctx.stencil = stencil
        return _gathered(stencil, x, x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        return multiply(dy, ctx.stencil.transposed), None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        values: Tensor | None,
        stencil: Stencil,
        dtype: torch.dtype,
    ) -> Tensor:
        ctx.stencil = stencil
        ctx.save_for_backward(x, weight, values)
        y = stencil.empty_result(x, len(weight), dtype)
        flat, matrix = y.flatten(0, 1), weight.to(dtype).T
        for rows, block in stencil.tiles(x, dtype, values):
            product(block, matrix, None if bias is None else bias.to(dtype), out=flat[rows])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, values = ctx.saved_tensors
        for_x, for_weight, for_bias, for_values = ctx.needs_input_grad[:4]
        dx = dweight = dvalues = None
        dy = dy.contiguous()
        with torch.autocast(x.device.type, enabled=False):
            # In training, one gather through the transpose serves the weights too.
            if for_x and not for_weight and weight.shape[1] <= len(weight):
                dx = _narrowing_first(ctx.stencil, x, weight, values, dy)
            elif for_x:
                dx, dweight = _through_transpose(ctx.stencil, x, weight, values, dy, for_weight and not for_values)
            if for_values or (for_weight and not for_x):
                dweight, dvalues = _gathering_again(ctx.stencil, x, weight, values, dy, for_values)
            dbias = dy.sum(dim=(0, 1)).to(weight.dtype) if for_bias else None
        return dx, dweight, dbias, dvalues, None, None


def _through_transpose(
    stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor, for_weight: bool
) -> tuple[Tensor, Tensor | None]:
    """With ``G_k = S_kᵀ dy``, the gradient of x is ``Σ_k G_k W_k`` and that of W_k is ``G_kᵀ x``: one gather."""
    dx = x.new_empty(x.shape)
    stacked = weight.to(dy.dtype).unflatten(1, (stencil.n_slots, -1)).transpose(0, 1).flatten(0, 1)
    flat_x, flat_dx, total = x.flatten(0, 1), dx.flatten(0, 1), weight.new_zeros(stacked.shape)
    for rows, block in stencil.transposed.tiles(dy, dy.dtype, values):
        if x.dtype == dy.dtype:
            product(block, stacked, out=flat_dx[rows])
        else:
            flat_dx[rows] = block @ stacked
        if for_weight:
            total += product(block.T, flat_x[rows].to(dy.dtype))
    return dx, total.unflatten(0, (stencil.n_slots, -1)).transpose(0, 1).flatten(1) if for_weight else None


def _narrowing_first(stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor) -> Tensor:
    """The gradient of x as ``Σ_k S_kᵀ (dy W_k)``, for a first layer, whose few channels are cheaper to gather."""
    narrow = product(dy.flatten(0, 1), weight.to(dy.dtype)).view(len(x), -1, x.shape[2])
    return _gathered(stencil.returning, narrow, x.dtype, values)


def _gathering_again(
    stencil: Stencil, x: Tensor, weight: Tensor, values: Tensor | None, dy: Tensor, for_values: bool
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the weights and of learned entries. A first layer's input is far narrower to gather than dy."""
    flat_dy, matrix, total = dy.flatten(0, 1), weight.to(dy.dtype), torch.zeros_like(weight)
    values = None if values is None else values.detach().requires_grad_(for_values)
    with torch.enable_grad():
        # The gradient of the entries has no fast kernel in bf16.
        for rows, block in stencil.tiles(x.detach(), weight.dtype if for_values else dy.dtype, values):
            with torch.no_grad():
                total += product(flat_dy[rows].T, block.to(dy.dtype))
                if for_values:
                    block.backward(product(flat_dy[rows], matrix).to(block.dtype))
    return total, None if values is None else values.grad
