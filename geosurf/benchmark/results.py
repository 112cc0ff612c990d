"""The tables of a benchmark, computed from the stored fits alone."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.benchmark.markdown import document
from geosurf.benchmark.scoring import folds_of, person_weights, run_scores, site_scores, weighted_scores
from geosurf.benchmark.store import Fit, entry_folder, fit_name, read_plan
from geosurf.benchmark.tables import Tables, reference_of
from geosurf.errors import StoreError
from geosurf.io import write_table
from geosurf.storage import PathLike, new_file
from geosurf.tasks.base import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUALITY = ("mass", "match", "own_match", "deletion")
_COSTS = ("seconds", "cpu_seconds", "memory_mb", "gpu_memory_mb", "parameters", "epochs")
_TABLES = ("summary", "runs", "intervals", "sites", "tuning", "failures")


class Results(Tables):
    """A benchmark's tables, each with the columns ``task`` and ``model``. A *run* is one seed on all folds of a repeat.

    Attributes
    ----------
    summary, runs
        Each score's mean over the runs, with its SD in ``<score>_sd``; and a row per finished run.
    intervals
        95% intervals of each score, and of its paired difference from ``linear-vertices``.
    sites, tuning, failures
        The scores by site; a row per trial; and a row per fit that failed, with the ``error``.
    pending, plan
        How many fits have still to run, and the tasks and models that the folder holds.

    Examples
    --------
    >>> import geosurf as gs
    >>> task = {"simulate": {"sizes": {"CN": 20, "AD": 20}, "order": 2}, "target": "diagnosis"}
    >>> _ = gs.benchmark.run_suite({"tasks": {"AD": task}, "seeds": 1}, "results")
    >>> gs.benchmark.Results.load("results").pending
    0
    """

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """The results in a benchmark's folder, finished or not."""
        plan, rows, pending = read_plan(Path(folder)), {name: list[dict[str, Any]]() for name in _TABLES}, 0
        for name, task in plan["tasks"].items():
            entries = {
                model: _Entry.load(
                    entry_folder(Path(folder), name, task["digest"], model, digest), task, entry["seeds"]
                )
                for model, entry in task["entries"].items()
                for digest in [plan["models"][model]["digest"]]
            }
            weights = person_weights(task["persons_numbered"])
            reference = entries[first].draws(weights) if (first := reference_of(task)) in entries else {}
            for model, entry in entries.items():
                pending += entry.pending
                labels = {"task": name, "model": model, **({"simulated": True} if task["simulated"] else {})}
                for table, found in entry.tables(weights, reference).items():
                    rows[table] += [labels | row for row in found]
        tables = {name: pd.DataFrame(rows[name] or None, columns=_columns(rows[name])) for name in _TABLES}
        return cls(**tables, pending=pending, plan=plan)

    def markdown(self) -> str:
        """The tables for people to read."""
        return document(self)

    __repr__ = _repr_markdown_ = markdown

    def plot(self) -> "Figure":
        """Each task's main score by model: the runs, their mean and its interval."""
        from geosurf.benchmark.plot import plot_results

        return plot_results(self)

    def write(self, folder: PathLike) -> None:
        """Replace the CSV files, ``results.md`` and ``results.png`` in a benchmark's folder."""
        for name in _TABLES:
            file, table = Path(folder, f"{name}.csv"), getattr(self, name)
            is_users = file.exists() and not file.read_bytes().startswith(b"task,model,")
            if is_users and not table.empty:
                raise StoreError(f"{file} is not a table that geosurf wrote. Move it out, and run the benchmark again.")
            if not table.empty:
                with new_file(file, overwrite=True, own_part=True) as path:
                    write_table(table, path)
            elif not is_users:
                file.unlink(missing_ok=True)
        with new_file(Path(folder, "results.md"), overwrite=True, own_part=True) as path:
            path.write_text(self.markdown(), encoding="utf-8")
        with new_file(Path(folder, "results.png"), overwrite=True, own_part=True) as path:
            self.plot().savefig(path)


def _columns(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(["task", "model", *(name for row in rows for name in row)]))


@dataclass(frozen=True)
class _Entry:
    """One model's fits on one task."""

    plan: Mapping[str, Any]
    """What the folder's plan says of the task."""
    runs: dict[tuple[int, int], list[Fit]]
    """By seed and repeat. A run with a fold missing is left out, since it could not be compared with the others."""
    stored: list[Fit]
    pending: int

    @classmethod
    def load(cls, folder: Path, task: Mapping[str, Any], seeds: list[int]) -> "_Entry":
        runs, stored, pending = {}, [Fit.load(path) for path in sorted(folder.glob("repeat*-trial*"))], 0
        for seed, repeat in product(seeds, range(task["repeats"])):
            paths = [folder / fit_name(repeat, fold, seed) for fold in range(task["folds"])]
            fits = [Fit.load(path) for path in paths if path.exists()]
            stored, pending = stored + fits, pending + len(paths) - len(fits)
            if len(fits) == len(paths) and all(fit.predictions is not None for fit in fits):
                runs[seed, repeat] = fits
        return cls(task, runs, stored, pending)

    @property
    def task(self) -> Task:
        return Task.restore(self.plan["task"])

    @property
    def pooled(self) -> bool:
        return self.plan["protocol"] == "leave-site-out"

    def tables(self, weights: NDArray[np.float32], reference: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
        failed = [fit.facts for fit in self.stored if "error" in fit.facts or "explanation_error" in fit.facts]
        rows = {"failures": [_failure(facts) for facts in failed], "tuning": list(self._tuning())}
        if not self.runs:
            return rows
        runs = [{"seed": seed, "repeat": repeat, **self._run(fits)} for (seed, repeat), fits in self.runs.items()]
        summary: dict[str, Any] = {"runs": len(runs)}
        for name, values in pd.DataFrame(runs).drop(columns=["seed", "repeat"]).items():
            summary |= {name: values.mean(), f"{name}_sd": values.std()}
        return rows | {
            "runs": runs,
            "summary": [summary | self._overlap()],
            "intervals": list(_intervals(self.draws(weights), reference)),
            "sites": self._sites(),
        }

    def _run(self, fits: list[Fit]) -> dict[str, float]:
        found = run_scores(self.task, _part(fits, "test"), self.pooled)
        if len(validation := _part(fits, "validation")):
            name = self.task.main_score
            found = {f"validation_{name}": run_scores(self.task, validation, False)[name], **found}
        facts = pd.DataFrame([fit.facts for fit in fits]).filter([*_QUALITY, *_COSTS]).astype(float)
        return found | {name: values.max() if "memory" in name else values.mean() for name, values in facts.items()}

    def draws(self, weights: NDArray[np.float32]) -> dict[str, NDArray[np.float64]]:
        """For each metric [1 + draws]: its mean over the runs as measured, and then under each draw of the people."""
        weights = np.vstack([np.ones_like(weights[:1]), weights])
        runs = [
            _mean(
                [
                    weighted_scores(self.task, fold, weights)
                    for fold in folds_of(self.task, _part(fits, "test"), self.pooled)
                ]
            )
            for fits in self.runs.values()
        ]
        return _mean(runs) if runs else {}

    def _sites(self) -> list[dict[str, Any]]:
        sites = [_part(fits, "test").groupby("site") for fits in self.runs.values()]
        rows = [{"site": site, **site_scores(self.task, scans)} for run in sites for site, scans in run]
        return pd.DataFrame(rows).groupby("site", as_index=False).mean().to_dict("records") if rows else []

    def _overlap(self) -> dict[str, float]:
        """The share of patches kept, and their Dice coefficient between a fold's seeds and between a seed's folds."""
        facts = [fit.facts for fits in self.runs.values() for fit in fits if "kept" in fit.facts]
        found = {"patches_kept": [len(each["kept"]) / each["patches"] for each in facts]}
        for name, same in (("overlap", itemgetter("repeat", "fold")), ("fold_overlap", itemgetter("repeat", "seed"))):
            pairs = ((set(a["kept"]), set(b["kept"])) for a, b in combinations(facts, 2) if same(a) == same(b))
            found[name] = [2 * len(one & other) / max(len(one) + len(other), 1) for one, other in pairs]
        return {name: float(np.mean(values)) for name, values in found.items() if values}

    def _tuning(self) -> Iterator[dict[str, Any]]:
        final = [fit.facts for fit in self.stored if fit.facts["trial"] is None]
        chosen = {(facts["repeat"], facts["fold"]): facts["chosen"] for facts in final}
        for facts in (fit.facts for fit in self.stored if "merit" in fit.facts):
            yield {
                **{name: facts[name] for name in ("repeat", "fold", "trial")},
                "settings": json.dumps(facts["chosen"]),
                "validation": -facts["merit"] if self.task.lower_is_better else facts["merit"],
                "chosen": chosen.get((facts["repeat"], facts["fold"])) == facts["chosen"],
                "seconds": facts["seconds"],
            }


def _part(fits: list[Fit], part: str) -> pd.DataFrame:
    tables = [fit.predictions.assign(fold=fit.facts["fold"]) for fit in fits if fit.predictions is not None]
    joined = pd.concat(tables, ignore_index=True)
    return joined[joined["part"] == part]


def _mean(parts: list[dict[str, NDArray[np.float64]]]) -> dict[str, NDArray[np.float64]]:
    return {name: np.mean([part[name] for part in parts], axis=0) for name in parts[0]}


def _intervals(draws: Mapping[str, Any], reference: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for metric, values in draws.items():
        row = {"metric": metric, **dict(zip(("value", "lower", "upper"), _spread(values), strict=True))}
        if metric in reference:
            names = ("difference", "difference_lower", "difference_upper")
            row |= dict(zip(names, _spread(values - reference[metric]), strict=True))
        yield row


def _spread(values: NDArray[np.float64]) -> list[float]:
    return [values[0], *np.percentile(values[1:], [2.5, 97.5]).round(5) + 0.0]


def _failure(facts: Mapping[str, Any]) -> dict[str, Any]:
    where = {name: facts[name] for name in ("seed", "repeat", "fold", "trial")}
    stage = "training" if "error" in facts else "explaining"
    return where | {"stage": stage, "error": facts.get("error") or facts["explanation_error"]}
