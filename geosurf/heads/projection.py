"""Replacing learned prototypes by the encodings of real training patches."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from geosurf.nn.tokens import Tokens


class Patches(NamedTuple):
    """For each of P prototypes, a training patch's ``encoding`` [P, D], its scan's ``row`` and its ``token`` [P]."""

    encoding: Tensor
    row: Tensor
    token: Tensor


@torch.no_grad()
def nearest_patches(
    examples: Iterable[tuple[Tokens, Tensor, Tensor]], match: Callable[[Tensor], tuple[Tensor, Tensor]]
) -> Patches:
    """The best patch for each prototype among all ``examples``, one batch in memory at a time.

    ``match`` takes local tokens [B, N, D] and returns, for each scan and prototype, a score [B, P] (higher is more
    alike) and the token [B, P] that has it.
    """
    best: list[Tensor] = []
    for tokens, _, rows in examples:
        scores, places = match(tokens.local)
        score, scan = scores.max(dim=0)
        token = places.gather(0, scan[None])[0]
        found = [score, tokens.local[scan, token], rows[scan], token]
        if best:
            worse = score <= best[0]
            found = [
                torch.where(worse.view(-1, *[1] * (new.ndim - 1)), old, new)
                for old, new in zip(best, found, strict=True)
            ]
        best = found
    return Patches(*best[1:])


def corresponding(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The result of ``match`` where prototype i is only ever compared with token i. ``scores`` is [B, N]."""
    return scores, torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
