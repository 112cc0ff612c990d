"""Running a suite: every model on every fold of every task, each fit stored as it ends."""

import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from geosurf import __version__
from geosurf.benchmark.config import Suite
from geosurf.benchmark.entrants import Entrant
from geosurf.benchmark.fitting import fit_and_test, try_out
from geosurf.benchmark.migration import same_model, same_task
from geosurf.benchmark.protocols import Split
from geosurf.benchmark.quality import explanation_quality
from geosurf.benchmark.results import Results
from geosurf.benchmark.store import Fit, entry_folder, fit_name, locked, read_plan, record_plan
from geosurf.benchmark.tasks import Problem, prepare
from geosurf.errors import GeosurfError, InputError, StoreError
from geosurf.io import find_column
from geosurf.mesh.mesh import Mesh
from geosurf.models.digest import code_digest
from geosurf.models.hardware import choose_device
from geosurf.models.presets import BASELINES
from geosurf.models.processes import Processes, separate_tasks
from geosurf.registry import import_files
from geosurf.storage import BusyError, PathLike, new_folder

_ABOVE_THE_TASKS = " A task chooses among the suite's models, which stand in [models] or above the first table."


@dataclass(frozen=True)
class _Job:
    """Fits that belong to one process: one seed on one fold, or all seeds where they wait for the same tuning."""

    problem: Problem
    entrant: Entrant
    digest: str
    split: Split
    seeds: Sequence[int]


def run_suite(
    suite: PathLike | Mapping[str, Any] | Suite,
    out: PathLike,
    *,
    models: Sequence[str] | None = None,
    tasks: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    shard: tuple[int, int] | str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    log: Callable[[str], object] | None = None,
) -> Results | None:
    """Run the fits of a suite that a folder lacks, and write the tables of all that it holds.

    A fit that fails is listed in the result's ``failures``, and is tried again by the next call. Under torchrun all
    processes train each network together. So do srun's tasks, unless they are given shards.

    Parameters
    ----------
    suite
        A TOML file, a dict or a :class:`Suite`.
    out
        The results' folder.
    models, tasks
        Run only these of the suite's.
    seeds
        A count or a list, in place of the suite's.
    shard
        ``(k, n)`` runs the k-th of n shares, for a cluster's array jobs.
    device
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    overwrite
        Start the chosen fits again.
    log
        A function that gets a line for each fit.

    Returns
    -------
    Results or None
        None in the processes that do not write.

    Examples
    --------
    >>> import geosurf as gs
    >>> task = {"simulate": {"sizes": {"CN": 20, "AD": 20}, "order": 2}, "target": "diagnosis"}
    >>> results = gs.benchmark.run_suite({"tasks": {"AD": task}, "models": ["xsit-mix"], "seeds": 1}, "results")
    >>> sorted(results.summary["model"])
    ['linear-covariates', 'linear-regions', 'linear-vertices', 't-map', 'xsit-mix', 'z-map']
    """
    suite, out = Suite.read(suite, **({} if seeds is None else {"seeds": seeds})), Path(out)
    index, count = _share(shard or (0, 1))
    if overwrite and count > 1:
        raise InputError("With --overwrite each shard would remove the others' fits. Give the shards a new --out.")
    if (chosen := choose_device(device)).type == "cuda" and chosen.index is not None:
        torch.cuda.set_device(chosen)  # whose memory is measured
    import_files(suite.imports)
    earlier = read_plan(out) if (out / "benchmark.json").is_file() else {"tasks": {}, "models": {}}
    plan, jobs = _plan(suite, models, tasks, earlier["tasks"], {} if overwrite else earlier["models"])
    _check_releases(out, plan, jobs)
    with separate_tasks() if shard else nullcontext():
        runner = _Runner(suite, out, device, overwrite, Processes.launched(), log or (lambda line: None))
        if runner.processes.writes:
            record_plan(out, plan, overwrite=overwrite)
        for number, job in enumerate(own := jobs[index % count :: count], start=1):
            # Tasks that were given the same shard leave to each other the fits that they have begun.
            with suppress(BusyError) if shard and runner.processes.count == 1 else nullcontext():
                runner.run(job, f"[{number}/{len(own)}]")
    if not runner.processes.writes:
        return None
    with locked(out):
        results = Results.load(out)
        results.write(out)
    return results


def _share(shard: tuple[int, int] | str) -> tuple[int, int]:
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    found = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if found is None or int(found[1]) > int(found[2]):
        raise InputError(f"A shard is K/N, such as 3/20, with K from 1 to N or from 0 to N − 1; got {text!r}.")
    return int(found[1]), int(found[2])


def _chosen(kind: str, wanted: Sequence[str] | None, known: Sequence[str], hint: str = "") -> list[str]:
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if unknown := [name for name in wanted or () if name not in known]:
        raise InputError(f"The suite has no {kind} {unknown[0]!r}. It has: {', '.join(known)}.{hint}")
    return [name for name in known if wanted is None or name in wanted]


def _plan(
    suite: Suite,
    models: Sequence[str] | None,
    tasks: Sequence[str] | None,
    stored_tasks: Mapping[str, Any],
    stored_models: Mapping[str, Any],
) -> tuple[dict[str, Any], list[_Job]]:
    """Check all that can be checked before the first fit; say what the folder is to hold, and list the work."""
    names = [*BASELINES, *suite.models]
    own = [Entrant.of(name, suite) for name in _chosen("model", models, names) if name in suite.models]
    plan: dict[str, Any] = {"models": {}, "tasks": {}}
    jobs: list[_Job] = []
    for name in _chosen("task", tasks, list(suite.tasks)):
        problem, entries = prepare(name, suite), dict[str, Any]()
        recorded = {"digest": problem.digest, "sources": _sources(problem)}
        if same_task(stored_tasks.get(name), problem, suite):
            problem = replace(problem, digest=stored_tasks[name]["digest"])
            recorded = {"digest": problem.digest}
        entered = _chosen("model", problem.config.models, names, _ABOVE_THE_TASKS)
        baselines = [Entrant.of(each, suite) for each in problem.baselines]
        for entrant in [*baselines, *(each for each in own if each.name in entered)]:
            about = {"settings": entrant.settings, "search": entrant.search, "sources": entrant.sources}
            model: dict[str, Any] = {"digest": entrant.digest, **({} if entrant.is_baseline else about)}
            model = stored_models[entrant.name] if same_model(stored_models.get(entrant.name), entrant) else model
            plan["models"][entrant.name], digest = model, model["digest"]
            # A baseline draws no random numbers.
            seeds = [0] if entrant.is_baseline else suite.seeds
            if reason := entrant.unfit(problem):
                entries[entrant.name] = {"seeds": [], "left_out": reason}
                continue
            _check_adjustment(problem, entrant)
            entries[entrant.name] = {"seeds": seeds}
            groups = [seeds] if suite.budget > 1 else [[seed] for seed in seeds]
            jobs += [_Job(problem, entrant, digest, split, group) for group in groups for split in problem.splits]
        plan["tasks"][name] = {**problem.description, **recorded, "entries": entries}
    return plan | {"note": suite.note}, jobs


def _sources(problem: Problem) -> dict[str, str]:
    surface = problem.cohort.surface
    mesh = {"mesh": code_digest(surface.vertices, surface.faces)} if type(surface) is Mesh else {}
    return {"task": code_digest(type(problem.targets.task)), **mesh}


def _check_releases(out: Path, plan: Mapping[str, Any], jobs: Sequence[_Job]) -> None:
    """A model that an earlier release fitted keeps its fits, but gets no more, which today's code would make."""
    old = [job for job in jobs if not job.entrant.is_baseline and "sources" not in plan["models"][job.entrant.name]]
    for job in old:
        entry = entry_folder(out, job.problem.name, job.problem.digest, job.entrant.name, job.digest)
        if not all((entry / fit_name(job.split.repeat, job.split.fold, seed)).exists() for seed in job.seeds):
            raise StoreError(
                f"An earlier release fitted {job.entrant.name} in {out}, so more fits would be of another version. "
                f"Start it again with --model {job.entrant.name} --overwrite, or leave it out."
            )
    if names := dict.fromkeys(job.entrant.name for job in old):
        warnings.warn(
            f"The fits of {', '.join(names)} are an earlier release's, matched by data and settings but not by code. "
            "--overwrite fits them again.",
            stacklevel=3,
        )


def _check_adjustment(problem: Problem, entrant: Entrant) -> None:
    table = problem.cohort.table
    for name in entrant.estimator(problem, {}).adjust or ():
        if (column := find_column(table, name)) is None:
            raise InputError(f"Task {problem.name}: the cohort has no column {name!r} to adjust for.")
        if problem.description["protocol"] == "leave-site-out" and column == find_column(
            table, problem.description["site"]
        ):
            raise InputError(
                f"Task {problem.name}: {entrant.name} can't adjust for {name} under leave-site-out, where the tested "
                "site has no training controls. Adjust for the other columns only, or use cross-validation."
            )


@dataclass(frozen=True)
class _Runner:
    """Under torchrun every process walks the same fits. They agree on which are done by reading the same folder."""

    suite: Suite
    out: Path
    device: str
    overwrite: bool
    processes: Processes
    log: Callable[[str], object]

    def run(self, job: _Job, count: str) -> None:
        if job.entrant.is_baseline and not self.processes.writes:
            return
        candidates = job.entrant.candidates(job.problem, self.suite.budget)
        trials = [self._fit(job, 0, k, each, count) for k, each in enumerate(candidates) if len(candidates) > 1]
        # Ties go to the earlier candidate, and the first is the model's own default.
        best = int(np.argmax([round(facts.get("merit", -np.inf), 6) for facts in trials] or [0]))
        for seed in job.seeds:
            self._fit(job, seed, None, candidates[best], count)

    def _fit(self, job: _Job, seed: int, trial: int | None, chosen: Mapping[str, Any], count: str) -> dict[str, Any]:
        """The facts of a fit, which is done now unless it is stored."""
        problem, split, writes = job.problem, job.split, self.processes.writes
        entry = entry_folder(self.out, problem.name, problem.digest, job.entrant.name, job.digest)
        folder = entry / fit_name(split.repeat, split.fold, seed, trial)
        if folder.exists() and (writes or not self.overwrite):
            facts = Fit.load(folder).facts
            # A trial that failed before and works now can change the choice.
            if "error" not in facts and facts["chosen"] == chosen:
                return facts
        about = {"seed": seed, "repeat": split.repeat, "fold": split.fold, "trial": trial, "chosen": chosen}
        resume = repr((chosen, self.processes.count))
        with new_folder(folder, overwrite=True, resume=resume, own_part=True) if writes else nullcontext() as staging:
            checkpoint = staging and staging / "checkpoint.safetensors"
            fit = self._attempt(job, seed, trial, chosen, checkpoint)
            fit = replace(fit, facts={"geosurf": __version__, **about, **fit.facts})
            if staging and checkpoint:
                checkpoint.unlink(missing_ok=True)
                fit.write_into(staging)
        if writes:
            self.log(f"{count} {problem.name}, {job.entrant.name}, {', '.join(_described(fit.facts, problem))}")
        return fit.facts

    def _attempt(self, job: _Job, seed: int, trial: int | None, chosen: Mapping[str, Any], checkpoint: Any) -> Fit:
        estimator = job.entrant.estimator(job.problem, chosen)
        estimator.set_params(random_state=seed, device=self.device)
        try:
            fit = (fit_and_test if trial is None else try_out)(estimator, job.problem, job.split, checkpoint)
        except Exception as error:
            # An error that may be this process's alone would leave the others waiting for it.
            if self.processes.count > 1 and not job.entrant.is_baseline and not isinstance(error, GeosurfError):
                raise
            return Fit({"error": _message(error), "traceback": traceback.format_exc()})
        if trial is None and self.processes.writes:
            try:
                fit.facts.update(
                    explanation_quality(estimator, job.problem, job.split, self.suite, job.entrant.is_baseline)
                )
            except Exception as error:
                fit.facts["explanation_error"] = _message(error)
        return fit


def _message(error: Exception) -> str:
    return str(error) if isinstance(error, GeosurfError) else f"{type(error).__name__}: {error}"


def _described(facts: Mapping[str, Any], problem: Problem) -> Iterator[str]:
    yield from (f"{name} {facts[name]}" for name in ("repeat", "fold") if problem.description[f"{name}s"] > 1)
    which = f"seed {facts['seed']}" if facts["trial"] is None else f"trial {facts['trial']}"
    yield f"{which}: FAILED. {facts['error']}" if "error" in facts else f"{which}: {facts['seconds']:.1f} s"
