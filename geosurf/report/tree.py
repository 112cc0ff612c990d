"""One scan's way through a neural tree."""

from textwrap import fill

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import as_run
from geosurf.report.patches import draw_place, patch_name
from geosurf.report.sources import RunLike, one_scan
from geosurf.report.style import GREY, INK, PAGE_WIDTH, Picture, colours, styled


@styled
def plot_tree_path(run: RunLike, scan: Cohort) -> Picture:
    """The tree, with branches as wide as they are probable, and the patch behind each turn of the likeliest path.

    Parameters
    ----------
    run
        A run's folder, or a fitted estimator, with the head ``neural-tree``.
    scan
        A cohort of one scan.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier("sit-net", width=8, depth=1, options={"levels": 2}, max_epochs=1)
    >>> figure = gs.report.plot_tree_path(clf.fit(cohort, "diagnosis"), cohort[0])
    """
    model = as_run(run).model
    if (decision_path := getattr(model.net.head, "decision_path", None)) is None:
        raise InputError("A decision path needs a head that is a tree, such as that of the model sit-net.")
    surface, patches = model.net.surface, model.net.backbone.layout.vertices
    scan = one_scan(model, scan)
    with torch.no_grad():
        tokens = model.net.eval().encode(model.read(scan, [0]).to(model.device))
        path = decision_path(tokens)
    right, token, reach, way = (each[0].cpu().numpy() for each in (path.right, path.token, path.reach, path.likeliest))
    leaves, levels = path.leaves.cpu().numpy(), len(way) - 1

    nodes = np.arange(len(reach))
    depth = np.log2(nodes + 1).astype(int)
    places = np.stack([(nodes + 1.5 - 2**depth) / 2**depth, -depth], axis=1)
    figure = Picture(figsize=(PAGE_WIDTH, 5.2), layout="constrained")
    grid = figure.add_gridspec(2, levels, height_ratios=[2.3, 1])
    axes = figure.add_subplot(grid[0, :])
    branches = np.stack([places[(nodes[1:] - 1) // 2], places[1:]], axis=1)
    shades = [INK if node in way else "#b4bcc5" for node in nodes[1:]]
    axes.add_collection(LineCollection(list(branches), linewidths=0.5 + 7 * reach[1:], colors=shades, capstyle="round"))
    of_class = colours(model.classes)
    verdicts = [of_class[model.classes[best]] for best in leaves.argmax(axis=1)]
    axes.scatter(
        places[len(right) :, 0],
        places[len(right) :, 1],
        s=min(130, 3000 / len(leaves)),
        marker="s",
        c=verdicts,
        zorder=3,
    )
    leaf = leaves[way[-1] - len(right)]
    ending = f"{model.classes[leaf.argmax()]} {leaf.max():.0%}\nreached with {reach[way[-1]]:.0%}"
    axes.annotate(ending, places[way[-1]], (0, -10), textcoords="offset points", ha="center", va="top", size=8.5)
    axes.legend(
        [Patch(color=colour) for colour in of_class.values()], map(str, of_class), title="Leaf says", loc="upper left"
    )
    axes.text(1, 0, "Left: prototype not found\nRight: prototype found", ha="right", va="top", color=GREY, size=8.5)
    axes.set(xlim=(-0.04, 1.04), ylim=(-levels - 0.8, 0.3))
    axes.set_axis_off()

    for step, node in enumerate(way[:-1]):
        circle = {"boxstyle": "circle", "facecolor": "white", "edgecolor": INK}
        axes.text(places[node, 0], places[node, 1], str(step + 1), ha="center", va="center", bbox=circle)
        found = way[step + 1] == 2 * node + 2
        turn = f"found, {right[node]:.0%}" if found else f"not found, {1 - right[node]:.0%}"
        view = figure.add_subplot(grid[1, step])
        draw_place(view, surface, patches[token[node]])
        where = fill(patch_name(surface, patches[token[node]], scan.atlas), 130 // levels)
        view.set_title(f"{step + 1}. Prototype {turn}\n{where}", loc="center", size=8.5)
    return figure.marked(model.simulated or scan.simulated)
