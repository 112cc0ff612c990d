"""The models of a suite, and the hyper-parameters that each may try."""

import hashlib
import inspect
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sklearn.model_selection import ParameterGrid, ParameterSampler

from geosurf.backbones.base import BACKBONES
from geosurf.benchmark.config import SETTINGS, Suite
from geosurf.benchmark.sources import source_digests
from geosurf.benchmark.tasks import Problem
from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.loading import estimator_for
from geosurf.heads.base import HEADS
from geosurf.models.choice import choose_parts, choose_recipe
from geosurf.models.presets import BASELINES, DEFAULT_MODEL, PRESETS, preset, recipe_for
from geosurf.models.pretrained import with_backbone_named
from geosurf.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Entrant:
    """A suite's model, or a baseline."""

    name: str
    settings: Mapping[str, Any]
    search: Mapping[str, list[Any]]

    @classmethod
    def of(cls, name: str, suite: Suite) -> "Entrant":
        """A suite's model, checked as far as is possible without training it."""
        if name in BASELINES and name not in suite.models:
            return cls(name, {"model": name}, {})
        own = suite.models[name]
        settings = {**suite.defaults, **own}
        if not own.keys() & {"model", "backbone", "head", "init"}:
            settings["model"] = name
        search = settings.pop("search", {})
        try:
            entrant = cls(name, with_backbone_named(settings), search)
            entrant._check(suite.budget)
        except InputError as error:
            raise InputError(f"Model {name}: {error}") from error
        return entrant

    @property
    def is_baseline(self) -> bool:
        return self.name in BASELINES

    def _check(self, budget: int) -> None:
        if self.is_baseline:
            raise InputError("this baseline is included wherever it applies. Remove it from the models.")
        backbone, head = self._parts()
        offered = BACKBONES.options(backbone) | HEADS.options(head)
        sizes = [name for name in ("width", "depth") if name in self.settings]
        wanted = [*sizes, *(self.settings.get("options") or ()), *(n for n in self.search if n not in SETTINGS)]
        if unknown := [name for name in wanted if name not in offered]:
            raise InputError(f"its backbone and head have no option {unknown[0]!r}. They have: {', '.join(offered)}.")
        choose_recipe(self.settings, backbone, head)
        count = len(ParameterGrid(self.search))
        if count > 1 and budget == 1:
            raise InputError("it has a search, but the budget is 1. Set budget to the number of trials for each model.")
        if self.search and count < budget:
            raise InputError(f"its search has {count} combinations, but every model gets {budget} trials. Add values.")

    def _parts(self) -> tuple[str, str]:
        """The names of the backbone and the head."""
        return choose_parts(self.settings, Task())[1:]

    @property
    def digest(self) -> str:
        """Changes with the settings, with the defaults that they leave open, and with the parts' source code."""
        (backbone, head), model = self._parts(), self.settings.get("model") or DEFAULT_MODEL
        known: list[Any] = [self.settings, self.search, preset(model), recipe_for(backbone, head)]
        for part in (BACKBONES.get(backbone), HEADS.get(head)):
            # A class that was typed into an interpreter has no source.
            with suppress(OSError, TypeError):
                known.append(inspect.getsource(part))
        return hashlib.sha256(json.dumps(known, default=repr, sort_keys=True).encode()).hexdigest()

    @property
    def sources(self) -> dict[str, str]:
        """Digests of what else decides a fit: the user's code that the parts reach, and files that settings name."""
        backbone, head = self._parts()
        return source_digests([BACKBONES.get(backbone), HEADS.get(head)], [self.settings, self.search])

    def unfit(self, problem: Problem) -> str | None:
        """Why this model can't enter the task, if it can't."""
        task, cohort = problem.targets.task, problem.cohort
        _, backbone, head = choose_parts(self.settings, task, cohort.surface)
        if "atlas" in BACKBONES.options(backbone) and not (cohort.atlas or cohort.surface.atlas):
            return "the surface has no atlas"
        return None if task.head_task in HEADS.get(head).tasks else f"the head {head} does no {task.head_task} tasks"

    def candidates(self, problem: Problem, budget: int) -> list[dict[str, Any]]:
        """``budget`` draws from the search, or else as many values around the model's own learning rate or option."""
        parts = choose_parts(self.settings, problem.targets.task, problem.cohort.surface)[1:]
        if self.search:
            return list(ParameterSampler(self.search, budget, random_state=0))
        # Ridge regression chooses its own penalty among the training people.
        if budget == 1 or (self.is_baseline and not (problem.targets.task.classes and preset(self.name).tuned)):
            return [{}]
        for each in (PRESETS | BASELINES).values():
            if each.tuned and (each.backbone, each.head) == parts:
                name, factor, most = each.tuned
                own = {**HEADS.options(each.head), **each.head_options, **(self.settings.get("options") or {})}[name]
                return [{name: min(value, most)} for value in _around(own, factor, budget)]
        return [
            {"learning_rate": rate} for rate in _around(choose_recipe(self.settings, *parts).learning_rate, 3, budget)
        ]

    def estimator(self, problem: Problem, chosen: Mapping[str, Any]) -> SurfaceEstimator:
        settings = {**self.settings, **{name: value for name, value in chosen.items() if name in SETTINGS}}
        if options := {name: value for name, value in chosen.items() if name not in SETTINGS}:
            settings["options"] = {**(settings.get("options") or {}), **options}
        if problem.config.adjust and not (self.is_baseline and preset(self.name).usual_covariates):
            settings.setdefault("adjust", problem.config.adjust)
        return estimator_for(problem.targets.task.kind, **settings, progress=False)


def _around(value: float, factor: float, count: int) -> list[float]:
    """``value``, then alternately smaller and larger ones, spanning at most ``factor`` squared either way."""
    step = factor ** min(1, 2 / math.ceil((count - 1) / 2))
    return [float(f"{value * step ** ((-1) ** k * math.ceil(k / 2)):.3g}") for k in range(count)]
