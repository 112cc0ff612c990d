"""The simple rivals of a segmenter: the same labels for everyone, and a map of z-scores."""

import numpy as np
import torch
from torch import Tensor

from geosurf.heads.base import Evidence, Examples, Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens

_VERTICES_PER_LABEL = 50_000


@register_head("template", listed=False)
class TemplateLabels(Head):
    """The labels that the training people have most often at each vertex, whatever the maps."""

    tasks = ("segmentation",)

    prior: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__(layout, num_outputs)
        self.register_buffer("prior", torch.zeros(layout.surface.n_vertices, num_outputs))

    def forward(self, tokens: Tokens) -> Tensor:
        return self.prior.expand(tokens.local.shape[0], -1, -1)

    def solve(self, training: Examples) -> None:
        self.prior.copy_(self.task.prior(training.values, by_place=True))


@register_head("z-map", listed=False)
class ZMap(Head):
    """Logistic regression on each vertex's z-scores, after the scan's mean z is taken off. Tokens are vertices.

    With one feature it ranks the vertices as that map does, and learns only its sign and where to cut it.
    For two classes of whole scans, it is logistic regression on the mean z, whose evidence is the z-map itself.
    """

    tasks = ("segmentation", "binary")

    weight: Tensor
    bias: Tensor
    shares: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__(layout, num_outputs)
        mask = layout.surface.mask
        self.register_buffer("weight", torch.zeros(layout.width, num_outputs))
        self.register_buffer("bias", torch.zeros(num_outputs))
        self.register_buffer("shares", torch.tensor(mask / mask.sum()).float(), persistent=False)

    def centred(self, tokens: Tokens) -> Tensor:
        return tokens.local - (self.shares @ tokens.local)[:, None]

    def forward(self, tokens: Tokens) -> Tensor:
        return (self.centred(tokens) if self.task.per_vertex else self.shares @ tokens.local) @ self.weight + self.bias

    def evidence(self, tokens: Tokens, target: int) -> Evidence | None:
        local = self.shares * (tokens.local @ self.weight[:, target])
        return None if self.task.per_vertex else Evidence(local, self.bias[target].expand(len(local)))

    def solve(self, training: Examples) -> None:
        """Fit on a sample of each label's vertices, weighted as the task's loss weighs them."""
        from sklearn.linear_model import LogisticRegression

        if not self.task.per_vertex:
            means = torch.cat([self.shares @ tokens.local for tokens, _, _ in training]).cpu()
            fitted = LogisticRegression(class_weight="balanced").fit(means, training.labels, training.weights)
            self.weight[:, 1], self.bias[1] = torch.tensor(fitted.coef_[0]), fitted.intercept_.item()
            return
        values, random = training.values, np.random.default_rng(0)
        sizes = sum(np.bincount(row[row >= 0], minlength=self.num_outputs) for row in values)
        chance = np.r_[(_VERTICES_PER_LABEL / np.maximum(sizes, 1)).clip(max=1), 0]
        scans = (scan.cpu().numpy() for tokens, _, _ in training for scan in self.centred(tokens))
        drawn = []
        for scan, row in zip(scans, values, strict=True):
            kept = random.random(len(row)) < chance[row]
            drawn.append((scan[kept], row[kept]))
        z, labels = map(np.concatenate, zip(*drawn, strict=True))
        fitted = LogisticRegression().fit(z, labels, self.task.output_weights(values).numpy()[labels] / chance[labels])
        # With two labels, scikit-learn gives the second's weights alone.
        fitted_labels = fitted.classes_[-len(fitted.coef_) :]
        self.bias.fill_(-30)[fitted.classes_] = 0
        self.weight[:, fitted_labels] = torch.tensor(fitted.coef_.T).to(self.weight)
        self.bias[fitted_labels] = torch.tensor(fitted.intercept_).to(self.bias)
