"""The whole way from a scan to its prediction, as one module."""

import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.models.covariates import CovariateTerm
from geosurf.models.network import SurfaceModel
from geosurf.nn.precision import without_autocast
from geosurf.stats.adjustment import Adjustment
from geosurf.tasks.base import Task


class AdjustmentLayer(nn.Module):
    """:meth:`Adjustment.apply` in torch. Maps [B, V, C] and terms [B, T] to maps."""

    effects: Tensor
    mean: Tensor | None
    log_spreads: Tensor | None
    bounds: Tensor | None
    log_gains: Tensor | None

    def __init__(self, adjustment: Adjustment) -> None:
        super().__init__()
        self.n_terms = len(adjustment.effects)
        for name in ("effects", "mean", "log_spreads", "bounds", "log_gains"):
            values = getattr(adjustment, name)
            buffer = None if values is None else torch.tensor(values, dtype=torch.float32)
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, maps: Tensor, terms: Tensor) -> Tensor:
        with without_autocast(maps):
            if self.log_gains is not None:
                maps = maps * (terms @ self.log_gains).exp()[:, None]
            maps = maps - torch.einsum("bt,tvc->bvc", terms, self.effects)
            if self.mean is None or self.log_spreads is None or self.bounds is None:
                return maps
            held = terms.clamp(self.bounds[0], self.bounds[1])
            return self.mean + (maps - self.mean) * torch.einsum("bt,tvc->bvc", -held, self.log_spreads).exp()


class Predictor(nn.Module):
    """Maps [B, V, C] in their own units, and covariates [B, T], to predictions as the estimator gives them.

    It adjusts the maps, runs the network, adds the covariates' term, and decodes the outputs: to probabilities with the
    control class first, or to values in the target's units. ``trained_.covariate_terms(cohort)`` gives the covariates,
    which a model without ``adjust`` and ``covariates`` does not need.
    """

    def __init__(
        self, net: SurfaceModel, task: Task, adjustment: Adjustment | None, covariates: CovariateTerm | None
    ) -> None:
        super().__init__()
        self.net, self.task, self.covariates = net, task, covariates
        self.adjustment = AdjustmentLayer(adjustment) if adjustment else None
        self.sizes = [
            0 if self.adjustment is None else self.adjustment.n_terms,
            0 if covariates is None else sum(covariates.sizes),
        ]

    def forward(self, maps: Tensor, covariates: Tensor | None = None) -> Tensor:
        return self.task.decode(self.logits(maps, covariates))

    def logits(self, maps: Tensor, covariates: Tensor | None = None) -> Tensor:
        """The outputs before the task decodes them."""
        given = maps.new_zeros(maps.shape[0], 0) if covariates is None else covariates.to(maps)
        if given.shape[1] != sum(self.sizes):
            raise InputError(
                f"This model takes {sum(self.sizes)} terms of covariates; got {given.shape[1]}. "
                "Pass trained_.covariate_terms(cohort)."
            )
        adjusting, inputs = given.split(self.sizes, dim=1)
        outputs = self.task.forward(self.net, maps if self.adjustment is None else self.adjustment(maps, adjusting))
        return self.net.head.logits(self.with_covariates(outputs, inputs))

    def with_covariates(self, outputs: Tensor, terms: Tensor) -> Tensor:
        """The head's outputs after the covariates' term, still logits or probabilities as they were."""
        if self.covariates is None:
            return outputs
        head = self.net.head
        with without_autocast(outputs):
            logits = self.covariates(head.logits(outputs), terms)
        return logits.softmax(dim=-1) if head.gives_probabilities else logits
