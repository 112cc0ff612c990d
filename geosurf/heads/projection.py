"""Replacing learned prototypes by the encodings of real training patches."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from geosurf.errors import InputError
from geosurf.heads.base import Examples
from geosurf.nn.tokens import Tokens

Match = Callable[[Tensor], tuple[Tensor, Tensor]]
# What a patch's score, which is a cosine or a small distance, loses for being of another class, or a person's second.
_OTHER_CLASS, _SAME_PERSON = 100, 1000


class Patches(NamedTuple):
    """For each of P prototypes, an ``encoding`` [P, D], and the best patch's scan ``row`` and ``token`` [P]."""

    encoding: Tensor
    row: Tensor
    token: Tensor


@torch.no_grad()
def nearest_patches(
    examples: Iterable[tuple[Tokens, Tensor, Tensor]],
    match: Match,
    count: int = 1,
    people: Tensor | None = None,
    label: int | None = None,
) -> Patches:
    """The best patch for each prototype among all ``examples``, one batch in memory at a time.

    ``match`` takes local tokens [B, N, D] and returns, for each scan and prototype, a score [B, P] (higher is more
    alike) and the token [B, P] that has it. The encoding is the mean of the best patches of ``count`` different
    ``people`` [scans], those of the class ``label`` first: one patch's encoding can be turned back into its values.
    """
    best: list[Tensor] = []
    done = 0
    for tokens, labels, rows in examples:
        scores, places = match(tokens.local)
        person = rows if people is None else people[done : done + len(rows)].to(rows)
        done += len(rows)
        if label is not None:
            scores = scores - _OTHER_CLASS * (labels != label)[:, None]
        encodings = tokens.local[torch.arange(len(rows), device=rows.device)[:, None], places]
        found = [scores, person[:, None].expand_as(places), encodings, rows[:, None].expand_as(places), places]
        found = [torch.cat(pair) for pair in zip(best, found, strict=True)] if best else found
        best = _first(found, found[0], len(found[0]))
        is_second = (best[1].T[:, :, None] == best[1].T[:, None]).tril(-1).any(dim=2).T
        best = _first(best, best[0] - _SAME_PERSON * is_second, count)
    return Patches(best[2].mean(dim=0), best[3][0], best[4][0])


def candidates(training: Examples, label: int, count: int) -> Examples:
    """The scans of one class or, if that has fewer than ``count`` people to average, of all."""
    if count < 1:
        raise InputError(f"people is how many people's patches a prototype is the mean of, at least 1; got {count}.")
    own = training.of_class(label)
    return own if len(own.people.unique()) >= count else training


def corresponding(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The result of ``match`` where prototype i is only ever compared with token i. ``scores`` is [B, N]."""
    return scores, torch.arange(scores.shape[1], device=scores.device).expand_as(scores)


def _first(fields: list[Tensor], scores: Tensor, count: int) -> list[Tensor]:
    """For each prototype, the ``count`` entries of each field [candidates, P, ...] with the highest ``scores``."""
    order = scores.argsort(dim=0, descending=True, stable=True)[:count]
    return [field[order, torch.arange(order.shape[1], device=order.device)] for field in fields]
