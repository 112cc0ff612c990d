"""Covariates as inputs: a linear term that is added to a network's outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import require_column
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.covariates import Covariate, columns_for
from geosurf.tasks.base import Task, Values


class CovariateTerm(nn.Module):
    """``gain · outputs + terms · weight + bias``. An empty value or a rare level counts as the average."""

    centre: Tensor
    log_gain: Tensor

    def __init__(self, covariates: Sequence[Covariate], num_outputs: int) -> None:
        super().__init__()
        self.covariates, self.sizes = tuple(covariates), [len(each.terms) for each in covariates]
        self.weight = nn.Parameter(torch.zeros(sum(self.sizes), num_outputs))
        self.bias = nn.Parameter(torch.zeros(num_outputs))
        self.register_buffer("centre", torch.zeros(sum(self.sizes)))
        self.register_buffer("log_gain", torch.zeros(num_outputs))

    @classmethod
    def of(cls, training: Cohort, names: Sequence[str], task: Task, *, strict: bool = True) -> Self:
        """The term for the columns ``names``, not yet fitted. Unless ``strict``, useless ones are left out."""
        covariates = []
        for covariate in dict.fromkeys(Covariate.learn(training, name) for name in names):
            if own := set(task.columns) & set(columns_for(training, covariate.name)):
                raise InputError(f"{own.pop()} is the target, so it can't be a covariate too.")
            values = covariate.values(training)
            people = pd.Series(training.ids).groupby(values).nunique()
            # A level's name is stored with the model, so one that few people have could be an id.
            levels = tuple(level for level in covariate.levels if people[level] >= FEWEST_PEOPLE)
            if levels or (not covariate.levels and values.notna().sum() >= FEWEST_PEOPLE):
                covariates.append(replace(covariate, levels=levels, limits=()))
            elif strict:
                raise InputError(
                    f"The covariate {covariate.name} has no value, or no category, that {FEWEST_PEOPLE} of the "
                    "training people have. Leave it out."
                )
        term = cls(covariates, task.num_outputs)
        term.centre.copy_(term._matrix(training).nanmean(dim=0))
        return term

    def terms(self, cohort: Cohort) -> Tensor:
        """[scans, T] on the CPU."""
        return (self._matrix(cohort) - self.centre.cpu()).nan_to_num()

    def forward(self, outputs: Tensor, terms: Tensor) -> Tensor:
        added = terms @ self.weight + self.bias
        return self.log_gain.exp() * outputs + added.view(added.shape[0], *[1] * (outputs.ndim - 2), -1)

    def in_turn(self, outputs: Tensor, terms: Tensor) -> Tensor:
        """[B, 1 + covariates, K] the result without covariates, and then as each one is added."""
        ends, place = np.cumsum([0, *self.sizes]), torch.arange(terms.shape[1], device=terms.device)
        return torch.stack([self(outputs, terms * (place < end)) for end in ends], dim=1)

    @torch.enable_grad()
    def fit(self, task: Task, values: Values, terms: Tensor, weights: Tensor, outputs: Tensor | None = None) -> None:
        """Minimise the task's loss under a unit ridge penalty, on the CPU. The gain of ``outputs`` is fitted too."""
        from scipy.optimize import minimize

        self.cpu()
        targets, output_weights = task.encode(values), task.output_weights(values)
        outputs = torch.zeros(len(terms), len(self.bias)) if outputs is None else outputs
        # Logits have a meaning only against each other, so they share one gain.
        log_gain = torch.zeros(1 if task.head_task != "regression" else len(self.bias), requires_grad=True)
        parameters = [self.weight, self.bias, log_gain]

        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            vector_to_parameters(torch.tensor(flat, dtype=torch.float32), parameters)
            found = log_gain.exp() * outputs + terms @ self.weight + self.bias
            if bool((weights == 1).all()):
                loss = task.loss(found, targets, output_weights)
            else:
                each = torch.vmap(lambda one, wanted: task.loss(one[None], wanted[None], output_weights))
                loss = (weights * each(found, targets)).mean()
            loss = loss + (self.weight.square().sum() + log_gain.square().sum()) / (2 * len(terms))
            slopes = torch.cat([each.ravel() for each in torch.autograd.grad(loss, parameters)])
            return loss.item(), slopes.double().numpy()

        # torch's own optimisers import its compiler, which takes seconds.
        start = parameters_to_vector(parameters).detach().double().numpy()
        objective(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x)
        self.log_gain.copy_(log_gain.detach())

    def _matrix(self, cohort: Cohort) -> Tensor:
        for each in self.covariates:
            require_column(cohort.table, each.name, "The cohort")
        parts = [np.empty((len(cohort), 0)), *(each.matrix(cohort) for each in self.covariates)]
        return torch.tensor(np.hstack(parts), dtype=torch.float32)
