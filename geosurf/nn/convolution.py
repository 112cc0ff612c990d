"""What all mesh convolutions share: sparse matrices choose the neighbours, and a dense one mixes the channels."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.nn.stencil import Stencil, convolve


def check_maps(x: Tensor, n_vertices: int, channels: int | None = None) -> None:
    if x.ndim != 3 or x.shape[1] != n_vertices or channels not in (None, x.shape[2]):
        width = "channels" if channels is None else f"{channels} channels"
        raise InputError(f"This layer takes [subjects, {n_vertices:,} vertices, {width}]; got {list(x.shape)}.")
    if not x.is_floating_point():
        raise InputError(f"This layer takes floating-point maps; got {x.dtype}. Convert them with .float().")


class MeshConv(nn.Module):
    """``y = Σ_k S_k x W_kᵀ + b`` for the K sparse matrices S_k of ``stencil``. [B, V, in] → [B, V', out].

    ``weight`` [out, K·in] is W_0 to W_K−1 side by side. The ``n_parts`` hemispheres share stencil and weights.
    """

    def __init__(
        self, stencil: Stencil, in_channels: int, out_channels: int, bias: bool = True, n_parts: int = 1
    ) -> None:
        super().__init__()
        if in_channels < 1 or out_channels < 1:
            raise InputError(
                f"A convolution needs at least one channel in and out; got {in_channels} and {out_channels}."
            )
        self.stencil, self.n_parts = stencil, n_parts
        self.in_channels, self.out_channels = in_channels, out_channels
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(out_channels, stencil.n_slots * in_channels)))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def extra_repr(self) -> str:
        vertices = self.n_parts * self.stencil.n_sources
        return f"{self.in_channels}, {self.out_channels}, vertices={vertices}, slots={self.stencil.n_slots}"

    def entries(self) -> Tensor | None:
        """The values of the stencil's entries, in a layer that learns them."""
        return None

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.n_parts * self.stencil.n_sources, self.in_channels)
        return convolve(x, self.stencil, self.weight, self.bias, self.entries())

    @torch.no_grad()
    def nonnegative(self) -> "MeshConv":
        """The same function as a plain MeshConv whose matrices are fixed and have no negative entry.

        Relevance rules that split ``weight`` by sign need this form. Negative entries move to slots of their own,
        whose weights are negated.
        """
        stencil, weight = self.stencil, self.weight.clone()
        if (learned := self.entries()) is not None:
            stencil = replace(stencil, value=learned.cpu().double().numpy())
        if (negative := stencil.value < 0).any():
            slot = stencil.slot + stencil.n_slots * negative
            used = np.bincount(slot, minlength=2 * stencil.n_slots) > 0
            slot = (np.cumsum(used) - 1)[slot]
            stencil = replace(stencil, slot=slot, value=np.abs(stencil.value), n_slots=int(used.sum()))
            weight = torch.cat([weight, -weight], dim=1)[:, np.repeat(used, self.in_channels).tolist()]
        with torch.device("meta"):
            plain = MeshConv(stencil, self.in_channels, self.out_channels, bias=False, n_parts=self.n_parts)
        plain.weight = nn.Parameter(weight)
        plain.bias = None if self.bias is None else nn.Parameter(self.bias.clone())
        return plain
