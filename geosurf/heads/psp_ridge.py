"""The decoder of xsit-local: nearest prototypes under a distance that is solved for, not descended to."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.heads import ridge
from geosurf.heads.base import Evidence, Examples, Head, Prototypes, register_head
from geosurf.heads.ridge_tuning import stretch, tune
from geosurf.nn.tokens import TokenLayout, Tokens

_FOLDS = 5
# A Gram matrix grows with the square of this. More scans are solved in parts of this size, which are averaged.
_MOST_SCANS = 1000


@register_head("psp-ridge")
class RidgePSPHead(Head):
    """A patch is evidence for a class as far as it lies nearer to that class's real prototype than to the others'.

    Each kept patch i has a coordinate u_ki for each class k, which is linear in its own token and in those that touch
    it. With ξ the coordinate of the class's prototype, and ρ the mean coordinate of the other classes' prototypes,

        output_k = b_k + the covariates' term + Σ_i ((u_ki − ρ_ki)² − (u_ki − ξ_ki)²) / (2 (ξ_ki − ρ_ki)).

    For regression, ξ and ρ are patches of people with a high and with a low value. The coordinates come from ridge
    regression. Cross-validation among the training people chooses how narrowly to focus on the strongest places, and
    calibrates the outputs. At most ``keep`` of the patches on the cortex are used.
    """

    tasks = ("binary", "multiclass", "regression")
    prototypes_decide = False

    filters: Tensor
    credit: Tensor
    covariate_norms: Tensor
    slopes: Tensor
    offsets: Tensor
    prototype_coordinates: Tensor
    source_rows: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, keep: float = 1 / 3) -> None:
        super().__init__(layout, num_outputs)
        if not 0 < keep <= 1:
            raise InputError(f"keep is the largest share of patches to use, above 0 and up to 1; got {keep}.")
        if layout.n_local > 10_000:
            raise InputError(
                f"psp-ridge takes up to 10,000 tokens; got {layout.n_local:,}. Use larger patches or pool more."
            )
        self.keep, count, kinds = keep, layout.n_local, max(num_outputs, 2)
        self.stretch = Stretch()
        self.register_buffer("filters", torch.randn(count, layout.width, num_outputs) / (count * layout.width) ** 0.5)
        self.register_buffer("credit", torch.tensor(layout.on_surface).float().diag())
        self.register_buffer("covariate_norms", torch.tensor([[0.0], [1.0]]).repeat(1, len(layout.covariates)))
        self.register_buffer("slopes", torch.zeros(len(layout.covariates), num_outputs))
        self.register_buffer("offsets", torch.zeros(num_outputs))
        self.register_buffer("prototype_coordinates", torch.zeros(kinds, count, num_outputs))
        self.register_buffer("source_rows", torch.full((kinds, count), -1))

    def coordinates(self, local: Tensor) -> Tensor:
        """u: [B, N, D] → [B, N, K], zero at patches that are not kept."""
        return torch.einsum("ij,bjk->bik", self.credit, torch.einsum("bnd,ndk->bnk", local, self.filters))

    def poles(self) -> tuple[Tensor, Tensor]:
        """ξ and ρ, each [N, K]."""
        if self.num_outputs == 1:
            return self.prototype_coordinates[1], self.prototype_coordinates[0]
        own = self.prototype_coordinates.diagonal(dim1=0, dim2=2)
        return own, (self.prototype_coordinates.sum(dim=0) - own) / (self.num_outputs - 1)

    def activation(self, tokens: Tokens) -> Tensor:
        """[B, N, K] the terms of the sum, multiplied out: the distance from the midpoint between the prototypes."""
        own, rival = self.poles()
        return self.coordinates(tokens.local) - (own + rival) / 2

    def terms(self, tokens: Tokens) -> tuple[Tensor, ...]:
        """What the outputs are the sum of: the patches' [B, N, K], the covariates' [B, G, K], and b [B, 1, K]."""
        offsets = self.offsets.expand(len(tokens.local), 1, -1)
        terms = self.activation(tokens), self._standardised(self._covariates(tokens))[..., None] * self.slopes, offsets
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

    def prototypes(self) -> Prototypes | None:
        """A prototype's weight is its patch's share of the distance between the prototypes, summed over patches."""
        gaps = torch.sub(*self.poles()).abs().T.expand_as(self.source_rows)
        labels = torch.arange(self.num_outputs) if self.num_outputs > 1 else torch.tensor([-1, -1])
        return Prototypes.of_places(self.source_rows, labels, functional.normalize(gaps, p=1, dim=1))

    def solve(self, training: Examples) -> None:
        """Solve the head for the tokens as they now are, and choose its prototypes."""
        parts = _folds(training, -(-len(training.labels) // _MOST_SCANS))
        first, *others = (training.take(parts == part) for part in parts.unique())
        sample = self._sample(first, sets_norms=True)
        tuning = tune(sample, _folds(first, _FOLDS), ridge.Places.of(self.layout, self.keep, self.filters))
        solutions = [tuning.solve(sample), *(tuning.solve(self._sample(part)) for part in others)]
        filters, slopes, offsets = (
            tuning.gain * torch.stack(each).mean(dim=0) for each in zip(*solutions, strict=True)
        )
        self.filters.copy_(filters)
        self.slopes.copy_(slopes)
        self.credit.copy_(tuning.credit)
        self.stretch.bend.fill_(tuning.bend)
        self._project(training, sample.tokens, first.labels)
        self.offsets.copy_(offsets + tuning.shift + torch.add(*self.poles()).sum(dim=0) / 2)

    def _project(self, training: Examples, local: Tensor, labels: Tensor) -> None:
        """Each prototype is the patch most typical of its class, in its coordinates and in its whole token."""
        kinds, everyone = labels, training.labels
        if self.num_outputs == 1:
            cut = labels.unique()[(len(labels.unique()) - 1) // 2]
            kinds, everyone = (labels > cut).long(), (everyone > cut).long()
        found = self.coordinates(local)
        spreads = found.var(dim=0).sum(dim=1) + 1e-20, local.var(dim=0).sum(dim=1) + 1e-20
        means = [
            (found[kinds == kind].mean(dim=0), local[kinds == kind].mean(dim=0))
            for kind in range(len(self.source_rows))
        ]
        centre = torch.stack([coordinate for coordinate, _ in means]).mean(dim=0)
        for kind, (coordinate, token) in enumerate(means):
            axis = torch.eye(len(means))[kind] if self.num_outputs > 1 else torch.tensor([2.0 * kind - 1])
            best = torch.full_like(spreads[0], torch.inf)
            for tokens, _, rows in training.take(everyone == kind):
                found = self.coordinates(tokens.local)
                cost = (found - coordinate).square().sum(dim=2) / spreads[0]
                cost += (tokens.local - token).square().sum(dim=2) / spreads[1]
                # A prototype on the other classes' side would turn the meaning of "nearer" around.
                cost += 1000 * ((found - centre) @ axis.to(found) < 0)
                cost, scan = cost.min(dim=0)
                better, best = cost < best, torch.minimum(cost, best)
                self.source_rows[kind, better] = rows[scan[better]]
                self.prototype_coordinates[kind, better] = found[scan[better], better]

    def _sample(self, examples: Examples, *, sets_norms: bool = False) -> ridge.Sample:
        """Each class weighs the same, and so does each person within it."""
        labels, done = examples.labels.to(self.filters.device), 0
        local = self.filters.new_empty(len(labels), *self.filters.shape[:2])
        covariates = self.filters.new_empty(len(labels), len(self.slopes))
        for tokens, _, rows in examples:
            local[done : done + len(rows)], covariates[done : done + len(rows)] = tokens.local, self._covariates(tokens)
            done += len(rows)
        if sets_norms and len(self.slopes):
            self.covariate_norms.copy_(torch.stack([covariates.mean(dim=0), covariates.std(dim=0).clamp_min(1e-4)]))
        covariates = self._standardised(covariates)
        _, person, scans = examples.people.unique(return_inverse=True, return_counts=True)
        weight = (examples.weights / scans[person]).to(local)
        if self.num_outputs == 1:
            return ridge.Sample(local, covariates, labels[:, None].to(local), weight)
        members = functional.one_hot(labels, self.num_outputs).to(local)
        return ridge.Sample(local, covariates, members, weight / (weight @ members)[labels])

    def _covariates(self, tokens: Tokens) -> Tensor:
        return (tokens.local if tokens.whole is None else tokens.whole)[:, 0, : len(self.slopes)]

    def _standardised(self, covariates: Tensor) -> Tensor:
        """In SD of the training scans and within ±4 of them, so that one artefact can't decide a prediction alone."""
        return functional.hardtanh((covariates - self.covariate_norms[0]) / self.covariate_norms[1], -4, 4)


class Stretch(nn.Module):
    """The positive factor that takes a skewed target back from the logarithmic scale on which it was fitted; else 1."""

    bend: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bend", torch.zeros(()))

    def forward(self, total: Tensor) -> Tensor:
        return stretch(total, self.bend)


def _folds(examples: Examples, count: int) -> Tensor:
    """[scans] each one's fold, of at most ``count`` with the same mix of targets."""
    import pandas as pd

    from geosurf.data.folds import assign_folds

    people, strata = examples.people.numpy(), pd.DataFrame({"target": examples.labels.numpy()})
    return torch.from_numpy(assign_folds(strata, people, min(count, len(np.unique(people)))))
