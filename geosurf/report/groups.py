"""Figures of the explanation space: its clusters, and how it compares with other spaces."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import dendrogram, leaves_list

from geosurf.anatomy.hierarchy import readable
from geosurf.report.sampling import evenly_spaced
from geosurf.report.style import BLUE, GREY, LOW_IS_RED, PAGE_WIDTH, PALE, Picture, colours, styled
from geosurf.tables.regions import kind_of, region_of

if TYPE_CHECKING:
    from geosurf.analysis.reference import Reference

MOST_ROWS, MOST_LABELS, MOST_BRANCHES = 1200, 60, 80
METRIC_NAMES = {
    "v_measure": "V-measure",
    "ami": "Adjusted mutual information",
    "homogeneity": "Homogeneity",
    "completeness": "Completeness",
    "ari": "Adjusted Rand index",
    "fmi": "Fowlkes-Mallows index",
    "silhouette": "Silhouette",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


@styled
def plot_cluster_map(reference: "Reference") -> Picture:
    """Each person's w-scores beside the dendrogram, their diagnosis and their cluster (explanation space, figure 3).

    A large cohort is thinned to 1,200 evenly spaced rows.

    Parameters
    ----------
    reference
        A fitted ``ExplanationSpace``'s ``reference_``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> figure = gs.report.plot_cluster_map(space.reference_)
    """
    rows = evenly_spaced(leaves_list(reference.linkage), MOST_ROWS)
    features = sorted(reference.selected, key=kind_of)
    labelled = len(features) <= MOST_LABELS
    figure = Picture(figsize=(PAGE_WIDTH, 7.4 if labelled else 5.6), layout="constrained")
    tree, strips, heat, side = figure.subplots(1, 4, width_ratios=[1.1, 0.45, 5.6, 1.9])
    _draw_dendrogram(tree, reference.linkage)

    people = reference.people[["cluster", "diagnosis"]].fillna("unknown")
    of_diagnosis, greys = colours(reference.diagnoses), map(str, np.linspace(0.8, 0.15, len(reference.cluster_names)))
    of_cluster = dict(zip(reference.cluster_names, greys, strict=True))
    bands = [(of_cluster[cluster], of_diagnosis.get(name, PALE)) for cluster, name in people.to_numpy()[rows]]
    strips.imshow([list(map(to_rgb, band)) for band in bands], aspect="auto", interpolation="nearest")
    strips.set(yticks=[])
    strips.set_xticks([0, 1], ["Cluster", "Diagnosis"], rotation=90, size=8)

    values = reference.w_scores[features].to_numpy()[rows]
    image = heat.imshow(values, cmap=LOW_IS_RED, vmin=-4, vmax=4, aspect="auto", interpolation="nearest")
    heat.set(yticks=[], xticks=[], xlabel="" if labelled else f"{len(features)} regional features")
    if labelled:
        heat.set_xticks(range(len(features)), [readable(region_of(name)) for name in features], rotation=90, size=6.5)
    counts = pd.Series(map(kind_of, features)).value_counts(sort=False)
    heat.vlines(counts.cumsum()[:-1] - 0.5, -0.5, len(rows) - 0.5, color="black", linewidth=0.8)
    kinds = heat.secondary_xaxis("top")
    kinds.set_xticks(counts.cumsum() - counts / 2 - 0.5, counts.index, size=8.5)
    for axes in (strips, heat, kinds):
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)

    side.set_axis_off()
    patches = [Patch(color=colour) for colour in of_diagnosis.values()]
    side.legend(patches, map(str, of_diagnosis), loc="upper center", ncols=2, columnspacing=1, handlelength=1)
    share = 0.7 / len(of_cluster)
    for place, (name, shade) in enumerate(of_cluster.items()):
        members = people.diagnosis[people.cluster == name].value_counts().sort_index()
        pie = side.inset_axes((0, 0.86 - (place + 1) * share, 1, 0.8 * share))
        pie.pie(members, colors=[of_diagnosis.get(each, PALE) for each in members.index], wedgeprops={"ec": "white"})
        pie.legend(
            [Patch(color=shade)],
            [f"{name}, {members.sum():,}"],
            loc="lower center",
            bbox_to_anchor=(0.5, 0.85),
            handlelength=1,
        )
    bar = side.inset_axes((0.1, 0.08, 0.8, 0.025))
    figure.colorbar(image, cax=bar, orientation="horizontal", extend="both", label="w-score", ticks=[-4, -2, 0, 2, 4])
    return figure.marked(reference.simulated)


def _draw_dendrogram(axes: Axes, linkage: NDArray[np.float64]) -> None:
    """The last merges, with each branch ending in the middle of the people it holds."""
    count = len(linkage) + 1
    tree = dendrogram(linkage, p=MOST_BRANCHES, truncate_mode="lastp", no_plot=True)
    sizes = np.array([1 if node < count else linkage[node - count, 3] for node in tree["leaves"]])
    # SciPy puts its leaves at 5, 15, 25, …
    places = np.interp(tree["icoord"], 5 + 10 * np.arange(len(sizes)), sizes.cumsum() - sizes / 2)
    axes.add_collection(LineCollection(list(np.stack([tree["dcoord"], places], axis=-1)), colors=GREY, linewidths=0.8))
    axes.set(xlim=(1.03 * linkage[-1, 2], 0), ylim=(count, 0))
    axes.set_axis_off()


@styled
def plot_spaces(comparison: pd.DataFrame) -> Picture:
    """How well clusters in each space follow the diagnoses of held-out people (explanation space, table 2).

    Parameters
    ----------
    comparison
        A fitted ``ExplanationSpace``'s ``reference_.comparison``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> figure = gs.report.plot_spaces(space.reference_.comparison)
    """
    spaces = list(dict.fromkeys(comparison.space))
    figure = Picture(figsize=(PAGE_WIDTH, 1.3 + 0.48 * len(spaces)), layout="constrained")
    for axes, (metric, name) in zip(figure.subplots(2, 4, sharey=True).flat, METRIC_NAMES.items(), strict=True):
        rows = comparison[comparison.metric == metric].set_index("space").reindex(spaces)
        axes.hlines(range(len(spaces)), rows.lower, rows.upper, color=BLUE, alpha=0.45, linewidth=3)
        axes.plot(rows.value, range(len(spaces)), "o", color=BLUE, markersize=5)
        axes.set_title(name.replace(" (", "\n(").replace(" inform", "\ninform"), size=9)
        axes.set_yticks(range(len(spaces)), spaces)
        axes.set_ylim(len(spaces) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=3)
        axes.grid(axis="y", color=PALE, linewidth=0.5)
        axes.set_axisbelow(True)
    return figure
