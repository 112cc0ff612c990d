"""A benchmark's results as one figure."""

import numpy as np

from geosurf.benchmark.tables import Tables, reference_of
from geosurf.report.style import BLUE, GREY, PAGE_WIDTH, PALE, Picture, styled
from geosurf.tasks.base import Task


@styled
def plot_results(results: Tables) -> Picture:
    """A panel per task, with each model's runs as ticks, and their mean with its 95% interval over test people."""
    tasks = list(dict.fromkeys(results.summary["task"]))
    columns = 2 if len(tasks) > 1 else 1
    heights = [
        1.0 + 0.25 * max(np.sum(results.summary["task"] == task) for task in tasks[start : start + columns])
        for start in range(0, len(tasks), columns)
    ]
    figure = Picture(figsize=(PAGE_WIDTH, sum(heights) or 1), layout="constrained")
    if not tasks:
        figure.text(0.5, 0.5, "No run has finished.", ha="center")
        return figure
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for number, name in enumerate(tasks):
        task, axes = results.plan["tasks"][name], figure.add_subplot(grid[number])
        kind = Task.restore(task["task"])
        metric = kind.main_score
        rows = results.intervals[(results.intervals["task"] == name) & (results.intervals["metric"] == metric)]
        for place, row in enumerate(rows.itertuples()):
            colour = GREY if "settings" not in results.plan["models"][row.model] else BLUE
            runs = results.runs[metric][(results.runs["task"] == name) & (results.runs["model"] == row.model)]
            axes.plot([row.lower, row.upper], [place, place], color=colour, alpha=0.35, linewidth=4)
            axes.plot(runs, np.full(len(runs), place), "|", color=colour, markersize=9)
            axes.plot(row.value, place, "o", color=colour)
        for value in rows["value"][rows["model"] == reference_of(task)]:
            axes.axvline(value, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        if task["classes"]:
            axes.axvline(1 / len(task["classes"]), color=PALE, zorder=0)
        marks = ", simulated" * task["simulated"] + ", shuffled labels" * task["shuffled"]
        axes.set_yticks(range(len(rows)), rows["model"])
        axes.set(title=name + marks, ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlabel(
            f"Test {kind.score_names.get(metric, metric)}" + ("" if task["classes"] else f" of {kind.name}")
        )
    return figure
