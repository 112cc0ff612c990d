"""Two more simple rivals: ridge regression on a target's logarithm, and a thresholded t-map."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geosurf.heads.base import Evidence, Examples, register_head
from geosurf.heads.penalised import RidgeHead
from geosurf.heads.skew import InverseLog
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("ridge-log", listed=False)
class LogRidgeHead(RidgeHead):
    """Ridge regression on the logarithm of a target that is always positive, and on any other target as it is."""

    tasks = ("regression",)  # type: ignore[assignment]

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__(layout, num_outputs)
        self.stretch = InverseLog()

    def forward(self, tokens: Tokens) -> Tensor:
        logs = super().forward(tokens)
        return logs * self.stretch(logs)

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        (local, remainder), factor = super().evidence(tokens, target), self.stretch(super().forward(tokens))
        return Evidence(factor * local, factor[:, 0] * remainder)

    def _labels(self, training: Examples) -> NDArray[np.float32]:
        """With y = mean + SD · label, log(y / mean) is log(1 + c · label) for the curvature c = SD / mean."""
        values, labels = training.values, super()._labels(training)
        is_positive = values.ndim == 1 and values.min() > 0
        curvature = float(values.std() / values.mean() / labels.std()) if is_positive else 0
        self.stretch.set_curvature(curvature)
        return np.log1p((curvature * labels).clip(-0.999)) / curvature if curvature else labels


@register_head("t-map", listed=False)
class TMapHead(RidgeHead):
    """The strongest ``share`` of the t-map between two classes, as the weights of the standardised tokens."""

    tasks = ("binary",)  # type: ignore[assignment]

    def __init__(self, layout: TokenLayout, num_outputs: int, share: float = 0.2) -> None:
        super().__init__(layout, num_outputs)
        self.share = share

    def solve(self, training: Examples) -> None:
        from sklearn.linear_model import LogisticRegression

        counts = training.labels.bincount(minlength=2).to(self.mean).double()[:, None]
        sums, squares = torch.zeros(2, 2, len(self.mean)).to(counts)
        for tokens, labels, _ in training:
            sums.index_add_(0, labels, values := tokens.local.flatten(1).double())
            squares.index_add_(0, labels, values.square())
        spread = ((squares - sums**2 / counts).sum(dim=0) / (counts.sum() - 2)).clamp_min(0).sqrt()
        self.mean.copy_(sums.sum(dim=0) / counts.sum())
        self.inverse_scale.copy_(torch.where(spread > 1e-5, 1 / spread, 0))
        t = ((sums / counts).diff(dim=0)[0] * self.inverse_scale / (1 / counts).sum().sqrt()).to(self.mean)
        t *= t.abs() >= t[self.inverse_scale > 0].abs().quantile(1 - self.share)
        t /= t.abs().sum()
        scores = torch.cat([self.standardised(tokens) @ t for tokens, _, _ in training]).cpu()[:, None]
        fitted = LogisticRegression(class_weight="balanced").fit(scores, training.labels, training.weights)
        halves = t.new_tensor([-0.5, 0.5])
        self.linear.weight.copy_(halves[:, None] * fitted.coef_.item() * t)
        self.linear.bias.copy_(halves * fitted.intercept_.item())
