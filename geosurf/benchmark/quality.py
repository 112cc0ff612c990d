"""How good a fitted model's explanations are, on its test patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.attribution.cohort import target_number
from geosurf.attribution.comparison import network_deletion
from geosurf.attribution.metrics import mass, match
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
    target = problem.targets.classes[-1] if problem.targets.classes and problem.targets.control is None else None
    if isinstance(estimator, LinearBaseline):
        return {} if estimator.inputs == "covariates" else _located(estimator.coefficient_map(target), problem.pattern)
    patients = split.test if problem.targets.control is None else split.test[split.values[split.test] > 0]
    wanted = max(suite.deletion, 0 if problem.pattern is None else suite.explain)
    rows = np.random.default_rng(0).permutation(patients)[:wanted]
    if not len(rows):
        return {}
    scans = problem.cohort[rows]
    explanation = estimator.explain(scans, target=target)
    found = {"method": explanation.method, **_located(explanation.maps, problem.pattern)}
    if suite.deletion:
        found["deletion"] = _deletion(estimator.trained_, scans[: suite.deletion], explanation[: suite.deletion])
    return found


def _located(maps: NDArray[Any], pattern: NDArray[np.float64] | None) -> dict[str, Any]:
    return {} if pattern is None else {"mass": mass(maps, pattern), "match": match(maps, pattern)}


def _deletion(trained: TrainedModel, scans: Cohort, explanation: Explanation) -> float:
    net, target = trained.net.eval(), target_number(trained, explanation.target) or 0
    return network_deletion(net, target, trained.read(scans, slice(None)), explanation.maps).gain
