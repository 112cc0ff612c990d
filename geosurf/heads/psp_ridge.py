"""The decoder of xsit-local: ridge regression on the tokens, with real patches as examples."""

import torch
from torch import Tensor
from torch.nn import functional

from geosurf.heads import ridge
from geosurf.heads.additive import AdditiveHead, above_median, folds
from geosurf.heads.base import Examples, Prototypes, register_head
from geosurf.heads.ridge_tuning import tune
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("psp-ridge")
class RidgePSPHead(AdditiveHead):
    """Ridge regression on the tokens, which shows a typical real patch of each class as an example.

    Each kept patch i has a coordinate u_ki for each class k, which is linear in its own token and in those that touch
    it. With ξ the coordinate of the class's prototype, and ρ the mean coordinate of the other classes' prototypes,

        output_k = b_k + the covariates' term + Σ_i ((u_ki − ρ_ki)² − (u_ki − ξ_ki)²) / (2 (ξ_ki − ρ_ki)).

    That is linear in u, so the prototypes only set the zero of each patch's evidence, and don't change the outputs.
    For regression, ξ and ρ are patches of people with a high and with a low value. The coordinates come from ridge
    regression. Cross-validation among the training people chooses how narrowly to focus on the strongest places, and
    calibrates the outputs. At most ``keep`` of the patches on the cortex are used.
    """

    prototypes_decide = False

    filters: Tensor
    credit: Tensor
    """:meth:`Places.token_shares`, by its name in stored models."""
    slopes: Tensor
    offsets: Tensor
    prototype_coordinates: Tensor
    source_rows: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, keep: float = 1 / 3) -> None:
        super().__init__(layout, num_outputs, keep)
        count, kinds = layout.n_local, max(num_outputs, 2)
        self.register_buffer("filters", torch.randn(count, layout.width, num_outputs) / (count * layout.width) ** 0.5)
        self.register_buffer("credit", torch.tensor(layout.on_surface).float().diag())
        self.register_buffer("slopes", torch.zeros(len(layout.covariates), num_outputs))
        self.register_buffer("offsets", torch.zeros(num_outputs))
        self.register_buffer("prototype_coordinates", torch.zeros(kinds, count, num_outputs))
        self.register_buffer("source_rows", torch.full((kinds, count), -1))

    def coordinates(self, local: Tensor) -> Tensor:
        """u: [B, N, D] → [B, N, K], zero at patches that are not kept."""
        return torch.einsum("ij,bjk->bik", self.credit, torch.einsum("bnd,ndk->bnk", local, self.filters))

    def class_prototypes(self) -> tuple[Tensor, Tensor]:
        """ξ and ρ, each [N, K]."""
        if self.num_outputs == 1:
            return self.prototype_coordinates[1], self.prototype_coordinates[0]
        own = self.prototype_coordinates.diagonal(dim1=0, dim2=2)
        return own, (self.prototype_coordinates.sum(dim=0) - own) / (self.num_outputs - 1)

    def activation(self, tokens: Tokens) -> Tensor:
        """[B, N, K] the terms of the sum, multiplied out: the distance from the midpoint between the prototypes."""
        own, rival = self.class_prototypes()
        return self.coordinates(tokens.local) - (own + rival) / 2

    def linear_terms(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        offsets = self.offsets.expand(tokens.local.shape[0], 1, -1)
        return self.activation(tokens), self.covariates(tokens)[..., None] * self.slopes, offsets

    def prototypes(self) -> Prototypes | None:
        """A prototype's weight is its patch's share of the distance between the prototypes, summed over patches."""
        gaps = torch.sub(*self.class_prototypes()).abs().T.expand_as(self.source_rows)
        labels = torch.arange(self.num_outputs) if self.num_outputs > 1 else torch.tensor([-1, -1])
        return Prototypes.of_places(self.source_rows, labels, functional.normalize(gaps, p=1, dim=1))

    def solve(self, training: Examples) -> None:
        """Solve the head for the tokens as they now are, and choose its prototypes."""
        first, *others = self.parts(training)
        sample = self.sample(first, sets_norms=True)[0]
        tuning = tune(sample, folds(first, shuffle=False), ridge.Places.of(self.layout, self.keep, self.filters))
        solutions = [tuning.solve(sample), *(tuning.solve(self.sample(part)[0]) for part in others)]
        filters, slopes, offsets = (
            tuning.gain * torch.stack(each).mean(dim=0) for each in zip(*solutions, strict=True)
        )
        self.filters.copy_(filters)
        self.slopes.copy_(slopes)
        self.credit.copy_(tuning.token_shares)
        self.stretch.set_curvature(tuning.log_curvature)
        self._project(training, sample.tokens, first.labels)
        self.offsets.copy_(offsets + tuning.shift + torch.add(*self.class_prototypes()).sum(dim=0) / 2)

    def _project(self, training: Examples, local: Tensor, labels: Tensor) -> None:
        """Each prototype is the patch most typical of its class, in its coordinates and in its whole token."""
        kinds, everyone = labels, training.labels
        if self.num_outputs == 1:
            kinds, everyone = above_median(labels, labels), above_median(everyone, labels)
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
