"""Several numbers from one backbone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from geosurf.heads.base import Evidence, Examples, Head
from geosurf.nn.tokens import Tokens


class SeveralTargets(Head):
    """One regression head for each target, so that any head can do several. Each learns from the scans that have it."""

    def __init__(self, heads: Sequence[Head]) -> None:
        super().__init__(heads[0].layout, len(heads))
        self.heads = nn.ModuleList(heads)
        self.needs_stages = heads[0].needs_stages  # type: ignore[misc]

    @property
    def parts(self) -> list[Head]:
        return list(self.heads)  # type: ignore[arg-type]

    @property
    def needs_local(self) -> bool:
        return self.parts[0].needs_local

    @property
    def is_solved(self) -> bool:
        return self.parts[0].is_solved

    def forward(self, tokens: Tokens) -> Tensor:
        return torch.cat([head(tokens) for head in self.parts], dim=1)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        targets = torch.where(targets.isnan(), outputs.detach(), targets)
        each = zip(self.parts, outputs.split(1, dim=1), targets.split(1, dim=1), weights.split(1), strict=True)
        return torch.stack([head.loss(*own) for head, *own in each]).mean()

    def evidence(self, tokens: Tokens, target: int) -> Evidence | None:
        return self.parts[target].evidence(tokens, 0)

    def covariate_evidence(self, tokens: Tokens) -> Tensor | None:
        found = [part for head in self.parts if (part := head.covariate_evidence(tokens)) is not None]
        return torch.cat(found, dim=2) if found else None

    def before_training(self, training: Examples) -> None:
        for head, own in self._shares(training):
            head.before_training(own)

    def after_epoch(self, training: Examples, epoch: int) -> bool:
        ready = [head.after_epoch(own, epoch) for head, own in self._shares(training)]
        return all(ready)

    def before_scoring(self, training: Examples) -> None:
        for head, own in self._shares(training):
            head.before_scoring(own)

    def calibrate(self, held_out: Examples) -> None:
        for head, own in self._shares(held_out):
            head.calibrate(own)

    def _shares(self, examples: Examples) -> Iterator[tuple[Head, Examples]]:
        for column, (head, missing) in enumerate(zip(self.parts, examples.labels.isnan().T, strict=True)):
            if not missing.all():
                yield head, _OneTarget(examples.take(~missing), column)


@dataclass(frozen=True)
class _OneTarget(Examples):
    examples: Examples
    column: int

    def __iter__(self) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
        return ((tokens, labels[:, self.column], rows) for tokens, labels, rows in self.examples)

    @property
    def labels(self) -> Tensor:
        return self.examples.labels[:, self.column]

    @property
    def people(self) -> Tensor:
        return self.examples.people

    @property
    def weights(self) -> Tensor:
        return self.examples.weights

    def take(self, positions: Tensor) -> "_OneTarget":
        return replace(self, examples=self.examples.take(positions))
