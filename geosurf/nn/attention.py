"""Self-attention and the pre-norm transformer block."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.nn.kernels import Gradients, Kernel, gradients_of, is_tracing
from geosurf.nn.products import Linear, product, suits_onednn


class AttentionMixing(nn.Module):
    """``softmax(q kᵀ / √d) v``, on queries, keys and values of shape [B, heads, N, d]."""

    def weights(self, q: Tensor, k: Tensor) -> Tensor:
        """[B, heads, N, N] how much each token (row) takes from each other. Rows sum to 1."""
        return _weights(q, k)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if is_tracing():
            return functional.scaled_dot_product_attention(q, k, v)
        # On a CPU, torch's fused kernel is the slower way to train, and to predict in bf16 or with large heads. Past a
        # thousand tokens, its saving of memory matters more.
        predicting = not torch.is_grad_enabled() and (q.dtype == torch.bfloat16 or _by_head(q))
        lean = q.is_cpu and k.shape[2] <= 1024 and (self.training or predicting)
        return (_LeanAttention if lean else _FusedAttention)()(q, k, v)


def _weights(q: Tensor, k: Tensor) -> Tensor:
    return (q * q.shape[-1] ** -0.5 @ k.mT).softmax(dim=-1)


class _Attention(Kernel):
    def plain(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return _weights(q, k) @ v


class _FusedAttention(_Attention):
    """torch's own kernel, which has first derivatives only."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if not any(self.needs):
            return functional.scaled_dot_product_attention(q, k, v)
        with torch.enable_grad():
            q, k, v = (nn.Parameter(each.detach(), needed) for each, needed in zip((q, k, v), self.needs, strict=True))
            self.kept = [functional.scaled_dot_product_attention(q, k, v), q, k, v]
        return self.kept[0].detach()

    def backward(self, gradient: Tensor, q: Tensor, k: Tensor, v: Tensor, *kept: Tensor) -> Gradients:
        return gradients_of(kept[0], kept[1:], self.needs, gradient, retain_graph=True)


class _LeanAttention(_Attention):
    """Attention by matrix products, with one N × N array on the way forward and one on the way back."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = q.contiguous() * q.shape[-1] ** -0.5, k.contiguous(), v.contiguous()
        result, kept = v.new_empty(*q.shape[:3], v.shape[3]), []
        for query, key, value, out in _pieces(q, k, v, result):
            weights = _times(query, key.mT)
            torch.softmax(weights, -1, out=weights)
            _times(weights, value, out=out)
            if any(self.needs):
                kept.append(weights)
        self.kept = kept
        return result

    def backward(self, gradient: Tensor, q: Tensor, k: Tensor, v: Tensor, *kept: Tensor) -> Gradients:
        q, k, v = q.contiguous() * q.shape[-1] ** -0.5, k.contiguous(), v.contiguous()
        # Transposing the small factor, and then the product, spares a transposed read of the N × N one.
        dq, dk, dv = torch.empty_like(q), k.new_empty(k.mT.shape), v.new_empty(v.mT.shape)
        pieces = _pieces(q, k, v, gradient.contiguous(), dq, dk, dv)
        for weights, (query, key, value, given, *found) in zip(kept, pieces, strict=True):
            scores = _through_softmax(_times(given, value.mT), weights)
            for out, factors in zip(found, [(scores, key), (query.mT, scores), (given.mT, weights)], strict=True):
                _times(*factors, out=out)
        return dq.mul_(q.shape[-1] ** -0.5), dk.mT, dv.mT


def _through_softmax(gradient: Tensor, weights: Tensor) -> Tensor:
    """``weights · (gradient − Σ weights · gradient)``, in place."""
    gradient.mul_(weights)
    return gradient.addcmul_(weights, gradient.sum(dim=-1, keepdim=True), value=-1)


def _by_head(q: Tensor) -> bool:
    return suits_onednn(q, q.shape[2], q.shape[3], q.shape[2])


def _pieces(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Tensors [B, heads, …] whole, or a head at a time where that makes the products faster."""
    return zip(*(each.flatten(0, 1) for each in tensors), strict=True) if _by_head(tensors[0]) else [tensors]


def _times(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    return product(a, b, out=out) if a.ndim == 2 else torch.matmul(a, b, out=out)


class SelfAttention(nn.Module):
    """Multi-head self-attention. [B, N, D] → [B, N, D].

    Parameters
    ----------
    width, heads
        D, and the number of heads, which must divide it.
    bias
        Whether the output has an additive term.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.SelfAttention(16, heads=2)(torch.randn(4, 40, 16)).shape
    torch.Size([4, 40, 16])
    """

    def __init__(self, width: int, heads: int, bias: bool = True) -> None:
        super().__init__()
        if heads < 1 or width < 1 or width % heads:
            raise InputError(f"The width must be a positive multiple of the number of heads; got {width} and {heads}.")
        self.heads = heads
        self.qkv = Linear(width, 3 * width, bias=False)
        self.mixing = AttentionMixing()
        self.out = Linear(width, width, bias=bias)

    def forward(self, x: Tensor, first: int | None = None) -> Tensor:
        """With ``first``, the result for that many tokens only, which still attend to all."""
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (3, self.heads, -1)).unbind(2))
        return self.out(self.mixing(q[:, :, :first], k, v).transpose(1, 2).flatten(2))


class TransformerBlock(nn.Module):
    """``x += attention(norm(x))``, then ``x += mlp(norm(x))`` with 4·D hidden units. [B, N, D] → [B, N, D].

    Parameters
    ----------
    width, heads
        D, and the number of attention heads, which must divide it.
    dropout
        The share that is dropped after attention and in the MLP.
    bias
        False removes every additive term.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> gs.nn.TransformerBlock(16, heads=2)(torch.randn(4, 40, 16)).shape
    torch.Size([4, 40, 16])
    """

    def __init__(self, width: int, heads: int, dropout: float = 0.0, bias: bool = True) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise InputError(f"dropout is a share from 0 to below 1; got {dropout}.")
        self.attention = nn.Sequential(
            nn.LayerNorm(width, bias=bias), SelfAttention(width, heads, bias), nn.Dropout(dropout)
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, bias=bias),
            Linear(width, 4 * width, bias=bias),
            nn.GELU(),
            nn.Dropout(dropout),
            Linear(4 * width, width, bias=bias),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor, first: int | None = None) -> Tensor:
        """With ``first``, the result for that many tokens only, which saves most of the work."""
        if first is None:
            x = x + self.attention(x)
        else:
            norm, attention, dropout = self.attention
            x = x[:, :first] + dropout(attention(norm(x), first))
        return x + self.mlp(x)


def head_count(width: int, head_width: int = 64) -> int:
    """The most heads that divide ``width`` and leave each at least ``head_width`` wide, or else one."""
    return max((count for count in range(1, width // head_width + 1) if width % count == 0), default=1)


def scans_in_cache(tokens: int, width: int) -> int:
    """How many scans' activations in one block stay in a CPU's cache: two for SiT-tiny with 640 patches."""
    return max(2**18 // (tokens * width), 1)
