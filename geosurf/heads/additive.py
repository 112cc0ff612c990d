"""What the heads psp-ridge and psp-mix share: outputs that are a sum of terms, and the samples that they solve."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.heads.base import Evidence, Examples, Head
from geosurf.heads.ridge import Sample
from geosurf.heads.skew import InverseLog
from geosurf.nn.tokens import TokenLayout, Tokens

_FOLDS = 5
# A Gram matrix grows with the square of this. More scans are solved in parts of this size, which are averaged.
MOST_SCANS = 1000


class AdditiveHead(Head):
    """A solved head whose outputs are the sum of a term for each patch, one for each covariate, and an offset."""

    tasks = ("binary", "multiclass", "regression")

    covariate_norms: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, keep: float) -> None:
        super().__init__(layout, num_outputs)
        if not 0 < keep <= 1:
            raise InputError(f"keep is the largest share of patches to use, above 0 and up to 1; got {keep}.")
        if layout.n_local > 10_000:
            raise InputError(
                f"This head takes up to 10,000 tokens; got {layout.n_local:,}. Use larger patches or pool more."
            )
        self.keep, self.stretch = keep, InverseLog()
        self.register_buffer("covariate_norms", torch.tensor([[0.0], [1.0]]).repeat(1, len(layout.covariates)))

    def linear_terms(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        """The patches' terms [B, N, K], the covariates' [B, G, K] and the offsets [B, 1, K]."""
        raise NotImplementedError

    def terms(self, tokens: Tokens) -> tuple[Tensor, ...]:
        """What the outputs are the sum of: :meth:`linear_terms` on the target's own scale."""
        terms = self.linear_terms(tokens)
        factor = self.stretch(sum(term.sum(dim=1, keepdim=True) for term in terms))
        return tuple(factor * term for term in terms)

    def covariate_evidence(self, tokens: Tokens) -> Tensor:
        """[B, G, K] the share of each of the layout's whole-surface covariates."""
        return self.terms(tokens)[1]

    def forward(self, tokens: Tokens) -> Tensor:
        return torch.cat(self.terms(tokens), dim=1).sum(dim=1)

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        patches, *others = (term[..., target] for term in self.terms(tokens))
        return Evidence(patches, torch.cat(others, dim=1).sum(dim=1))

    def covariates(self, tokens: Tokens) -> Tensor:
        """[B, G] in SD of the training scans and within ±4, so that one artefact can't decide a prediction alone."""
        return self._standardised(self._raw_covariates(tokens))

    def parts(self, training: Examples) -> list[Examples]:
        """The training scans in parts that are small enough to solve, each with the same mix of targets."""
        numbers = folds(training, -(-len(training.labels) // MOST_SCANS))
        return [training.take(numbers == part) for part in numbers.unique()]

    def sample(self, examples: Examples, *, sets_norms: bool = False) -> tuple[Sample, Tensor]:
        """The scans in memory, and their row numbers. Each class weighs the same, and so does each person within it."""
        like, done = self.covariate_norms, 0
        labels = examples.labels.to(like.device)
        local = like.new_empty(len(labels), self.layout.n_local, self.layout.width)
        covariates, numbers = like.new_empty(len(labels), like.shape[1]), torch.empty_like(labels, dtype=torch.long)
        for tokens, _, rows in examples:
            batch, done = slice(done, done + len(rows)), done + len(rows)
            local[batch], covariates[batch], numbers[batch] = tokens.local, self._raw_covariates(tokens), rows
        if sets_norms and like.shape[1]:
            like.copy_(torch.stack([covariates.mean(dim=0), covariates.std(dim=0).clamp_min(1e-4)]))
        covariates = self._standardised(covariates)
        _, person, scans = examples.people.unique(return_inverse=True, return_counts=True)
        weight = (examples.weights / scans[person]).to(local)
        if self.num_outputs == 1:
            return Sample(local, covariates, labels[:, None].to(local), weight), numbers
        members = functional.one_hot(labels, self.num_outputs).to(local)
        return Sample(local, covariates, members, weight / (weight @ members)[labels]), numbers

    def _raw_covariates(self, tokens: Tokens) -> Tensor:
        return (tokens.local if tokens.whole is None else tokens.whole)[:, 0, : len(self.layout.covariates)]

    def _standardised(self, covariates: Tensor) -> Tensor:
        return functional.hardtanh((covariates - self.covariate_norms[0]) / self.covariate_norms[1], -4, 4)


def folds(examples: Examples, count: int = _FOLDS, *, shuffle: bool = True) -> Tensor:
    """[scans] each one's fold, of at most ``count`` with the same mix of targets."""
    import pandas as pd

    from geosurf.data.folds import assign_folds

    people, strata = examples.people.numpy(), pd.DataFrame({"target": examples.labels.numpy()})
    return torch.from_numpy(assign_folds(strata, people, min(count, len(np.unique(people))), shuffle=shuffle))


def above_median(values: Tensor, of: Tensor) -> Tensor:
    """[scans] 1 for the ``values`` that lie above the median of the distinct values in ``of``, and else 0."""
    distinct = of.unique()
    return (values > distinct[(len(distinct) - 1) // 2]).long()
