"""Going on in a folder of format 1, whose tasks and models are matched on what it recorded of them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from geosurf.benchmark.config import Suite
from geosurf.benchmark.entrants import Entrant
from geosurf.benchmark.tasks import Problem

_RELEASE = "0.1.0"


def same_task(stored: Mapping[str, Any] | None, problem: Problem, suite: Suite) -> bool:
    """Whether ``stored`` is a task of format 1 with this table, these maps and these splits."""
    if stored is None or "sources" in stored:
        return False
    cohort = problem.cohort
    arrays: list[Any] = [problem.pattern, cohort.atlas and cohort.atlas.labels]
    arrays += [part for split in problem.splits for part in split]
    contents = [each if np.ndim(each) == 0 else hashlib.sha256(np.array(each).data).hexdigest() for each in arrays]
    settings = [
        problem.targets.task.classes,
        problem.config.adjust,
        suite.budget,
        suite.explain,
        suite.deletion,
        contents,
    ]
    digest = hashlib.sha256(json.dumps([_RELEASE, cohort.features, settings], default=repr, sort_keys=True).encode())
    digest.update(cohort.table.to_csv().encode())
    for block in cohort.blocks():
        digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest() == stored["digest"]


def same_model(stored: Mapping[str, Any] | None, entrant: Entrant) -> bool:
    """Whether ``stored`` is a model of format 1 with these settings. Its digest covered code that has changed since."""
    if stored is None or "sources" in stored:
        return False
    if entrant.is_baseline:
        return stored["digest"] == "linear"
    return [stored["settings"], stored["search"]] == json.loads(json.dumps([entrant.settings, entrant.search]))
