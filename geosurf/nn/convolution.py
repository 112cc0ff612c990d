"""What all mesh convolutions share: sparse matrices choose the neighbours, and a dense one mixes the channels."""

import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.nn.stencil import Stencil
from geosurf.nn.stencil_products import Convolve


def check_maps(x: Tensor, n_vertices: int, channels: int | None = None) -> None:
    if x.ndim != 3 or x.shape[1] != n_vertices or channels not in (None, x.shape[2]):
        width = "channels" if channels is None else f"{channels} channels"
        raise InputError(f"This layer takes [subjects, {n_vertices:,} vertices, {width}]; got {list(x.shape)}.")
    if not x.is_floating_point():
        raise InputError(f"This layer takes floating-point maps; got {x.dtype}. Convert them with .float().")


class MeshConv(nn.Module):
    """``y = Σ_k S_k x W_kᵀ + b`` for the K sparse matrices S_k of ``stencil``. [B, V, in] → [B, V', out].

    ``weight`` [out, K·in] is W_0 to W_K−1 side by side. The ``n_parts`` hemispheres share stencil and weights.

    Parameters
    ----------
    stencil
        The matrices [V', V] of one hemisphere, or of the whole mesh.
    in_channels, out_channels
        The values at each vertex, before and after.
    bias
        Whether b is learned, or 0.
    n_parts
        How many hemispheres follow one another.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> ring = gs.Icosphere(2).adjacency / 6
    >>> two_hops = gs.nn.MeshConv(gs.nn.Stencil.of_matrices([ring, ring @ ring]), 3, 8)
    >>> two_hops(torch.randn(4, 162, 3)).shape
    torch.Size([4, 162, 8])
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
        return Convolve(self.stencil)(x, self.weight, self.bias, self.entries())

    def unsigned(self) -> "MeshConv":
        """A plain MeshConv with these weights and the matrices ``|S_k|``, for rules that need contributions' sizes."""
        learned = self.entries()
        with torch.device("meta"):
            plain = MeshConv(self.stencil.unsigned, self.in_channels, self.out_channels, False, self.n_parts)
        plain.weight, plain.bias = self.weight, self.bias
        plain.entries = lambda: None if learned is None else learned.abs()  # type: ignore[method-assign]
        return plain
