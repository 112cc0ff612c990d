"""Ridge regression on tokens that finds out which scales and places matter, for psp-ridge and in part psp-mix.

It works with the Gram matrix of the scans, since a study has far fewer people than its tokens have entries. Such a
regression is a Gaussian process, whose marginal likelihood says how much prior variance each part deserves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geosurf.nn.neighbourhoods import touching
from geosurf.nn.products import product
from geosurf.nn.tokens import TokenLayout

# Variances, where the tokens' kernel has a mean diagonal of 1: of the noise, and at first of a covariate's term.
_NOISE, _COVARIATE = 1.0, 0.05
# MacKay's updates stop early, since a study is too small to bear the weights at which they would end.
_ROUNDS = 2
# How much of a place's statistics, and of a patch's claim on tokens, comes from its ring.
_BLUR, _RING = 0.7, 0.8


class Sample(NamedTuple):
    """``tokens`` [n, N, D] and ``covariates`` [n, G], ``targets`` [n, K] and each scan's ``weight`` [n]."""

    tokens: Tensor
    covariates: Tensor
    targets: Tensor
    weight: Tensor

    def take(self, rows: Tensor) -> "Sample":
        return Sample(*(field[rows] for field in self))


@dataclass(frozen=True)
class Places:
    """What the solver needs of a token layout, as tensors."""

    ring: Tensor
    """[N, N] 1 for a token itself and for those that touch it."""
    usable: Tensor
    """[N] False on the medial wall."""
    most: int
    """How many tokens may be kept."""
    groups: Tensor
    levels: tuple[int, ...]
    size: Tensor
    """[N] how many vertices each token stands for, as a share of the most."""

    @classmethod
    def of(cls, layout: TokenLayout, keep: float, like: Tensor) -> "Places":
        groups = np.zeros(layout.width, int) if layout.groups is None else layout.groups
        sizes = np.diff(layout.shares.indptr)
        return cls(
            torch.tensor(touching(layout.shares, layout.surface).toarray()).to(like),
            torch.tensor(layout.on_surface, device=like.device),
            max(1, int(keep * layout.on_surface.sum())),
            torch.tensor(groups, device=like.device),
            layout.levels,
            torch.tensor(sizes / sizes.max()).to(like),
        )

    def entries(self, tokens: Tensor, group: int) -> Tensor:
        """[n, N, entries] a copy of one group of the entries of ``tokens`` [n, N, D]."""
        own = (self.groups == group).nonzero()[:, 0]
        return tokens.gather(2, own.expand(*tokens.shape[:2], -1))  # over twice as fast as indexing the last axis

    def blur(self, values: Tensor, share: float) -> Tensor:
        """``values`` [N] mixed with ``share`` of their mean over each ring."""
        return (1 - share) * values + share * (self.ring @ values) / self.ring.sum(dim=1).clamp_min(1)

    def keep(self, importance: Tensor) -> Tensor:
        """[N] at most ``most`` tokens of above-average importance, spread out where neighbours are as important."""
        wanted, ring = importance.cpu().numpy(), self.ring.cpu().numpy()
        priority = np.where(wanted >= (1 - 1e-4) * wanted[self.usable.cpu().numpy()].mean(), wanted, -1)
        kept, crowding = np.zeros(len(wanted), dtype=bool), np.ones(len(wanted))
        while kept.sum() < self.most and priority.max() > 0:
            best = (priority / crowding).argmax()
            kept[best], priority[best] = True, -1
            crowding += ring[best]
        return torch.as_tensor(kept, device=importance.device)

    def token_shares(self, importance: Tensor) -> tuple[Tensor, Tensor]:
        """[N, N] the share of token j that counts for the kept patch i; and [N] each token's prior variance."""
        claims = (self.keep(importance) * importance)[:, None] * (self.ring + (1 / _RING - 1) * self.ring.sum(1).diag())
        covered = claims.sum(dim=0)
        prior = self.blur(importance, _RING) * (covered > 0) * self.usable
        return claims / covered.clamp_min(1e-30), prior / prior.sum()


class Priors(NamedTuple):
    """The prior variance of a coefficient is ``entry`` [D] times its token's share, or ``covariate`` [G]."""

    entry: Tensor
    covariate: Tensor
    importance: Tensor
    """[N] how strongly the data point to each place; 0 on the wall."""


class Solution(NamedTuple):
    """``tokens · filters [N, D, K] + covariates · slopes [G, K] + offsets [K]`` predicts the targets."""

    filters: Tensor
    slopes: Tensor
    offsets: Tensor

    def predict(self, sample: Sample) -> Tensor:
        return sample.tokens.flatten(1) @ self.filters.flatten(0, 1) + sample.covariates @ self.slopes + self.offsets


def learn_priors(sample: Sample, places: Places) -> Priors:
    """Weigh the groups of a token's entries and the covariates by MacKay's updates, and then the places."""
    (tokens, covariates, targets), groups = centred(sample)[0], places.groups
    sizes = torch.bincount(groups)
    kernels = torch.stack(
        [gram(places.entries(tokens, group)) for group in range(len(sizes))]
        + [gram(column) for column in covariates.T[..., None]]
    )
    shares, variances = weigh_kernels(kernels, len(sizes), _COVARIATE, targets, _ROUNDS)
    precision, dual, amplitude = _posterior(kernels, shares, targets)
    prior = (shares / variances).to(tokens)
    entry = prior[groups] * places.usable.sum()

    # The same ratio for each token: the square of its coefficients, over what chance would give.
    flat = tokens.flatten(1)
    found = (dual.to(flat).T @ flat).square().sum(dim=0).view(tokens.shape[1:]) @ entry
    expected = product(precision.to(flat), flat).mul_(flat).sum(dim=0).view(tokens.shape[1:]) @ entry * amplitude
    excess = (places.blur(found, _BLUR) + 1e-12) / (places.blur(expected, _BLUR) + 1e-12)
    importance = excess.sqrt() * places.usable
    if places.levels:
        effects = torch.stack([_level_effect(places.entries(tokens, group), targets) for group in places.levels])
        weights = shares[list(places.levels)].to(effects)
        importance *= (0.5 + places.blur(weights @ effects / weights.sum(), _BLUR)) ** 1.5
    return Priors(entry, prior[len(sizes) :], importance)


def solve(sample: Sample, priors: Priors, token_prior: Tensor) -> Solution:
    """The posterior mean, where ``token_prior`` [N] sums to 1."""
    (tokens, covariates, targets), means = centred(sample)
    used, variance = token_prior > 0, token_prior[:, None] * priors.entry
    kernel = gram(tokens[:, used].mul_(variance[used].sqrt())) + gram(covariates * priors.covariate.sqrt())
    dual = torch.cholesky_solve(targets.double(), noisy_cholesky(kernel)).to(tokens)
    return from_dual(dual, tokens, covariates, means, variance, priors.covariate)


def weigh_kernels(
    kernels: Tensor, groups: int, covariate_share: float, targets: Tensor, rounds: int
) -> tuple[Tensor, Tensor]:
    """Each kernel's share of the prior variance after ``rounds`` of MacKay's updates, and its mean diagonal.

    ``kernels`` [groups + covariates, n, n] are divided by that mean in place. The groups' shares sum to 1, and each
    covariate's starts from ``covariate_share``.
    """
    variances = kernels.diagonal(dim1=1, dim2=2).mean(dim=1).clamp_min(1e-8)
    kernels /= variances[:, None, None]
    shares = torch.tensor([1 / groups] * groups + [covariate_share] * (len(kernels) - groups)).to(kernels)
    for _ in range(rounds):
        precision, dual, amplitude = _posterior(kernels, shares, targets)
        found, expected = ((kernels @ dual) * dual).sum(dim=(1, 2)), kernels.flatten(1) @ precision.flatten()
        shares = shares * (found.clamp_min(0) + 1e-12) / (amplitude * expected.clamp_min(0) + 1e-12)
        shares[:groups] /= shares[:groups].sum()
        shares.clamp_(max=10)
    return shares, variances


def from_dual(
    dual: Tensor, tokens: Tensor, covariates: Tensor, means: list[Tensor], variance: Tensor, covariate_variance: Tensor
) -> Solution:
    """The coefficients for the weights ``dual`` [n, K] of :func:`centred` scans, under these prior variances."""
    filters = variance[..., None] * (dual.T @ tokens.flatten(1)).T.unflatten(0, variance.shape)
    slopes = covariate_variance[:, None] * (covariates.T @ dual)
    return Solution(filters, slopes, means[2] - torch.tensordot(means[0], filters, 2) - means[1] @ slopes)


def _posterior(kernels: Tensor, shares: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The inverse of the targets' covariance, the scans' weights, and the likeliest factor on that covariance."""
    precision = torch.cholesky_inverse(noisy_cholesky(torch.tensordot(shares, kernels, 1)))
    dual = precision @ targets.double()
    return precision, dual, (dual * targets).sum() / len(targets)


def _level_effect(cells: Tensor, targets: Tensor) -> Tensor:
    """[N] the squared z-score of the association of each patch's mean with the targets, given the whole surface's.

    Coefficients are largest at the border of a changed region; this says on which side of the border the change lies.
    """

    def z_scores(values: Tensor) -> Tensor:
        return targets.T @ values / (targets.square().sum() * values.square().mean(dim=0)).clamp_min(1e-12).sqrt()

    level = cells.mean(dim=2)
    whole = level.mean(dim=1, keepdim=True)
    z = z_scores(level - whole @ (whole.T @ level) / whole.square().sum().clamp_min(1e-12))
    # Beside widespread thinning, spared cortex looks thickened. So an effect counts half if it runs against the main
    # direction, which shows in the whole surface's mean and in the longer tail of the patches' effects.
    skew = z.pow(3).mean(dim=1, keepdim=True) / z.square().mean(dim=1, keepdim=True).clamp_min(1e-12) ** 1.5
    return torch.where(z * (z_scores(whole) + 2 * skew) > 0, z, z / 2).square().sum(dim=0)


def centred(sample: Sample) -> tuple[list[Tensor], list[Tensor]]:
    """The weighted problem as an unweighted one without an intercept; and the means that were taken out."""
    weight = sample.weight / sample.weight.mean()
    means = [torch.tensordot(weight, field, 1) / len(weight) for field in sample[:3]]
    roots = [weight.sqrt().view(-1, *[1] * mean.ndim) for mean in means]
    return [(field - mean).mul_(root) for field, mean, root in zip(sample, means, roots, strict=False)], means


def gram(values: Tensor) -> Tensor:
    flat = values.flatten(1)
    return product(flat, flat.T).double()


def noisy_cholesky(kernel: Tensor, noise: float = _NOISE) -> Tensor:
    return torch.linalg.cholesky(kernel + noise * torch.eye(len(kernel)).to(kernel))
