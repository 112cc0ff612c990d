"""The sparse matrices behind every mesh layer, applied whole or in tiles that stay in the processor's cache."""

import math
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
from torch.nn import functional

from geosurf.errors import InputError

_TILE_VALUES = 2**21
_FEWEST_ROWS = 2048
"""A shorter tile would spend more on reading the weights than on using them."""
_GPU_ROWS = 2**18
_PLANS_KEPT = 8
_MAPPED_BYTES, _ALIGNMENT = 2**25, 64
"""A block of this size always comes fresh from the system. NumPy asks Linux for huge pages, which are ready sooner."""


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
    """K sparse matrices of one shape, as a list of entries: ``S[slot][target, source] = value``.

    Parameters
    ----------
    slot, target, source, value
        [entries] each. :meth:`of_matrices` and :meth:`of_table` fill them in.
    n_slots, n_targets, n_sources
        K, and the rows and columns of each matrix.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> stencil = gs.nn.Stencil.of_table(gs.Icosphere(2).spirals(5))
    >>> stencil.gather(torch.randn(4, 162, 3)).shape
    torch.Size([4, 162, 15])
    """

    slot: NDArray[Any]
    target: NDArray[Any]
    source: NDArray[Any]
    value: NDArray[np.float64]
    n_slots: int
    n_targets: int
    n_sources: int
    _plans: dict[tuple[Any, ...], list[_Tile]] = field(default_factory=dict, init=False, repr=False)
    _tensors: dict[str, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        """The entries as tensors on the same memory, for :meth:`gather`, which can't make them while it is traced."""
        count, names = self.n_targets * self.n_slots, ["source"]
        if len(self.source) != count or (self.target * self.n_slots + self.slot != np.arange(count)).any():
            names += ["target", "slot"]
        if (self.value != 1).any():
            names += ["value"]
        with torch.inference_mode(False):
            self._tensors.update({n: torch.from_numpy(np.require(getattr(self, n), None, ["C", "W"])) for n in names})

    def gather(self, x: Tensor, values: Tensor | None = None) -> Tensor:
        """``[S_0 x, …, S_K−1 x]`` in plain torch. [B, parts·sources, C] → [B, parts·targets, K·C].

        ``values`` replace those of the entries.
        """
        entries = {name: each.to(x.device) for name, each in self._tensors.items()}
        scans, parts, channels = x.shape[0], x.shape[1] // self.n_sources, x.shape[2]
        terms = x.reshape(scans, parts, self.n_sources, channels).index_select(2, entries["source"].long())
        if (values := entries.get("value") if values is None else values) is not None:
            terms = terms * values.to(x.dtype)[:, None]
        if "target" in entries:  # or else there is one entry for each target and slot, in order
            sums = terms.new_zeros(scans, parts, self.n_targets * self.n_slots, channels)
            rows = entries["target"].long() * self.n_slots + entries["slot"]
            terms = sums.scatter_add(2, rows[:, None].expand_as(terms), terms)
        return terms.reshape(scans, parts * self.n_targets, self.n_slots * channels)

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
        """:meth:`gather` in pieces. Each is a slice of the B·parts·targets rows, and those rows."""
        x = x.detach().reshape(-1, self.n_sources, x.shape[2])
        height = max(_FEWEST_ROWS, _TILE_VALUES // (self.n_slots * max(x.shape[2], 16)))
        height = height if x.is_cpu else _GPU_ROWS
        group = max(1, height // self.n_targets)
        for first in range(0, len(x), group):
            maps, done = x[first : first + group], first * self.n_targets
            source = maps.flatten(0, 1).to(dtype).contiguous()
            if x.is_cpu and self.n_slots > 1:
                source.sum()  # Read in order, a map reaches the cache far sooner than by the gather's jumps.
            for tile in self._plan(len(maps), height, x.device, dtype):
                yield slice(done + tile.rows.start, done + tile.rows.stop), tile.gather(source, values)

    @property
    def pattern(self) -> sparse.csr_array:
        """[targets, sources] True where any of the matrices has an entry."""
        shape = self.n_targets, self.n_sources
        return sparse.csr_array((np.ones(len(self.value), dtype=bool), (self.target, self.source)), shape=shape)

    def empty_result(self, x: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
        shape = len(x), x.shape[1] // self.n_sources * self.n_targets, channels
        if not x.is_cpu or (size := math.prod(shape) * dtype.itemsize) < _MAPPED_BYTES:
            return x.new_empty(shape, dtype=dtype)
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        aligned = torch.from_numpy(memory[-memory.ctypes.data % _ALIGNMENT :][:size])
        return aligned.view(dtype).view(shape).detach()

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
