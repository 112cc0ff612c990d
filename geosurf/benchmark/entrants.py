"""The models of a suite, and the hyper-parameters that each may try."""

import hashlib
import inspect
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sklearn.model_selection import ParameterGrid, ParameterSampler

from geosurf.backbones.base import BACKBONES
from geosurf.benchmark.config import SETTINGS, Suite
from geosurf.benchmark.sources import source_digests
from geosurf.benchmark.tasks import Problem
from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.baselines import DEFAULT_C, LinearBaseline, LinearClassifier, LinearRegressor
from geosurf.estimators.classifier import SurfaceClassifier
from geosurf.estimators.regressor import SurfaceRegressor
from geosurf.heads.base import HEADS
from geosurf.models.presets import DEFAULT_MODEL, PRESETS, preset, recipe_for
from geosurf.models.recipe import Recipe


@dataclass(frozen=True)
class Baseline:
    inputs: Any

    digest = "linear"

    @property
    def name(self) -> str:
        return f"linear-{self.inputs}"

    def unfit(self, problem: Problem) -> str | None:
        """Why this model can't enter the task, if it can't."""
        cohort = problem.cohort
        has_regions = cohort.atlas is not None or hasattr(cohort.surface, "atlas")
        return "the surface has no atlas" if self.inputs == "regions" and not has_regions else None

    def candidates(self, problem: Problem, budget: int) -> list[dict[str, Any]]:
        """Ridge regression chooses its own penalty among the training people."""
        if budget == 1 or not problem.targets.classes:
            return [{}]
        return [{"C": value} for value in _around(DEFAULT_C[self.inputs], 10, budget)]

    def estimator(self, problem: Problem, chosen: Mapping[str, Any]) -> LinearBaseline:
        if not problem.targets.classes:
            return LinearRegressor(self.inputs, adjust=problem.task.adjust)
        return LinearClassifier(self.inputs, adjust=problem.task.adjust, control=problem.targets.control, **chosen)


BASELINES = tuple(Baseline(inputs) for inputs in DEFAULT_C)


@dataclass(frozen=True, eq=False)
class Network:
    name: str
    settings: Mapping[str, Any]
    search: Mapping[str, list[Any]]

    @classmethod
    def of(cls, name: str, suite: Suite) -> "Network":
        """A suite's model, checked as far as is possible without training it."""
        own = suite.models[name]
        settings = {**suite.defaults, **own}
        if not own.keys() & {"model", "backbone", "head"}:
            settings["model"] = name
        search = settings.pop("search", {})
        network = cls(name, settings, search)
        try:
            network._check(suite.budget)
        except InputError as error:
            raise InputError(f"Model {name}: {error}") from error
        return network

    def _check(self, budget: int) -> None:
        if self.name in [each.name for each in BASELINES]:
            raise InputError("this baseline is always included. Remove it from the models.")
        backbone, head = self._parts()
        offered = BACKBONES.options(backbone) | HEADS.options(head)
        sizes = [name for name in ("width", "depth") if name in self.settings]
        wanted = [*sizes, *(self.settings.get("options") or ()), *(n for n in self.search if n not in SETTINGS)]
        if unknown := [name for name in wanted if name not in offered]:
            raise InputError(f"its backbone and head have no option {unknown[0]!r}. They have: {', '.join(offered)}.")
        replace(Recipe(), **{name: value for name, value in self.settings.items() if name in vars(Recipe())})
        count = len(ParameterGrid(self.search))
        if count > 1 and budget == 1:
            raise InputError("it has a search, but the budget is 1. Set budget to the number of trials for each model.")
        if self.search and count < budget:
            raise InputError(f"its search has {count} combinations, but every model gets {budget} trials. Add values.")

    def _parts(self) -> tuple[str, str]:
        """The names of the backbone and the head."""
        model, backbone, head = map(self.settings.get, ("model", "backbone", "head"))
        if backbone and not model:
            return backbone, head or "linear"
        chosen = preset(model or DEFAULT_MODEL)
        return backbone or chosen.backbone, head or chosen.head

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
        count = len(problem.targets.classes)
        head, kind = self._parts()[1], {0: "regression", 2: "binary"}.get(count, "multiclass")
        return None if kind in HEADS.get(head).tasks else f"the head {head} does no {kind} tasks"

    def candidates(self, problem: Problem, budget: int) -> list[dict[str, Any]]:
        """``budget`` draws from the search, or else as many values around the model's own learning rate or share."""
        if self.search:
            return list(ParameterSampler(self.search, budget, random_state=0))
        if budget == 1:
            return [{}]
        for each in PRESETS.values():
            if (name := each.tuned_share) and (each.backbone, each.head) == self._parts():
                own = (HEADS.options(each.head) | dict(self.settings.get("options") or {}))[name]
                return [{name: min(value, 1)} for value in _around(own, 3**0.5, budget)]
        rate = self.settings.get("learning_rate") or recipe_for(*self._parts()).learning_rate
        return [{"learning_rate": value} for value in _around(rate, 3, budget)]

    def estimator(self, problem: Problem, chosen: Mapping[str, Any]) -> SurfaceEstimator:
        settings = {**self.settings, **{name: value for name, value in chosen.items() if name in SETTINGS}}
        if options := {name: value for name, value in chosen.items() if name not in SETTINGS}:
            settings["options"] = {**(settings.get("options") or {}), **options}
        if problem.task.adjust:
            settings.setdefault("adjust", problem.task.adjust)
        if not problem.targets.classes:
            return SurfaceRegressor(**settings, progress=False)
        return SurfaceClassifier(**settings, control=problem.targets.control, progress=False)


Entrant = Baseline | Network


def _around(value: float, factor: float, count: int) -> list[float]:
    """``value``, then alternately smaller and larger ones, spanning at most ``factor`` squared either way."""
    step = factor ** min(1, 2 / math.ceil((count - 1) / 2))
    return [float(f"{value * step ** ((-1) ** k * math.ceil(k / 2)):.3g}") for k in range(count)]
