"""Making probabilities as confident as held-out people bear out."""

import torch
from torch import Tensor
from torch.nn import functional


def calibrating_factor(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor on held-out ``logits`` [n, K] with the least cross-entropy, each class counting equally.

    Targets are softened as if each class had one more person, who is misclassified (after Platt 1999), since a few
    people who all happen to be classified rightly would otherwise ask for an infinite factor.
    """
    classes = logits.shape[1]
    members = functional.one_hot(labels, classes).to(logits)
    counts = members.sum(dim=0)[labels, None]
    targets = (counts * members + 2 / classes) / (counts + 2) / counts
    spread = (logits - logits.mean(dim=1, keepdim=True)).square().mean().sqrt().clamp_min(1e-12)
    factors = torch.logspace(-1.5, 1.5, 301).to(logits) / spread
    return factors[torch.einsum("fnk,nk->f", (factors[:, None, None] * logits).log_softmax(dim=2), targets).argmax()]
