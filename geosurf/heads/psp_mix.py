"""The decoder of xsit-mix: nearest real prototypes, with a set of them for each kind of patient."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.heads.additive import AdditiveHead, above_median, folds
from geosurf.heads.base import Examples, Prototypes, Subtypes, register_head
from geosurf.heads.mixture.places import claims, per_claim, shared
from geosurf.heads.mixture.prototypes import choose_pair
from geosurf.heads.mixture.scores import Groups, all_effects, find_groups, solve_scores
from geosurf.heads.mixture.tuning import kept, read, tune
from geosurf.heads.ridge import Places, Sample, Solution
from geosurf.heads.skew import on_log_scale
from geosurf.mesh.vertex_sets import averaging
from geosurf.nn.neighbourhoods import touching
from geosurf.nn.pooling import MeshAverage
from geosurf.nn.tokens import TokenLayout, Tokens

# The offset of a slot that holds no subtype, whose share is then exactly 0.
_EMPTY = -1e4


@register_head("psp-mix")
class MixturePSPHead(AdditiveHead):
    """A scan is a patient's as far as its patches lie nearer to those of some kind of patient than to the controls'.

    For each subtype k, a patch i is projected onto one coordinate u_ki, which is linear in its own token and in those
    that touch it. With ξ the coordinate of a real patch of that subtype, and ρ that of a real control's,

        score_k = b_k + the covariates' term + Σ_i ((u_ki − ρ_ki)² − (u_ki − ξ_ki)²) / 2,
        logit of a class against the controls = shift + gain · log Σ_k exp(score_k), over its subtypes.

    A patch has no weight but the distance between its two prototypes. Its evidence is how much more it adds than the
    control's prototype would, averaged over the subtypes by their shares, softmax(score). A class has as many subtypes
    as stand out from chance, up to ``subtypes``; without a control class each has one. For a number, ξ and ρ are of
    people with a high and a low value, and evidence counts from halfway. At most ``keep`` of the patches are used.
    """

    filters: Tensor
    scales: Tensor
    prototype_coordinates: Tensor
    source_rows: Tensor
    slopes: Tensor
    offsets: Tensor
    gains: Tensor
    shifts: Tensor
    stability: Tensor
    readout: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, keep: float = 1.0, subtypes: int = 5) -> None:
        super().__init__(layout, num_outputs, keep)
        if not 1 <= subtypes <= 20:
            raise InputError(f"subtypes is the most that a class may have, from 1 to 20; got {subtypes}.")
        # Each class but the controls has this many slots, so that the weights' shapes don't depend on the data.
        self.slots, classes = 1 if num_outputs == 1 else subtypes, max(num_outputs - 1, 1)
        count, width, total = layout.n_local, layout.width, classes * self.slots
        self.around = MeshAverage(averaging(touching(layout.shares, layout.surface)))
        self.shares = Shares(self.slots)
        self.register_buffer("filters", torch.randn(count, width, total) / (count * width) ** 0.5)
        self.register_buffer("scales", torch.tensor(layout.on_surface).float()[:, None].repeat(1, total))
        self.register_buffer("prototype_coordinates", torch.arange(2.0)[:, None, None].repeat(1, count, total))
        self.register_buffer("source_rows", torch.full((2, count, total), -1))
        self.register_buffer("slopes", torch.zeros(len(layout.covariates), total))
        self.register_buffer("offsets", torch.where(torch.arange(total) % self.slots > 0, _EMPTY, count / 2))
        self.register_buffer("gains", torch.ones(classes))
        self.register_buffer("shifts", torch.zeros(classes))
        self.register_buffer("stability", torch.ones(total))
        # Logits are centred, so that the control class has evidence too.
        readout = torch.eye(num_outputs)[1:] - 1 / num_outputs if num_outputs > 1 else torch.ones(1, 1)
        self.register_buffer("readout", readout, persistent=False)

    def coordinates(self, local: Tensor) -> Tensor:
        """u: [B, N, D] → [B, N, slots], zero at patches that are not used."""
        return self.scales * self.around(torch.einsum("bnd,ndk->bnk", local, self.filters))

    def score_terms(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        """What the scores are the sum of: the patches' evidence [B, N, slots], the covariates' terms, and the rest."""
        control, own = self.prototype_coordinates
        halfway = (own + control) / 2
        zero = control if self.num_outputs > 1 else halfway
        # The difference of the two squared distances, multiplied out, is (ξ − ρ) · (u − halfway).
        rest = self.offsets + ((own - control) * (zero - halfway)).sum(dim=0)
        patches = (own - control) * (self.coordinates(tokens.local) - zero)
        return patches, self.covariates(tokens)[..., None] * self.slopes, rest.expand(patches.shape[0], 1, -1)

    def linear_terms(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        patches, covariates, rest = self.score_terms(tokens)
        logs = self.shares(torch.cat([patches, covariates, rest], dim=1).sum(dim=1, keepdim=True))
        shares, readout = logs.exp(), (self.gains[:, None] * self.readout).repeat_interleave(self.slots, dim=0)
        # log Σ exp(score) = Σ share · (score − log share).
        offsets = (shares * (rest - logs)) @ readout + self.shifts @ self.readout
        return (shares * patches) @ readout, (shares * covariates) @ readout, offsets

    def subtypes(self) -> Subtypes | None:
        if self.task.control is None or self.source_rows.max() < 0:
            return None
        used = self._used
        numbers = torch.arange(len(used)).to(used).repeat_interleave(2 * self.layout.n_local)
        return Subtypes(used // self.slots + 1, self.stability[used], numbers)

    def subtype_scores(self, tokens: Tokens) -> Tensor:
        logits, logs = self(tokens), self.shares(torch.cat(self.score_terms(tokens), dim=1).sum(dim=1))
        return ((logits[:, 1:] - logits[:, :1]).repeat_interleave(self.slots, dim=1) + logs)[:, self._used]

    def prototypes(self) -> Prototypes | None:
        """For each subtype, the controls' prototypes and then its own. A weight is a share of the squared distance."""
        used = self._used
        rows = self.source_rows[..., used].permute(2, 0, 1).flatten(0, 1)
        gaps = self.prototype_coordinates[..., used].diff(dim=0)[0].T.square()
        labels = torch.stack([0 * used, used // self.slots + 1], dim=1).flatten()
        weights = functional.normalize(gaps, p=1, dim=1).repeat_interleave(2, dim=0)
        return Prototypes.of_places(rows, labels if self.num_outputs > 1 else torch.tensor([-1, -1]), weights)

    @property
    def _used(self) -> Tensor:
        """The slots that hold a subtype."""
        return (self.offsets > _EMPTY).nonzero()[:, 0]

    def solve(self, training: Examples) -> None:
        """Find the subtypes, solve their projections for the tokens as they now are, and choose their prototypes."""
        first, *others = self.parts(training)
        (sample, rows), places = self.sample(first, sets_norms=True), Places.of(self.layout, self.keep, self.filters)
        most = [1 if self.task.control is None else self.slots] * (self.num_outputs - 1)
        groups = find_groups(sample, first.people, places, most, tests=True)
        tuning = tune(sample, first.people, folds(first), groups, places)
        effect = all_effects(on_log_scale(sample, tuning.log_curvature), groups, places)

        def solved(part: Sample, own: Groups) -> Solution:
            logs = on_log_scale(part, tuning.log_curvature)
            return solve_scores(logs, own, effect, tuning.focus, read(effect, places), places)

        solutions = [solved(sample, groups)]
        for part in (self.sample(each)[0] for each in others):
            solutions.append(solved(part, groups.assigned(part, solutions[0].predict(part))))
        solution = Solution(*(torch.stack(each).mean(dim=0) for each in zip(*solutions, strict=True)))
        self._set(solution, sample, rows, groups, effect, places)
        self.gains.copy_(tuning.gains)
        self.shifts.copy_(tuning.shifts)
        self.stretch.set_curvature(tuning.log_curvature)

    def _set(
        self, solution: Solution, sample: Sample, rows: Tensor, groups: Groups, effect: Tensor, places: Places
    ) -> None:
        """Turn each linear score into a projection and prototypes. After those only its offset is fitted."""
        for buffer in (self.filters, self.scales, self.prototype_coordinates, self.slopes):
            buffer.zero_()
        self.offsets.fill_(_EMPTY)
        self.source_rows.fill_(-1)
        tokens, used = sample.tokens, kept(effect, places)
        looks = tokens[:, :, torch.isin(places.groups, places.groups.new_tensor(places.levels or (0,)))]
        for number, label in enumerate(groups.labels):
            slot = max(label - 1, 0) * self.slots + number - groups.labels.index(label)
            sides = self._sides(sample, groups, number)
            parts = torch.einsum("bnd,nd->bn", tokens, solution.filters[..., number])
            departures = parts - (parts[sides[0] > 0] if self.num_outputs > 1 else parts).mean(dim=0)
            claim = claims(departures[sides[1] > 0], effect[number], used, places)
            linear = claim * shared(parts, claim, places)
            scale, scans = choose_pair(linear, looks, sides)
            control, own = self.prototype_coordinates[..., slot] = scale * linear.gather(0, scans)
            self.filters[..., slot] = solution.filters[..., number] * per_claim(claim, places)[:, None]
            self.scales[:, slot], self.source_rows[..., slot] = scale * claim, rows[scans]
            self.slopes[:, slot], self.stability[slot] = solution.slopes[:, number], groups.stability[number]
            mean = linear.mean(dim=0)
            nearer = (own - control) @ (scale * mean - (own + control) / 2)
            self.offsets[slot] = solution.offsets[number] + mean.sum() - nearer

    def _sides(self, sample: Sample, groups: Groups, number: int) -> Tensor:
        """[2, n] the weights of the controls and of a subtype's members; for a number, of its lower and upper half."""
        if self.num_outputs == 1:
            high = above_median(sample.targets[:, 0], sample.targets[:, 0])
            sides = torch.stack([1 - high, high]) * sample.weight
        else:
            is_member = (groups.members.argmax(dim=1) == number) & (groups.members[:, number] > 0)
            sides = torch.stack([sample.targets[:, 0], is_member]) * sample.weight
        return torch.where(sides.any(dim=1, keepdim=True), sides, sample.weight)


class Shares(nn.Module):
    """The logarithm of the softmax over each class's ``slots``. [..., classes · slots]."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.slots = slots

    def forward(self, scores: Tensor) -> Tensor:
        return scores.unflatten(-1, (-1, self.slots)).log_softmax(dim=-1).flatten(-2)
