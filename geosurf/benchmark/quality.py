"""How good a fitted model's explanations are, on its test patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.attribution.comparison import network_deletion
from geosurf.attribution.metrics import mass, match, own_match
from geosurf.benchmark.config import Suite
from geosurf.benchmark.protocols import Split
from geosurf.benchmark.tasks import Problem
from geosurf.data.cohort import Cohort
from geosurf.estimators.base import SurfaceEstimator
from geosurf.explanation.explanation import Explanation
from geosurf.heads.penalised import RidgeHead, coefficient_map
from geosurf.heads.several import SeveralTargets
from geosurf.models.trained import TrainedModel


def explanation_quality(
    estimator: SurfaceEstimator, problem: Problem, split: Split, suite: Suite, is_baseline: bool
) -> dict[str, Any]:
    """``mass``, ``match`` and ``own_match`` where the task has the truth, and ``deletion``, of the default explanation.

    A baseline with weights on the surface is scored by those. No baseline has a deletion score, which its maps would
    win by construction.
    """
    task, head = problem.targets.task, estimator.trained_.net.head
    if task.per_vertex or task.self_supervised or (is_baseline and not head.is_solved):
        return {}
    target = task.classes[-1] if task.classes and (task.control is None or is_baseline) else None
    patients = split.test if task.control is None else split.test[~task.controls(split.values[split.test])]
    deleted = 0 if is_baseline else suite.deletion
    rows = np.random.default_rng(0).permutation(patients)[: max(deleted, suite.explain * problem.has_pattern)]
    if is_baseline and problem.has_pattern and isinstance(head, RidgeHead | SeveralTargets):
        return _located(np.abs(coefficient_map(head, estimator.trained_.task.explained(target))), problem, rows)
    if not len(rows):
        return {}
    scans = problem.cohort[rows]
    explanation = estimator.explain(scans, target=target)
    found = {"method": explanation.method, **_located(-explanation.orientation * explanation.maps, problem, rows)}
    if deleted:
        found["deletion"] = _deletion(estimator.trained_, scans[:deleted], explanation[:deleted])
    return found


def _located(maps: NDArray[Any], problem: Problem, rows: NDArray[np.int64]) -> dict[str, Any]:
    """``maps`` are those of the scans ``rows``, or one for all, and are positive where they speak for a disease."""
    found, mask = dict[str, Any](), problem.cohort.surface.mask
    if problem.pattern is not None:
        found |= {"mass": mass(maps, problem.pattern), "match": match(maps, problem.pattern)}
    if problem.own_patterns is not None and len(rows):
        found["own_match"] = own_match(maps[..., mask], problem.own_patterns[rows][:, mask])
    return found


def _deletion(trained: TrainedModel, scans: Cohort, explanation: Explanation) -> float:
    net, target = trained.net.eval(), trained.task.explained(explanation.target).number
    return network_deletion(net, target, trained.read(scans, slice(None)), explanation.maps).gain
