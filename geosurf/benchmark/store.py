"""A benchmark's folder, which several jobs may fill at once. Each fit is written whole or not at all."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from geosurf.errors import StoreError
from geosurf.io import write_table
from geosurf.storage import MARKER, check_free, new_file, open_store, write_manifest

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Fit:
    """One model trained once."""

    facts: dict[str, Any]
    """What was trained, what it cost, and how good its explanations are; or the ``error`` that ended it."""
    predictions: pd.DataFrame | None = None
    """A row per held-out scan: ``row``, ``person``, ``site``, ``truth``, ``part``, ``output_0``, ``output_1``…"""
    history: pd.DataFrame | None = None

    def write_into(self, folder: Path) -> None:
        if self.predictions is not None:
            self.predictions.to_parquet(folder / "predictions.parquet")
        if self.history is not None:
            write_table(self.history, folder / "history.csv")
        write_manifest(folder, "fit", FORMAT_VERSION, self.facts)

    @classmethod
    def load(cls, folder: Path) -> "Fit":
        with open_store(folder, "fit", FORMAT_VERSION) as facts:
            scored = "error" not in facts and facts["trial"] is None
            return cls(facts, pd.read_parquet(folder / "predictions.parquet") if scored else None)


def entry_folder(out: Path, task: str, task_digest: str, model: str, model_digest: str) -> Path:
    """Where one model's fits on one task lie. The digests in the names keep any other version's fits apart."""
    return out / "fits" / _folder_name(task, task_digest) / _folder_name(model, model_digest)


def fit_name(repeat: int, fold: int, seed: int, trial: int | None = None) -> str:
    return f"repeat{repeat}-fold{fold}-" + (f"seed{seed}" if trial is None else f"trial{trial}")


def _folder_name(name: str, digest: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}.{hashlib.sha256((name + digest).encode()).hexdigest()[:10]}"


def read_plan(out: Path) -> dict[str, Any]:
    """``tasks`` and ``models`` by name, each with its ``digest``; a task's ``entries`` list the fits that it needs."""
    with open_store(out, "benchmark", FORMAT_VERSION) as stored:
        for task in stored["tasks"].values():
            task.setdefault("task", _task_of_format_1(task))
        return {name: stored[name] for name in ("tasks", "models", "note")}


def _task_of_format_1(task: Mapping[str, Any]) -> dict[str, Any]:
    classes = {"kind": "classification", "names": task["classes"], "has_control": task["control"] is not None}
    return {"columns": [task["target"]], **(classes if task["classes"] else {"kind": "regression"})}


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """The only right to change the folder's plan and tables."""
    try:
        with FileLock(out / ".lock"):
            yield
    except OSError as error:
        raise StoreError(f"Could not write {out}: {error}. Finished fits are kept.") from error


def record_plan(out: Path, plan: Mapping[str, Any], *, overwrite: bool) -> None:
    """Add tasks and models to the folder. With ``overwrite`` the planned fits start again, and outdated ones go."""
    if out.is_file():
        raise StoreError(f"{out} is a file, but this result is a folder. Choose another name.")
    # Another job may be making the folder at this moment, and its marker comes first.
    if any(out.glob("*")) and not (out / MARKER).exists():
        raise StoreError(f"{out} holds files that geosurf did not write. Choose a new or empty folder.")
    if (out / MARKER).exists() and (out / MARKER).stat().st_size:
        raise StoreError(f"{out} holds another kind of geosurf result. Choose a new or empty folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()
    except OSError as error:
        raise StoreError(f"Could not write {out}: {error}.") from error
    with locked(out):
        earlier = read_plan(out) if (out / "benchmark.json").exists() else {"tasks": {}, "models": {}}
        changed = {
            kind: [name for name, old in earlier[kind].items() if _differs(old, plan[kind].get(name, old))]
            for kind in ("tasks", "models")
        }
        if not overwrite and (named := [f"the {kind[:-1]} {name}" for kind in changed for name in changed[kind]]):
            raise StoreError(
                f"{out} holds results of another version of {', '.join(named)}: the suite, the cohort or the code has "
                "changed since. Choose another --out, or start these fits again with --overwrite (overwrite=True)."
            )
        tasks, discarded = dict(earlier["tasks"]), []
        for name, task in earlier["tasks"].items():
            again = plan["tasks"].get(name, {}).get("entries", {}) if overwrite else {}
            for model in list(task["entries"]):
                if name in changed["tasks"] or model in changed["models"] or model in again:
                    digest = earlier["models"][model]["digest"]
                    discarded.append(entry_folder(out, name, task["digest"], model, digest))
                    del task["entries"][model]
        for name, task in plan["tasks"].items():
            tasks[name] = {**task, "entries": tasks.get(name, {}).get("entries", {}) | task["entries"]}
        _discard(discarded)
        content = {"tasks": tasks, "models": earlier["models"] | plan["models"], "note": plan["note"]}
        with new_file(out / "benchmark.json", overwrite=True, own_part=True) as path:
            path.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def _differs(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """``sources`` are digests of the user's code and files. Those that the earlier plan recorded are compared."""
    sources = new.get("sources", {})
    return old["digest"] != new["digest"] or any(
        sources.get(name) != each for name, each in old.get("sources", {}).items()
    )


def _discard(entries: list[Path]) -> None:
    """Remove the fits in these folders, finished or not, and leave whatever the user has put beside them."""
    markers = [marker for entry in entries for marker in entry.glob(f"*repeat*-fold*/{MARKER}")]
    for marker in markers:
        if not marker.parent.name.startswith("."):
            check_free(marker.parent, overwrite=True, own_part=True)
    for marker in markers:
        shutil.rmtree(marker.parent)
    for entry in entries:
        with suppress(OSError):
            entry.rmdir()
