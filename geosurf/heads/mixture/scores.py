"""A linear score for each subtype, by ridge regression that finds out which scales and places matter."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geosurf.heads.mixture import subtypes
from geosurf.heads.mixture.places import certainty, effects
from geosurf.heads.ridge import Places, Sample, Solution, centred, from_dual, gram, noisy_cholesky, weigh_kernels

# Variances, where the tokens' kernel has a mean diagonal of 1: of the noise, and at first of a covariate's term.
_NOISE, _COVARIATE = 0.7, 0.005
# MacKay's updates stop early, since a study is too small to bear the weights at which they would end.
# They move slowly where the signal is weak, as it is in a number that needs the focus, such as a risk.
_ROUNDS, _ROUNDS_OF_FOCUSED_NUMBER = 3, 8
# The share of the patches' levels in the kernel in which subtypes are sought. The rest is the contrasts'.
_LEVELS = 0.8
# The prior variance at a place without an effect, beside 1 more where there certainly is one.
_FLOOR = 0.1


class Groups(NamedTuple):
    """Who belongs to which of the K subtypes. A number is one subtype, whose ``members`` are its values."""

    members: Tensor
    """[n, K] a patient's row sums to 1, and a control's is 0."""
    labels: tuple[int, ...]
    """[K] each one's class, or 0 for a number."""
    stability: tuple[float, ...] = ()

    @property
    def counts(self) -> list[int]:
        """For each class but the controls, its subtypes."""
        return np.bincount(self.labels)[1:].tolist()

    def assigned(self, sample: Sample, scores: Tensor) -> "Groups":
        """These subtypes for the scans of another sample, by their ``scores`` [n, K]."""
        if sample.targets.shape[1] == 1:
            return self._replace(members=sample.targets)
        own = sample.targets[:, list(self.labels)]
        return self._replace(members=own * torch.where(own > 0, scores, -1e9).softmax(dim=1))


def find_groups(sample: Sample, people: Tensor, places: Places, counts: list[int], *, tests: bool) -> Groups:
    """Split each class but the first into its ``counts`` of subtypes or, if it ``tests``, into as many as stand out."""
    if sample.targets.shape[1] == 1:
        return Groups(sample.targets, (0,), (1.0,))
    columns, labels, stability = [], [], []
    for label, count in enumerate(counts, start=1):
        own, shares, steady = sample.targets[:, label], np.ones((1, 1)), np.ones(1)
        both = own + sample.targets[:, 0] > 0
        if count > 1 and own.any():
            pair = sample._replace(targets=own[:, None], weight=torch.ones_like(own)).take(both)
            kernel = _likeness(pair, places)
            is_patient = own[both].cpu().numpy() > 0
            # A person's scans would make a subtype of their own, so one stands for them: as a patient, if they are.
            order = np.argsort(~is_patient, kind="stable")
            rows = np.sort(order[np.unique(people.numpy()[both.cpu().numpy()][order], return_index=True)[1]])
            if tests:
                count = subtypes.count_subtypes(kernel[np.ix_(rows, rows)], is_patient[rows], count)
            shares = subtypes.memberships(kernel, is_patient, rows, count)
            steady = subtypes.stability(kernel, is_patient, rows, shares) if tests else steady
        columns.append(own.new_zeros(len(own), shares.shape[1]))
        columns[-1][both] = own[both, None] * torch.from_numpy(shares).to(own)
        labels += [label] * shares.shape[1]
        stability += steady.tolist()
    return Groups(torch.cat(columns, dim=1), tuple(labels), tuple(stability))


def contrasts(sample: Sample, groups: Groups) -> list[Sample]:
    """For each subtype, the sample with one target: its members against the controls."""
    if sample.targets.shape[1] == 1:
        return [sample]
    sizes = sample.weight @ groups.members / (sample.weight @ sample.targets)[list(groups.labels)].clamp_min(1e-12)
    targets = groups.members - sizes * sample.targets[:, :1]
    return [sample._replace(targets=column[:, None]) for column in targets.T]


def _likeness(pair: Sample, places: Places) -> np.ndarray:
    """[n, n] a kernel with a mean diagonal of 1, which counts the patches' levels and the affected places most."""
    tokens, count = pair.tokens - pair.tokens.mean(dim=0), int(places.groups.max()) + 1
    kernels = _group_kernels(tokens, (effects(pair, places).square() + 1) * places.size, places)
    weights = kernels.new_full([count], (1 - _LEVELS) / max(count - len(places.levels), 1))
    weights[list(places.levels)] = _LEVELS / max(len(places.levels), 1)
    weights /= kernels.diagonal(dim1=1, dim2=2).mean(dim=1).clamp_min(1e-8) * weights.sum()
    return torch.tensordot(weights, kernels, 1).cpu().numpy()


def _group_kernels(tokens: Tensor, prior: Tensor, places: Places) -> Tensor:
    """[groups, n, n] the Gram matrix of each group of a token's entries, with the places weighed by ``prior`` [N]."""
    groups = range(int(places.groups.max()) + 1)
    return torch.stack([gram(places.entries(tokens, group).mul_(prior.sqrt()[:, None])) for group in groups])


def solve_scores(
    sample: Sample, groups: Groups, effect: Tensor, focus: float, read: Tensor, places: Places
) -> Solution:
    """The K scores, from the tokens that are ``read`` [N]. ``focus`` is the exponent on the ``effect`` [K, N]."""
    solutions, rounds = [], _ROUNDS_OF_FOCUSED_NUMBER if focus and sample.targets.shape[1] == 1 else _ROUNDS
    for contrast, label, own in zip(contrasts(sample, groups), groups.labels, effect, strict=True):
        prior = (certainty(own) + _FLOOR) ** focus * places.size * read
        (filters, slopes, offsets), held_out = _Problem.of(contrast, prior, places, rounds).solve()
        if groups.labels.count(label) > 1:
            controls = held_out[sample.targets[:, 0] > 0]
            factor = subtypes.SHARPNESS / controls.std(correction=0).clamp_min(1e-3)
            filters, slopes, offsets = factor * filters, factor * slopes, factor * (offsets - controls.mean())
        solutions.append((filters, slopes, offsets))
    return Solution(*(torch.cat(each, dim=-1) for each in zip(*solutions, strict=True)))


def all_effects(sample: Sample, groups: Groups, places: Places) -> Tensor:
    """[K, N] where each subtype differs from the controls."""
    if sample.targets.shape[1] == 1:
        return effects(sample, places)[None]
    is_control = sample.targets[:, 0]
    pairs = (
        sample._replace(targets=own[:, None], weight=sample.weight * (own + is_control)) for own in groups.members.T
    )
    return torch.stack([effects(pair, places) for pair in pairs])


class _Problem(NamedTuple):
    """Ridge regression on one target, as a Gaussian process."""

    sample: Sample
    """Centred, and scaled by the roots of its weights."""
    means: list[Tensor]
    variance: Tensor
    """[N, D] the prior variance of the tokens' coefficients."""
    covariate_variance: Tensor
    tokens_kernel: Tensor

    @classmethod
    def of(cls, sample: Sample, prior: Tensor, places: Places, rounds: int = _ROUNDS) -> "_Problem":
        """``prior`` [N] weighs the places. MacKay's updates weigh the groups of entries, and the covariates."""
        (tokens, covariates, targets), means = centred(sample)
        kernels = _group_kernels(tokens, prior, places)
        count, kernels = len(kernels), torch.cat([kernels, *(gram(column)[None] for column in covariates.T[..., None])])
        shares, variances = weigh_kernels(kernels, count, _COVARIATE, targets, rounds)
        entry = (shares / variances).to(tokens)
        scaled = Sample(tokens, covariates, targets, sample.weight / sample.weight.mean())
        kernel = torch.tensordot(shares[:count], kernels[:count], 1)
        return cls(scaled, means, prior[:, None] * entry[places.groups], entry[count:], kernel)

    def solve(self) -> tuple[Solution, Tensor]:
        """The posterior mean, and [n] each scan's prediction from the others."""
        (tokens, covariates, targets, weight), means = self.sample, self.means
        roots = weight.sqrt()[:, None]
        # The centred scans sum to zero, so without an intercept each could be read off the others.
        kernel = self.tokens_kernel + gram(covariates * self.covariate_variance.sqrt()) + 10 * gram(roots)
        precision = torch.cholesky_inverse(noisy_cholesky(kernel, _NOISE))
        dual = (precision @ targets.double()).to(tokens)
        held_out = (targets - dual / precision.diagonal()[:, None].to(dual)) / roots + means[2]
        return from_dual(dual, tokens, covariates, means, self.variance, self.covariate_variance), held_out[:, 0]
