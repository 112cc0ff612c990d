"""How good a fitted model's explanations are, on its test patients."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geosurf.attribution.cohort import target_number
from geosurf.attribution.metrics import deletion, mass, match, soft_patches
from geosurf.benchmark.config import Suite
from geosurf.benchmark.fitting import Estimator
from geosurf.benchmark.protocols import Split
from geosurf.benchmark.tasks import Problem
from geosurf.data.cohort import Cohort
from geosurf.estimators.baselines import LinearBaseline
from geosurf.explanation.explanation import Explanation
from geosurf.models.trained import TrainedModel


def explanation_quality(estimator: Estimator, problem: Problem, split: Split, suite: Suite) -> dict[str, Any]:
    """``mass`` and ``match`` where the task has a pattern, and ``deletion``, for the model's default explanation.

    A linear baseline is scored by its coefficients. It has no deletion score, which its maps would win by construction.
    """
    if isinstance(estimator, LinearBaseline):
        return {} if estimator.inputs == "covariates" else _located(estimator.coefficient_map(), problem.pattern)
    patients = split.test if problem.targets.control is None else split.test[split.values[split.test] > 0]
    wanted = max(suite.deletion, 0 if problem.pattern is None else suite.explain)
    rows = np.random.default_rng(0).permutation(patients)[:wanted]
    if not len(rows):
        return {}
    scans = problem.cohort[rows]
    explanation = estimator.explain(scans)
    found = {"method": explanation.method, **_located(explanation.maps, problem.pattern)}
    if suite.deletion:
        found["deletion"] = _deletion(estimator.trained_, scans[: suite.deletion], explanation[: suite.deletion])
    return found


def _located(maps: NDArray[Any], pattern: NDArray[np.float64] | None) -> dict[str, Any]:
    return {} if pattern is None else {"mass": mass(maps, pattern), "match": match(maps, pattern)}


def _deletion(trained: TrainedModel, scans: Cohort, explanation: Explanation) -> float:
    net, target = trained.net.eval(), target_number(trained, explanation.target) or 0

    @torch.no_grad()
    def output(maps: NDArray[np.float32]) -> NDArray[np.float32]:
        batches = torch.from_numpy(maps).split(trained.batch_size)
        return torch.cat([net(batch.to(trained.device))[:, target] for batch in batches]).cpu().numpy()

    maps, control = trained.read(scans, slice(None)).numpy(), net.normalisation.mean.cpu().numpy()
    return deletion(output, maps, explanation.maps, control, parts=soft_patches(net.backbone.layout)).gain
