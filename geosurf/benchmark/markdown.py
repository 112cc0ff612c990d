"""A benchmark's results as a Markdown page. Its first table follows table 2 of the X-SiT paper."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from geosurf.benchmark.tables import Tables, reference_of
from geosurf.tasks.base import Task

# A column's heading, factor and decimals.
Columns = Mapping[str, tuple[str, float, int]]
_SCORES: Columns = {
    "runs": ("Runs", 1, 0),
    "validation_balanced_accuracy": ("Bacc (V)", 100, 1),
    "balanced_accuracy": ("Bacc (T)", 100, 1),
    "f1": ("F1 (T)", 100, 1),
    "auc": ("AUC", 1, 3),
    "validation_mae": ("MAE (V)", 1, 2),
    "mae": ("MAE (T)", 1, 2),
    "r2": ("R²", 1, 3),
}
_DETAILS: Columns = {
    "within_site_auc": ("AUC within sites", 1, 3),
    "brier": ("Brier", 1, 3),
    "ece": ("ECE", 1, 3),
    "mass": ("Mass", 1, 2),
    "match": ("Match", 1, 2),
    "own_match": ("Own match", 1, 2),
    "deletion": ("Deletion", 1, 2),
    "patches_kept": ("Kept, %", 100, 0),
    "overlap": ("Overlap, %", 100, 0),
    "fold_overlap": ("Across folds, %", 100, 0),
    "seconds": ("Seconds", 1, 1),
    "memory_mb": ("MB", 1, 0),
    "gpu_memory_mb": ("GPU MB", 1, 0),
}
_PROTOCOLS = {
    "holdout": "one split into training, validation and test",
    "cross-validation": "{folds}-fold cross-validation",
    "leave-site-out": "each of {folds} sites left out in turn",
    "column": "the table's own split",
}
_MOST_SITES_SHOWN = 8
_LEGEND = (
    "Mean ± SD over runs (seeds and repeats), on validation (V) and test (T) people. Δ is the difference from "
    "the first baseline on the same test people, with its 95% interval. Seconds and MB are those of one fit."
)


def document(results: Tables) -> str:
    parts = ["# Benchmark", _text(results.plan["note"])]
    if results.pending:
        parts.append(f"**Unfinished:** {results.pending:,} fits have still to run. Only whole runs are counted.")
    for name, task in results.plan["tasks"].items():
        parts += [f"## {_text(name)}", _about(task), *_task_parts(results, name, task)]
    return "\n\n".join(filter(None, [*parts, _LEGEND])) + "\n"


def _about(task: Mapping[str, Any]) -> str:
    classes = ", ".join(f"{count:,} {label}" for label, count in zip(task["classes"], task["counts"], strict=True))
    facts = [
        f"{task['target']}{f' ({classes})' if classes else ''} from {', '.join(task['features'])} on {task['surface']}",
        f"{task['scans']:,} scans of {task['people']:,} people",
        _PROTOCOLS[task["protocol"]].format(**task) + f", {task['repeats']} times" * (task["repeats"] > 1),
        f"{task['budget']} tuning trials for each model" if task["budget"] > 1 else "no tuning",
        f"maps adjusted for {', '.join(task['adjust'])}" if task["adjust"] else "",
        f"mass by chance {task['chance_mass']:.2f}" if task["chance_mass"] else "",
    ]
    marks = "**Simulated data.** " * task["simulated"] + "**Shuffled labels:** expect chance. " * task["shuffled"]
    return marks + _text("; ".join(filter(None, facts))) + "."


def _task_parts(results: Tables, name: str, task: Mapping[str, Any]) -> Iterator[str]:
    summary, intervals, sites, failures = (
        table[table["task"] == name].set_index("model")
        for table in (results.summary, results.intervals, results.sites, results.failures)
    )
    if len(summary):
        columns = _score_columns(Task.restore(task["task"]), intervals["metric"].unique())
        scores = _cells(summary, columns, spread=True)
        for metric, rows in intervals.dropna(axis=1, how="all").groupby("metric", sort=False):
            if "difference" in rows:
                heading, factor, decimals = columns[metric]
                spans = factor * rows[["difference", "difference_lower", "difference_upper"]]
                texts = spans.map(f"{{:+.{decimals}f}}".format).apply(lambda row: "{} [{}, {}]".format(*row), axis=1)
                scores[f"Δ {heading.removesuffix(' (T)')}"] = texts.drop(reference_of(task), errors="ignore")
        yield _table(scores)
        yield _table(_cells(summary, _DETAILS, spread=False))
        yield from _shortcuts(intervals, task)
    if len(sites) and 1 < sites["site"].nunique() <= _MOST_SITES_SHOWN:
        yield from _by_site(sites.dropna(axis=1, how="all"), Task.restore(task["task"]))
    notes = [f"{model} is left out: {e['left_out']}." for model, e in task["entries"].items() if "left_out" in e]
    for model, rows in failures.groupby("model", sort=False):
        notes.append(f"{model} FAILED {len(rows)} times, first in {rows['stage'].iloc[0]}: {rows['error'].iloc[0]}")
    yield "\n".join(f"- {_text(note)}" for note in notes)


def _score_columns(task: Task, metrics: Sequence[str]) -> Columns:
    own = [name for name in metrics if name not in _SCORES]
    return {**_SCORES, **{name: (_text(task.score_names.get(name, name)), 1, 3) for name in own}}


def _shortcuts(intervals: pd.DataFrame, task: Mapping[str, Any]) -> Iterator[str]:
    rows = intervals[(intervals.index == "linear-covariates") & (intervals["metric"] == "auc")]
    if len(rows) and rows["lower"].item() > 0.5 and rows["value"].item() >= 0.6 and not task["shuffled"]:
        yield (
            f"**The covariates alone reach AUC {rows['value'].item():.2f}:** those of age, sex and site that the "
            "cohort has. A model of the maps can score by learning them in place of the target."
        )


def _by_site(sites: pd.DataFrame, task: Task) -> Iterator[str]:
    classify = bool(task.classes)
    names = (
        ["specificity", "sensitivity"] if classify else [name for name in (task.main_score, "bias") if name in sites]
    )
    sites, words = sites.reindex(columns=sites.columns.union(names)), {**task.score_names, "bias": "mean error"}
    factor, decimals = (100, 0) if classify else (1, 2)
    yield f"By site, {_text(' / '.join(words.get(name, name) for name in names))}{' in %' * classify}:"
    texts = sites[names].map(lambda value: _number(factor * value, decimals) or "–").agg(" / ".join, axis=1)
    share = ", " + (100 * sites["patient_share"]).map("{:.0f}% patients".format) if classify else ""
    heading = sites["site"].map(_text) + sites["scans"].map(" ({:.0f} scans".format) + share + ")"
    table = pd.DataFrame({"heading": heading, "text": texts}).pivot(columns="heading", values="text")
    yield _table(table.loc[sites.index.unique()])


def _cells(summary: pd.DataFrame, columns: Columns, *, spread: bool) -> pd.DataFrame:
    cells = pd.DataFrame(index=summary.index)
    for name, (heading, factor, decimals) in columns.items():
        if name in summary and summary[name].notna().any():
            shown = [name, f"{name}_sd"] if spread and f"{name}_sd" in summary else [name]
            rows = factor * summary[shown].to_numpy(dtype=float)
            cells[heading] = [" ± ".join(filter(None, (_number(value, decimals) for value in row))) for row in rows]
    return cells


def _number(value: float, decimals: int) -> str:
    return "" if pd.isna(value) else f"{value:.{decimals}f}"


def _table(cells: pd.DataFrame) -> str:
    """Padded, so that it also reads well in a terminal."""
    rows: list[Sequence[str]] = [["Model", *cells], *([_text(m), *row] for m, row in cells.fillna("").iterrows())]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _text(value: object) -> str:
    """Users' names and messages stay text: on one line, and with no markup."""
    return re.sub(r"([\\`*|<>\[\]&$~#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(value).split()))
