"""What a suite file may say."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.storage import PathLike

# The suite itself sets the others.
SETTINGS: dict[str, Any] = {
    each.name: each.type
    for each in fields(SurfaceEstimator)
    if each.name not in ("task", "surface", "device", "progress", "random_state")
}
MAX_SEEDS = MAX_BUDGET = MAX_REPEATS = 100


def _located(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), Path(os.path.expandvars(path)).expanduser())


def _listed(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _unknown(name: str, known: Any) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f"there is no setting {name!r}. " + (f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}.")


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    """A model's settings, checked against the estimators' own parameters."""
    return {name: _search(value) if name == "search" else _setting(name, value) for name, value in given.items()}


def _setting(name: str, value: Any) -> Any:
    if name not in SETTINGS:
        raise ValueError(_unknown(name, [*SETTINGS, "search"]) + " A backbone's or head's own go in options = {...}.")
    try:
        return TypeAdapter(SETTINGS[name]).validate_python(
            _listed(value) if name in ("adjust", "covariates") else value
        )
    except ValidationError as error:
        raise ValueError(f"{name} is {value!r}. {error.errors()[0]['msg']}.") from None


def _search(given: Any) -> dict[str, list[Any]]:
    if not isinstance(given, dict) or not all(isinstance(values, list) and values for values in given.values()):
        raise ValueError("search gives a list of values for each setting, as in { learning_rate = [1e-3, 3e-4] }.")
    return {name: [_setting(name, v) if name in SETTINGS else v for v in values] for name, values in given.items()}


Location = Annotated[Path, AfterValidator(_located)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Settings = Annotated[dict[str, Any], AfterValidator(_settings)]
Share = Annotated[float, Field(gt=0, lt=0.5)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        unknown = [name for name in given if name not in cls.model_fields] if isinstance(given, Mapping) else []
        if unknown:
            raise ValueError(" And ".join(_unknown(str(name), cls.model_fields) for name in unknown))
        return given


class Protocol(_Table):
    """How people are split. ``validation`` and ``test`` are shares of the people; the defaults are X-SiT's."""

    kind: Literal["holdout", "cross-validation", "leave-site-out", "column"] = "holdout"
    validation: Share = 0.125
    test: Share = 0.125
    folds: Annotated[int, Field(ge=2)] = 5
    column: str | None = None
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] = 1
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="before")
    @classmethod
    def _kind_alone(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        own = {"holdout": "test", "cross-validation": "folds"}.get(self.kind, "column")
        if idle := sorted(self.model_fields_set & {"test", "folds", "column"} - {own}):
            raise ValueError(f"{idle[0]} has no meaning for kind = {self.kind!r}. Remove it, or choose another kind.")
        if self.kind == "column" and not self.column:
            raise ValueError('kind = "column" needs the column that holds the folds, as in column = "fold".')
        return self


class TaskConfig(_Table):
    """A target in a cohort, which is a folder from ``geosurf prepare`` or is simulated from ``simulate``'s options."""

    target: str | list[str] | None = None
    cohort: InstanceOf[Cohort] | Location | None = None
    simulate: dict[str, Any] | None = None
    order: Annotated[int, Field(ge=2, le=7)] | None = None
    task: str = "auto"
    control: Any = None
    classes: Any = None
    adjust: Names | None = None
    shuffle: bool = False
    pattern: InstanceOf[np.ndarray] | Location | None = None
    own_patterns: InstanceOf[np.ndarray] | Location | None = None
    models: Names | None = None
    protocol: Protocol | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.cohort is None) == (self.simulate is None):
            raise ValueError('give either cohort = "folder" or simulate = {...}.')
        return self


def _counted(seeds: Any) -> Any:
    return list(range(min(seeds, MAX_SEEDS + 1))) if isinstance(seeds, int) else seeds


def _named(models: Any) -> Any:
    return dict.fromkeys(_listed(models), {}) if isinstance(models, str | list | tuple) else models  # noqa: RUF024


class Suite(_Table):
    """Models, tasks and the protocol under which they are compared. The manual's page on suite files has every key.

    Parameters
    ----------
    tasks
        By name: a ``cohort`` or what to ``simulate``, the ``target``, and the like.
    models, defaults
        A list of presets, or an estimator's parameters for each name; and those that every model gets.
    protocol
        ``holdout``, ``cross-validation``, ``leave-site-out`` or ``column``; or a dict with that ``kind`` and its keys.
    seeds
        A count or a list. A seed changes the training, never the test people.
    budget
        Tuning trials for each model; 1 is no tuning.
    explain, deletion
        The most test patients of a fit whose explanations are scored against a pattern, and by deletion.
    imports
        Python files that register parts of your own.
    note
        A paragraph for the top of ``results.md``.

    Examples
    --------
    >>> import geosurf as gs
    >>> tasks = {"AD": {"cohort": "cohort", "target": "diagnosis"}}
    >>> gs.benchmark.Suite.read({"tasks": tasks, "models": ["gcn"], "seeds": 2}).seeds
    [0, 1]
    """

    tasks: Annotated[dict[str, TaskConfig], Field(min_length=1)]
    models: Annotated[dict[str, Settings], BeforeValidator(_named)] = {}
    defaults: Settings = {}
    protocol: Protocol = Protocol()
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**32)]],
        BeforeValidator(_counted),
        Field(min_length=1, max_length=MAX_SEEDS),
        AfterValidator(lambda seeds: list(dict.fromkeys(seeds))),
    ] = [0, 1, 2, 3, 4]
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = 1
    explain: Annotated[int, Field(ge=1)] = 32
    deletion: Annotated[int, Field(ge=0)] = 8
    imports: list[Location] = []
    note: str = ""

    @classmethod
    def read(cls, source: "PathLike | Mapping[str, Any] | Suite", **changes: Any) -> "Suite":
        """A suite from a TOML file or a dict, with some keys changed. Paths in a file are relative to its folder."""
        where, folder = "The suite", Path()
        if isinstance(source, Suite | Mapping):
            given = dict(source)
        else:
            where, folder = str(source), Path(source).parent
            try:
                given = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
            except (OSError, ValueError) as error:
                raise InputError(f"{source} can't be read as a TOML suite file: {error}.") from error
        try:
            return cls.model_validate(given | changes, context={"folder": folder})
        except ValidationError as error:
            raise InputError.listing([_sentence(where, problem) for problem in _distinct(error)]) from None


def _distinct(error: ValidationError) -> list[Any]:
    # A key that also takes a Python object fails once for each; a file's author needs only the other message.
    return [problem for problem in error.errors() if problem["type"] != "is_instance_of"]


def _sentence(where: str, problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("function-"))
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        cause = "this is missing."
    else:
        cause = f"{problem['msg']}; got {problem['input']!r:.60}."
    return f"{where}{f', {key}' if key else ''}: {cause}"
