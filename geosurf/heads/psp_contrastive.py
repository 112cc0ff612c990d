"""The PSP decoder with prototypes for every class."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.heads.base import Evidence, Examples, Head, Prototypes, register_head
from geosurf.heads.calibration import calibrating_factor
from geosurf.heads.projection import candidates, corresponding, nearest_patches
from geosurf.heads.psp import sparse_weights
from geosurf.nn.similarity import UnitLength
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.privacy import FEWEST_PEOPLE

# Differences between cosines are small, and AdamW moves a parameter by about one learning rate per step.
_INITIAL_SCALE, _PACE = 20.0, 10.0


@register_head("psp-contrastive")
class ContrastivePSPHead(Head):
    """logit_k = b_k + s · Σ_i w_ki · (cos(x_i, ξ_ki) − the mean of that over the classes), for any number of classes.

    Each class has a prototype ξ_ki at every place, which is the mean of the real training patches of five ``people``,
    and sparse weights w_k of its own. A patch is evidence for a class as far as it looks more like that class's
    prototype than like the others'. The scale s and the offsets b are learned, and calibrated on the validation scans.
    """

    on_surface: Tensor
    source_rows: Tensor
    calibration: Tensor

    def __init__(
        self, layout: TokenLayout, num_outputs: int, project_every: int = 5, people: int = FEWEST_PEOPLE
    ) -> None:
        super().__init__(layout, num_outputs)
        self.project_every, self.people = project_every, people
        self.prototype_vectors = nn.Parameter(torch.randn(num_outputs, layout.n_local, layout.width))
        self.weight_logits = nn.Parameter(torch.zeros(num_outputs, layout.n_local))
        self.log_scale, self.offsets = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(num_outputs))
        self.unit = UnitLength()
        self.register_buffer("on_surface", torch.tensor(layout.on_surface))
        self.register_buffer("source_rows", torch.full((num_outputs, layout.n_local), -1))
        self.register_buffer("calibration", torch.ones(()))

    def similarity(self, local: Tensor) -> Tensor:
        """cos(x_i, ξ_ki). [B, N, D] → [B, K, N]."""
        return torch.einsum("bnd,knd->bkn", self.unit(local), functional.normalize(self.prototype_vectors, dim=-1))

    def patch_weights(self) -> Tensor:
        """w [K, N]: each row sums to 1, and is zero where it would be below average."""
        return sparse_weights(self.weight_logits, self.on_surface, straight_through=self.training)

    def activation(self, tokens: Tokens) -> Tensor:
        """Each patch's share of each logit. [B, K, N]."""
        similarity = self.similarity(tokens.local)
        scale = self.calibration * _INITIAL_SCALE * (_PACE * self.log_scale).exp()
        return scale * self.patch_weights() * (similarity - similarity.mean(dim=1, keepdim=True))

    def forward(self, tokens: Tokens) -> Tensor:
        return self.activation(tokens).sum(dim=2) + self._offsets()

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        return Evidence(self.activation(tokens)[:, target], self._offsets()[target].expand(len(tokens.local)))

    def prototypes(self) -> Prototypes | None:
        return Prototypes.of_places(self.source_rows, torch.arange(self.num_outputs), self.patch_weights())

    def before_training(self, training: Examples) -> None:
        """Start from each class's mean direction."""
        self.prototype_vectors.zero_()
        for tokens, labels, _ in training:
            self.prototype_vectors.index_add_(0, labels, self.unit(tokens.local))
        self.prototype_vectors.copy_(self.unit(self.prototype_vectors))

    def after_epoch(self, training: Examples, epoch: int) -> bool:
        if due := self.project_every > 0 and epoch % self.project_every == 0:
            self.before_scoring(training)
        return due

    def before_scoring(self, training: Examples) -> None:
        """Replace each prototype by the mean of the most similar training patches of its class at its place."""
        for label in range(self.num_outputs):
            self._project(candidates(training, label, self.people), label)

    def _project(self, members: Examples, label: int) -> None:
        nearest = nearest_patches(
            members, lambda local: corresponding(self.similarity(local)[:, label]), self.people, members.people, label
        )
        self.prototype_vectors[label], self.source_rows[label] = nearest.encoding, nearest.row

    def calibrate(self, held_out: Examples) -> None:
        logits, labels = zip(*((self(tokens), labels) for tokens, labels, _ in held_out), strict=True)
        self.calibration *= calibrating_factor(torch.cat(logits), torch.cat(labels))

    def _offsets(self) -> Tensor:
        return self.calibration * _PACE * self.offsets
