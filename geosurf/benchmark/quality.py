"""How good a fitted model's explanations are, on its test patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.attribution.comparison import network_deletion
from geosurf.attribution.metrics import mass, match
from geosurf.benchmark.config import Suite
from geosurf.benchmark.protocols import Split
from geosurf.benchmark.tasks import Problem
from geosurf.data.cohort import Cohort
from geosurf.estimators.base import SurfaceEstimator
from geosurf.explanation.explanation import Explanation
from geosurf.heads.penalised import coefficient_map
from geosurf.models.trained import TrainedModel


def explanation_quality(
    estimator: SurfaceEstimator, problem: Problem, split: Split, suite: Suite, is_baseline: bool
) -> dict[str, Any]:
    """``mass`` and ``match`` where the task has a pattern, and ``deletion``, for the model's default explanation.

    A linear baseline is scored by its coefficients. It has no deletion score, which its maps would win by construction.
    """
    task, trained = problem.targets.task, estimator.trained_
    if task.per_vertex or task.self_supervised:
        return {}
    target = task.classes[-1] if task.classes and (task.control is None or is_baseline) else None
    if is_baseline:
        located = problem.pattern is not None and trained.net.head.is_solved
        return _located(coefficient_map(trained.net.head, task.explained(target)), problem.pattern) if located else {}
    patients = split.test if task.control is None else split.test[~task.controls(split.values[split.test])]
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
    net, target = trained.net.eval(), trained.task.explained(explanation.target).number
    return network_deletion(net, target, trained.read(scans, slice(None)), explanation.maps).gain
