"""Linear models that scikit-learn and lifelines solve: the baselines, and a probe of any backbone's tokens."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.heads.base import Evidence, Examples, Head, register_head
from geosurf.heads.several import SeveralTargets
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.tasks.base import Explained

# Up to this many training scans the fit is exact. Beyond, the weights lie in the span of so many of them.
MAX_BASIS = 3_000
_PENALTY_FOLDS = 5
_BLOCK_VALUES = 32_000_000

Reader = Callable[[NDArray[np.int64]], NDArray[np.float32]]
"""From some rows to their inputs [rows, F]."""


@register_head("ridge")
class RidgeHead(Head):
    """Logistic regression with balanced classes, or ridge regression, on the standardised entries of all tokens.

    ``C`` is scikit-learn's inverse penalty for classes. If it is None, and for a number, the penalty is chosen by
    cross-validation among the training people. The evidence is weight times standardised entry.
    """

    tasks = ("binary", "multiclass", "regression")

    mean: Tensor
    inverse_scale: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int, C: float | None = 0.01) -> None:
        super().__init__(layout, num_outputs)
        if C is not None and not C > 0:
            raise InputError(f"C is the inverse of the penalty, and must be above 0; got {C}.")
        self.C, width = C, layout.n_local * layout.width
        self.linear = nn.Linear(width, num_outputs)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("inverse_scale", torch.ones(width))

    def standardised(self, tokens: Tokens) -> Tensor:
        """[B, N·D]."""
        return (tokens.local.flatten(1) - self.mean) * self.inverse_scale

    def forward(self, tokens: Tokens) -> Tensor:
        return self.linear(self.standardised(tokens))

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        local = (self.standardised(tokens) * self.linear.weight[target]).view_as(tokens.local).sum(dim=2)
        return Evidence(local, self.linear.bias[target].expand(len(local)))

    def solve(self, training: Examples) -> None:
        from sklearn.preprocessing import StandardScaler

        count, width = len(training.people), len(self.mean)
        read, scaler = _reader(training, count * width <= _BLOCK_VALUES), StandardScaler()
        for rows in _blocks(count, 8 * width):
            scaler.partial_fit(read(rows))
        mean = scaler.mean_.astype(np.float32)
        inverse = np.where(scaler.var_ > 1e-10 * (1 + mean**2), 1 / scaler.scale_, 0).astype(np.float32)
        design, back = _reduced(lambda rows: (read(rows) - mean) * inverse, count, width)
        weights, intercept = self._fit(design, training)
        for own, found in zip(
            (self.mean, self.inverse_scale, self.linear.weight, self.linear.bias),
            (mean, inverse, back(weights), intercept),
            strict=True,
        ):
            own.copy_(torch.as_tensor(found))

    def _labels(self, training: Examples) -> NDArray[Any]:
        return training.labels.numpy()

    def _fit(self, design: NDArray[np.float64], training: Examples) -> tuple[NDArray[Any], NDArray[Any]]:
        """The weights [outputs, K] of ``design`` [scans, K], and the intercepts."""
        from sklearn.linear_model import LogisticRegression, RidgeCV

        from geosurf.data.splits import PersonSplit

        labels, weights, people = self._labels(training), training.weights.numpy(), training.people.numpy()
        if self.num_outputs == 1:
            alphas, count = 10 ** np.arange(1 if len(self.mean) > 1000 else -2, 6.5, 0.5), len(np.unique(people))
            # Leaving one scan out would leave that person's other scans in.
            folds = None if count == len(people) else list(PersonSplit(min(5, count)).split(people, groups=people))
            ridge = RidgeCV(alphas, cv=folds, scoring=folds and "neg_mean_squared_error").fit(design, labels, weights)
            return ridge.coef_[None], np.array([ridge.intercept_])
        C = _best_penalty(design, labels, weights, people) if self.C is None else self.C
        # C weighs the loss against the penalty. As a parameter it is deprecated from scikit-learn 1.10 on.
        logistic = LogisticRegression(class_weight="balanced", max_iter=2000).fit(
            design, labels, C * weights.astype(float)
        )
        halves = np.array([-0.5, 0.5]) if self.num_outputs == 2 else np.ones(self.num_outputs)
        return halves[:, None] * logistic.coef_, halves * logistic.intercept_


@register_head("cox", listed=False)
class CoxHead(RidgeHead):
    """A Cox model, with lifelines' ``penalizer``, on the first principal ``components`` of the standardised tokens."""

    def __init__(self, layout: TokenLayout, num_outputs: int, components: int = 40, penalizer: float = 0.1) -> None:
        super().__init__(layout, num_outputs)
        self.components, self.penalizer = components, penalizer

    def _fit(self, design: NDArray[np.float64], training: Examples) -> tuple[NDArray[Any], NDArray[Any]]:
        import pandas as pd
        from lifelines import CoxPHFitter

        if training.values.shape[1:] != (2,):
            raise InputError("A Cox model needs a time and an event: use SurfaceSurvival (--task survival).")
        _, sizes, axes = np.linalg.svd(design, full_matrices=False)
        axes = axes[sizes > 1e-6 * sizes[0]][: min(self.components, len(design) // 3)]
        time, event = training.values.T
        table = pd.DataFrame(design @ axes.T).assign(time=time, event=event)
        cox = CoxPHFitter(penalizer=self.penalizer).fit(table, "time", "event")
        return cox.params_.to_numpy()[None] @ axes, np.zeros(1)


@register_head("constant", listed=False)
class ConstantHead(Head):
    """Gives 0 whatever the maps are, which leaves a model of its covariates alone."""

    tasks = ("binary", "multiclass", "regression")

    def forward(self, tokens: Tokens) -> Tensor:
        return tokens.local.new_zeros(tokens.local.shape[0], self.num_outputs)

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        return Evidence(torch.zeros_like(tokens.local[..., 0]), self(tokens)[:, target])


def coefficient_map(head: Head, explained: Explained) -> NDArray[np.float64]:
    """[V] a ridge head's weights for one output, with each token's summed and spread over its vertices."""
    own, number = (head.parts[explained.number], 0) if isinstance(head, SeveralTargets) else (head, explained.number)
    if not isinstance(own, RidgeHead):
        raise InputError("This model has no weights on the surface. covariate_evidence gives what its covariates add.")
    weights = own.linear.weight[number].detach().cpu().view(own.layout.n_local, -1).sum(dim=1)
    return explained.scale * weights.numpy() @ own.layout.shares


def _best_penalty(design: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any], people: NDArray[Any]) -> float:
    """The C with the least balanced log loss on people who are left out. Too few for that get a strong penalty."""
    from sklearn.linear_model import LogisticRegression

    from geosurf.data.splits import PersonSplit

    grid, classes = 10 ** np.arange(-3, 1.1, 0.5), np.unique(labels)
    if min(len(np.unique(people[labels == each])) for each in classes) < _PENALTY_FOLDS:
        return 0.01
    balanced, losses = weights / np.bincount(labels, weights)[labels], np.zeros(len(grid))
    for train, test in PersonSplit(_PENALTY_FOLDS).split(people, labels, groups=people):
        model = LogisticRegression(class_weight="balanced", max_iter=2000, warm_start=True)
        for step, C in enumerate(grid):
            model.fit(design[train], labels[train], C * weights[train].astype(float))
            own = (model.predict_proba(design[test]) * (labels[test, None] == model.classes_)).sum(axis=1)
            losses[step] -= balanced[test] @ np.log(own.clip(min=1e-9))
    return float(grid[losses.argmin()])


def _reader(examples: Examples, keep: bool) -> Reader:
    def read(rows: NDArray[np.int64]) -> NDArray[np.float32]:
        parts = [tokens.local.flatten(1).cpu() for tokens, _, _ in examples.take(torch.from_numpy(rows))]
        return torch.cat(parts).numpy()

    return read(np.arange(len(examples.people))).__getitem__ if keep else read


def _blocks(count: int, width: int) -> Iterator[NDArray[np.int64]]:
    """The rows up to ``count`` in blocks that fit in memory, at ``width`` values a row."""
    size = max(1, _BLOCK_VALUES // width)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def _reduced(
    read: Reader, count: int, width: int
) -> tuple[NDArray[np.float64], Callable[[NDArray[np.float64]], NDArray[np.float64]]]:
    """The scans as [count, K] coordinates in their own span, and a function from weights on those to [.., F].

    A model with an L2 penalty has its weights in that span, so it is the same model. The maps pass through memory a
    block at a time, and the solver sees a small matrix.
    """
    if width <= min(count, MAX_BASIS):
        return read(np.arange(count)).astype(float), lambda weights: weights
    basis = np.linspace(0, count - 1, min(count, MAX_BASIS)).round().astype(int)
    products = np.empty((count, len(basis)))
    for columns in _blocks(len(basis), width):
        spanning = read(basis[columns])
        for rows in _blocks(count, width):
            same = np.array_equal(rows, basis[columns])
            products[np.ix_(rows, columns)] = (spanning if same else read(rows)) @ spanning.T
    power, directions = np.linalg.eigh(products[basis])
    kept = power >= max(1e-7 * power[-1], np.finfo(float).tiny)
    if not kept.any():
        raise InputError("All the training scans have the same maps, so there is nothing to learn from.")
    mixing = directions[:, kept] / np.sqrt(power[kept])

    def back(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        shares = (weights @ mixing.T).astype(np.float32)
        return np.sum([shares[:, part] @ read(basis[part]) for part in _blocks(len(basis), width)], axis=0, dtype=float)

    return products @ mixing, back
