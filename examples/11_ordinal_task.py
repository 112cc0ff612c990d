"""A kind of target of your own: ordinal regression, for a staged score such as the CDR.

geosurf --import 11_ordinal_task.py train cohort --target cdr --task ordinal
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from statsmodels.miscmodels.ordinal_model import OrderedModel

import geosurf as gs


@gs.register_task("ordinal")
@dataclass(frozen=True)
class Ordinal(gs.Task):
    """Ordered levels under proportional odds: P(level > k) = sigmoid(slope · output − cuts[k])."""

    levels: tuple = ()
    cuts: tuple = ()
    slope: float = 1.0

    main_score, lower_is_better = "steps_off", True

    @classmethod
    def of(cls, cohort, y):
        task = super().of(cohort, y)
        values = task.read(cohort, y)
        return replace(task, levels=tuple(np.unique(values[~np.isnan(values)]).tolist()))

    def fit(self, values):
        at_most = (np.sum(values[:, None] <= self.levels[:-1], axis=0) + 0.5) / (len(values) + 1)
        return replace(self, cuts=tuple(np.log(at_most / (1 - at_most))))

    def encode(self, values):
        return torch.tensor(values[:, None] > self.levels[:-1]).float()

    def labels(self, values):
        return (self.encode(values) - torch.sigmoid(-torch.tensor(self.cuts)).float()).sum(dim=1)

    def loss(self, outputs, targets, weights):
        return torch.nn.functional.binary_cross_entropy_with_logits(outputs - outputs.new_tensor(self.cuts), targets)

    def calibrate(self, outputs, values):
        if len(np.unique(values)) < len(self.levels) or outputs.std() < 1e-6:
            return self
        fitted = OrderedModel(values, outputs, distr="logit").fit(method="bfgs", disp=False, skip_hessian=True)
        cuts = fitted.model.transform_threshold_params(fitted.params)[1:-1]
        return replace(self, slope=float(fitted.params[0]), cuts=tuple(cuts))

    def decode(self, outputs):
        above = torch.sigmoid(self.slope * outputs - outputs.new_tensor(self.cuts))
        return -above.diff(prepend=torch.ones_like(outputs), append=torch.zeros_like(outputs))

    def table(self, predicted):
        median = np.array(self.levels)[(predicted.cumsum(axis=1) < 0.5).sum(axis=1)]
        return {"prediction": median, **{f"p_{level:g}": p for level, p in zip(self.levels, predicted.T, strict=True)}}

    def scores(self, values, predicted):
        found, true = np.searchsorted(self.levels, [self.table(predicted)["prediction"], values])
        return {"steps_off": np.abs(found - true).mean(), "accuracy": np.mean(found == true)}


if __name__ == "__main__":
    cohort = gs.simulate({"CN": 40, "MCI": 30, "AD": 30}, order=3, effect=2).cohort
    model = gs.SurfaceEstimator(task="ordinal").fit(cohort[::2], "cdr")
    print(model.prediction_table(cohort[1::2]).head().round(2))
    print(f"Levels off, on new simulated people: {-model.score(cohort[1::2]):.2f}")
