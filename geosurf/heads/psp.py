"""X-SiT's prototypical surface patch (PSP) decoder (Bongratz et al., X-SiT, section 2.2)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.heads.base import Evidence, Examples, Head, Prototypes, register_head
from geosurf.heads.projection import candidates, corresponding, nearest_patches
from geosurf.nn.similarity import UnitLength
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.privacy import FEWEST_PEOPLE

# AdamW moves a parameter by about one learning rate per step, which would leave a softmax nearly flat.
_WEIGHT_PACE = 10


def sparse_weights(logits: Tensor, on_surface: Tensor, *, straight_through: bool) -> Tensor:
    """Weights [..., N] that sum to 1, and are zero where they would be below 1/N. Wall patches are not among the N."""
    dense = (_WEIGHT_PACE * logits).masked_fill(~on_surface, -torch.inf).softmax(dim=-1)
    # Equal weights sit exactly on the cut, and rounding must not decide which of them stay.
    sparse = dense * (dense * on_surface.sum() > 1 - 1e-5)
    if straight_through:
        sparse = sparse.detach() + (dense - dense.detach())
    return sparse / sparse.sum(dim=-1, keepdim=True)


@register_head("psp")
class PSPHead(Head):
    """P(disease) = Σ_i w_i · cos(x_i, ξ_i): how much each patch looks like a patient's patch at the same place.

    Every ``project_every`` epochs, and before scoring, each prototype ξ_i becomes the mean of the most similar training
    patches of five ``people`` with the disease. The paper takes one, whose values can then be read from the model. It
    does not say how a cut weight is trained: with ``straight_through`` it still gets a gradient and can come back;
    without, the head collapses onto a few patches. The output is the same either way.
    """

    tasks = ("binary",)
    output = "probabilities"
    needs_control = True
    allows_dropout = True

    on_surface: Tensor
    source_rows: Tensor

    def __init__(
        self,
        layout: TokenLayout,
        num_outputs: int,
        project_every: int = 5,
        straight_through: bool = True,
        people: int = FEWEST_PEOPLE,
    ) -> None:
        super().__init__(layout, num_outputs)
        self.project_every, self.straight_through, self.people = project_every, straight_through, people
        self.prototype_vectors = nn.Parameter(torch.randn(layout.n_local, layout.width))
        self.weight_logits = nn.Parameter(torch.zeros(layout.n_local))
        self.rectify, self.unit = nn.ReLU(), UnitLength()
        self.register_buffer("on_surface", torch.tensor(layout.on_surface))
        self.register_buffer("source_rows", torch.full((layout.n_local,), -1))

    def similarity(self, local: Tensor) -> Tensor:
        """cos(x_i, ξ_i) of rectified vectors, eq. 1. [B, N, D] → [B, N], from 0 to 1."""
        prototypes = functional.normalize(self.prototype_vectors.relu(), dim=-1, eps=1e-8)
        return (self.unit(self.rectify(local)) * prototypes).sum(dim=-1)

    def patch_weights(self) -> Tensor:
        """w [N]."""
        return sparse_weights(
            self.weight_logits, self.on_surface, straight_through=self.straight_through and self.training
        )

    def activation(self, tokens: Tokens) -> Tensor:
        """Each patch's share of the disease's probability: w_i · cos(x_i, ξ_i). [B, N]."""
        return self.patch_weights() * self.similarity(tokens.local)

    def forward(self, tokens: Tokens) -> Tensor:
        """Eq. 2, as [B, 2] probabilities of control and disease."""
        disease = self.activation(tokens).sum(dim=1)
        if self.training and self.layout.dropout:
            # The patches that are left share all the weight. One more, of similarity ½, stands in if they have none.
            left, even = (self.patch_weights() * tokens.local.any(dim=2)).sum(dim=1), 1 / self.layout.n_local
            disease = (disease + even / 2) / (left + even)
        disease = disease.clamp(0, 1)
        return torch.stack([1 - disease, disease], dim=1)

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        """The activation; for the control class, 1 minus it, since the head only gathers evidence for the disease."""
        activation = self.activation(tokens)
        return Evidence(activation if target else -activation, activation.new_full([len(activation)], 1 - target))

    def prototypes(self) -> Prototypes | None:
        return Prototypes.of_places(self.source_rows[None], torch.tensor([1]), self.patch_weights()[None])

    def before_training(self, training: Examples) -> None:
        self.before_scoring(training)

    def after_epoch(self, training: Examples, epoch: int) -> bool:
        if due := self.project_every > 0 and epoch % self.project_every == 0:
            self.before_scoring(training)
        return due

    def before_scoring(self, training: Examples) -> None:
        """Projection, section 2.3."""
        scans = candidates(training, 1, self.people)
        nearest = nearest_patches(
            scans, lambda local: corresponding(self.similarity(local)), self.people, scans.people, 1
        )
        self.prototype_vectors.copy_(nearest.encoding)
        self.source_rows.copy_(nearest.row)
