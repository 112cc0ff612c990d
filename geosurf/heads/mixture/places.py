"""Where on the surface a subtype differs from the controls, and which patch a token's evidence counts for."""

import torch
from torch import Tensor

from geosurf.heads.ridge import Places, Sample, centred

# An effect of this z-score is as likely to be real as not. One that runs against the main direction counts less.
_CUT, _AGAINST = 2.0, 0.3
# Sampling noise that the whole surface shares is taken to be at most this z-score.
_SHARED_NOISE = 2.0
# Stronger effects are scaled down to this z-score, or in a large study every place would be equally certain.
_STRONGEST = 6.0
_BLUR, _ROUNDS = 0.4, 5
_FLOOR = 0.02


def effects(sample: Sample, places: Places) -> Tensor:
    """[N] how strongly each patch's level is associated with the sample's one target, as a z-score from 0 to 6."""
    if places.levels:
        levels = torch.stack([places.entries(sample.tokens, group).mean(dim=2) for group in places.levels], 2)
    else:
        levels = sample.tokens
    levels, _, target = centred(sample._replace(tokens=levels[:, places.usable]))[0]
    target = target[:, 0] / target.norm().clamp_min(1e-12)
    spread = levels.square().mean(dim=0).sqrt().clamp_min(1e-12)
    found = levels.new_zeros(len(places.usable), levels.shape[2])
    if places.levels:
        found[places.usable] = torch.stack([_one_sided(each, target) for each in (levels / spread).unbind(dim=2)], 1)
    else:
        found[places.usable] = torch.tensordot(target, levels, 1) / spread
    weights = found.pow(4).sum(dim=0) + 1e-12
    sizes = places.blur((found.square() @ weights / weights.sum()).sqrt(), _BLUR) * places.usable
    return sizes / (sizes.max() / _STRONGEST).clamp_min(1)


def certainty(effect: Tensor) -> Tensor:
    """[N] from 0 to 1, how sure it is that a place with this effect is affected."""
    return torch.sigmoid(2 * (effect - _CUT))


def claims(parts: Tensor, effect: Tensor, kept: Tensor, places: Places) -> Tensor:
    """[N] each patch's claim on the tokens that touch it, for a subtype whose members have the ``parts`` [n, N].

    A contrast is largest at the border of a changed region and beside it. So the part that a token adds to a score is
    shared among the ``kept`` patches that touch it, in proportion to their claims. Those are set, by iterative
    proportional fitting, so that the mean size of a patch's evidence follows the effect there as far as that allows.
    """
    wanted = (certainty(effect) + _FLOOR) * places.size * kept
    found = wanted.clone()
    for _ in range(_ROUNDS):
        sizes = (found * shared(parts, found, places)).abs().mean(dim=0)
        found *= (wanted / sizes.clamp_min(1e-20) * sizes.sum() / wanted.sum()).clamp(1 / 3, 3)
    return found


def shared(parts: Tensor, claim: Tensor, places: Places) -> Tensor:
    """[n, N] what each patch gets of the tokens' ``parts`` [n, N], for each unit of its ``claim`` [N]."""
    return (parts * per_claim(claim, places)) @ places.ring / places.ring.sum(dim=1).clamp_min(1)


def per_claim(claim: Tensor, places: Places) -> Tensor:
    """[N] 1 over the sum of the claims on each token, or 0 where there is none."""
    total = places.ring @ (claim / places.ring.sum(dim=1).clamp_min(1))
    return torch.where(total > 0, 1 / total, 0)


def _one_sided(levels: Tensor, target: Tensor) -> Tensor:
    """[N] the sizes of the z-scores of one channel's ``levels`` [n, N], without the noise that all places share.

    People differ most in their overall level, which shifts all z-scores together. That shift is estimated from the
    places that seem unaffected. Beside widespread thinning, spared cortex then looks thickened; so an effect counts
    less if it runs against the main direction, which shows in the overall level and in the longer tail of the effects.
    """
    plain, whole = target @ levels, levels.mean(dim=1)
    whole = whole / whole.norm().clamp_min(1e-12)
    local = plain - (target @ whole) * (whole @ levels)
    local = local - local.mean()
    skew = local.pow(3).mean() / local.square().mean().clamp_min(1e-12) ** 1.5
    sign = torch.where(target @ whole * len(target) ** 0.5 + 2 * skew > 0, 1, -1)
    spared = torch.sigmoid(2 * (1 - sign * local + (sign * local).quantile(0.4)))
    kernel = ((levels * spared) @ levels.T / spared.sum()).double()
    dual = torch.linalg.solve(kernel + len(kernel) / 36 * torch.eye(len(kernel)).to(kernel), target.double()).to(levels)
    adjusted = dual @ levels / (dual @ target).clamp_min(1e-12)
    z = sign * (plain + (adjusted - plain).clamp(-_SHARED_NOISE, _SHARED_NOISE))
    return torch.where(z > 0, z, -_AGAINST * z)
