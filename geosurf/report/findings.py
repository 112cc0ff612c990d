"""The hierarchy of one person's findings."""

from collections.abc import Iterator

import pandas as pd

from geosurf.analysis.findings import ABNORMAL
from geosurf.anatomy.hierarchy import CHILDREN, ancestors, readable
from geosurf.errors import InputError
from geosurf.report.style import GREY, INK, PAGE_WIDTH, PALE, Picture, colours, styled

MARKERS = "osD^vP"


@styled
def plot_findings(findings: pd.DataFrame, most: int = 18) -> Picture:
    """Abnormal regions under the concepts that hold them, with their w-scores (explanation space, figure 7).

    Parameters
    ----------
    findings
        A person's ``findings`` from the analysis, or the result of ``describe``. Those that the text reports are bold.
    most
        How many are drawn at most.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> figure = gs.report.plot_findings(gs.analysis.describe({"volume:lh_hippocampus": -3.4}))
    """
    if findings.empty:
        raise InputError("There are no findings to draw: no region is abnormal.")
    kinds = findings.loc[:, "sentence":].columns[1:]
    drawn = findings.sort_values("shown", ascending=False, kind="stable").head(most).set_index("region")
    needed = {each for region in drawn.index for each in (region, *ancestors(region))}
    outside = [region for region in drawn.index if not ancestors(region) and region != "brain"]
    rows = [each for root in ("brain", *outside) for each in _walk(root, needed)]

    figure = Picture(figsize=(PAGE_WIDTH, 1.0 + 0.215 * len(rows)), layout="constrained")
    tree, axes = figure.subplots(1, 2, sharey=True, width_ratios=[1.65, 1])
    for row, region in enumerate(rows):
        above = ancestors(region)
        indent = 0.038 * len(above)
        if above:
            tree.plot([indent - 0.03] * 2 + [indent - 0.008], [rows.index(above[0]) + 0.45, row, row], color=PALE, lw=1)
        reported = region in drawn.index and drawn.shown[region]
        words = readable(region) + (f": {drawn.severity[region]}, {drawn.direction[region]}" if reported else "")
        colour = INK if region in drawn.index else GREY
        tree.text(
            indent,
            row,
            words,
            va="center",
            color=colour,
            weight="bold" if reported else None,
            size=8.5,
            in_layout=False,
        )
    tree.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), yticks=[])
    tree.set_axis_off()

    places = [rows.index(region) for region in drawn.index]
    axes.axvspan(-ABNORMAL, ABNORMAL, color=PALE, alpha=0.5, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.6)
    for place in places:
        axes.axhline(place, color=PALE, linewidth=0.5, zorder=0)
    marks = [
        axes.scatter(drawn[kind], places, color=colour, marker=MARKERS[number % len(MARKERS)], s=26, zorder=3)
        for number, (kind, colour) in enumerate(colours(kinds).items())
    ]
    axes.legend(
        marks,
        kinds,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=min(len(kinds), 3),
        handletextpad=0.1,
        columnspacing=0.8,
    )
    axes.set_xlabel("Standard deviations from controls (w-score)")
    axes.spines["left"].set_visible(False)
    return figure


def _walk(region: str, needed: set[str]) -> Iterator[str]:
    if region in needed:
        yield region
        for child in CHILDREN.get(region, ()):
            yield from _walk(child, needed)
