"""X-SiT's figures: where a model finds its evidence, and the training patches that it reasons from."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.cohort import Cohort
from geosurf.data.targets import distinct_labels, match_label
from geosurf.errors import InputError
from geosurf.explanation.explanation import Explanation
from geosurf.heads.base import Head
from geosurf.models.run import Run, as_run
from geosurf.models.trained import TrainedModel
from geosurf.report.maps import colour_scale, density, density_units
from geosurf.report.measures import Measure
from geosurf.report.patches import draw_close_up, draw_place, patch_name
from geosurf.report.sources import RunLike, one_scan
from geosurf.report.style import LOW_IS_RED, PAGE_WIDTH, Picture, styled
from geosurf.report.surface import plot_surface


def plot_activation(explanation: Explanation, groups: ArrayLike | None = None, *, title: str | None = None) -> Picture:
    """Where the evidence lies (X-SiT, figure 3): one person's, the mean of several, or the mean of each of ``groups``.

    With the PSP head's own evidence, this is the weighted similarity to the prototypes.

    Parameters
    ----------
    explanation
        From a fitted estimator's ``explain``.
    groups
        [scans] a label for each.
    title
        The figure's.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> figure = gs.report.plot_activation(clf.explain(cohort), cohort.column("diagnosis"))
    """
    maps = density(explanation)
    if groups is None:
        rows = {"" if len(maps) == 1 else f"Mean of {len(maps):,} scans": maps.mean(axis=0)}
    else:
        labels = np.asarray(groups, dtype=object)
        if labels.shape != (len(maps),):
            raise InputError(
                f"groups needs a label for each of the {len(maps):,} scans; got shape {list(labels.shape)}."
            )
        members = {label: labels == label for label in distinct_labels(labels)}
        rows = {f"{label}, mean of {own.sum():,} scans": maps[own].mean(axis=0) for label, own in members.items()}
    units = density_units(explanation)
    return plot_surface(rows, explanation.surface, title=title, units=units, simulated=explanation.simulated)


def plot_prototypes(run: RunLike, feature: str | None = None, *, difference: bool = False) -> Picture:
    """Each class's prototypes stitched together, beside the mean control; unused patches are grey (X-SiT, figure 4).

    Parameters
    ----------
    run
        A whole run's folder, or a fitted estimator, whose head has prototypes.
    feature
        The map that is drawn, in its own units; by default thickness, or else the first.
    difference
        Subtract the mean control, in place of showing it.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> figure = gs.report.plot_prototypes(clf, difference=True)
    """
    run = as_run(run)
    table, sources = _prototypes(run)
    net, measure = run.model.net, Measure.of(run.model, feature)
    channel, usual, patches = measure.channel, measure.usual, net.backbone.layout.vertices
    rows: dict[str, NDArray[Any]] = {}
    if (found := run.model.subtypes) and found.split:
        titles = np.array(found.titles, dtype=object)[table.subtype]
        table = table.assign(label=table.label.where(table.label == run.model.control, titles))
    for label, used in table[table.weight > 0].groupby("label", sort=False, dropna=False):
        vertices, values = patches[used.patch], sources[used.index, :, channel]
        total, count = (
            np.bincount(vertices[vertices >= 0], each, len(usual)) for each in (values[vertices >= 0], None)
        )
        stitched = total / np.where(count > 0, count, np.nan)
        rows[f"Prototypes of {label}" if pd.notna(label) else "Prototypes"] = stitched - usual * difference
    if difference:
        return measure.plot_differences(rows)
    rows[measure.baseline.replace("the m", "M", 1)] = usual
    units, cmap = measure.name + measure.bracketed_units, LOW_IS_RED if usual.min() < 0 else None
    return plot_surface(rows, net.surface, units=units, cmap=cmap, simulated=run.model.simulated)


@styled
def plot_looks_like(
    run: RunLike, scan: Cohort, target: Any = None, *, most: int = 5, feature: str | None = None
) -> Picture:
    """This patch looks like that one (X-SiT, figure 1): the patches of one ``scan`` that add most to ``target``.

    Where the head has prototypes of several classes at a place, the likeliest other one is shown too.

    Parameters
    ----------
    run
        A whole run's folder, or a fitted estimator, whose head has prototypes.
    scan
        A cohort of one scan.
    target
        By default the likeliest class that has prototypes.
    most
        How many patches are drawn at most.
    feature
        The map that is drawn; by default thickness, or else the first.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> figure = gs.report.plot_looks_like(clf, cohort[0], most=2)
    """
    run = as_run(run)
    table, sources = _prototypes(run)
    model, measure = run.model, Measure.of(run.model, feature)
    channel, usual = measure.channel, measure.usual
    surface, patches, scan = model.net.surface, model.net.backbone.layout.vertices, one_scan(model, scan)
    output = model.predict(scan)[0]
    if model.classes:
        likely = [model.classes[index] for index in np.argsort(-output)]
    else:
        likely = _ends(model)[:: 1 if output[0] < model.task.explained().offset else -1]
    labels = [label for label in likely if (table.label == label).any()] or likely
    target = labels[0] if target is None else match_label(target, labels)

    with torch.no_grad():
        tokens, head = model.net.encode(model.read(scan, [0]).to(model.device)), model.net.head
        evidence = head.evidence(tokens, model.classes.index(target) if model.classes else 0)
        # A tree looks for a prototype anywhere; other heads compare it with the patch at its own place.
        is_tree = hasattr(head, "decision_path")
        matched = head.decision_path(tokens).token[0].cpu().numpy() if is_tree else table.patch
    table = table.assign(matched=matched)
    if model.subtypes:
        table = _of_nearest_subtypes(table, model, scan, target)
    table["adds"] = table.weight if evidence is None else evidence.local[0].cpu().numpy()[table.matched]
    if evidence is not None and not model.classes:
        table["adds"] *= model.task.explained().scale * (-1 if target == _ends(model)[0] else 1)
    best = table[(table.weight > 0) & ((table.label == target) | table.label.isna())]
    best = best.sort_values(["adds", "weight"], ascending=False).drop_duplicates("matched").head(most)
    alike = (best.adds > 0).any()
    best = best[best.adds > 0] if alike else best

    own = measure.deviation(scan)
    rows = {"This person": [(patches[at], own[patches[at]]) for at in best.matched]}
    decides = head.prototypes_decide
    likeness = f"{'looks like' if alike else 'is unlike'} this prototype of" if decides else "An example of"
    pairs = {f"{likeness} {target}": best}
    for rival in [label for label in labels if label != target and alike and not is_tree][:1]:
        theirs = table[table.label == rival].drop_duplicates("patch").reset_index().set_index("patch", drop=False)
        if best.patch.isin(theirs.index).all():
            words = f"{'rather than this one' if decides else 'An example'} of {rival}"
            pairs[words] = theirs.loc[best.patch].set_index("index")
    for words, chosen in pairs.items():
        rows[words] = [(patches[at], sources[row, :, channel] - usual[patches[at]]) for row, at in chosen.patch.items()]
    scale = colour_scale([values for row in rows.values() for _, values in row], signed=True, cmap=LOW_IS_RED)

    height = 2.2 + 1.1 * len(rows)
    figure = Picture(figsize=(PAGE_WIDTH, height))
    grid = figure.add_gridspec(
        1 + len(rows), most, left=0.15, right=0.99, top=1 - 0.6 / height, bottom=0.65 / height, hspace=0.06
    )
    for column, (at, adds) in enumerate(zip(best.matched, best.adds, strict=True)):
        axes = figure.add_subplot(grid[0, column])
        draw_place(axes, surface, patches[at])
        share = f"weight {adds:.2g}" if evidence is None else f"{adds:+.2g} to {target}"
        lines = (fill(each, 23) for each in (patch_name(surface, patches[at], scan.atlas), share))
        axes.set_title("\n".join(lines), loc="center", size=8, pad=3)
        for row, (words, close_ups) in enumerate(rows.items(), 1):
            axes = figure.add_subplot(grid[row, column])
            draw_close_up(axes, surface, *close_ups[column], scale)
            if not column:
                figure.text(0.005, axes.get_position().intervaly.mean(), fill(words, 17), va="center")
    bar = figure.add_axes((0.42, 0.45 / height, 0.3, 0.1 / height))
    figure.colorbar(scale, cax=bar, orientation="horizontal", extend="both", label=measure.difference)
    return figure.marked(model.simulated or scan.simulated)


def _prototypes(run: Run) -> tuple[pd.DataFrame, NDArray[np.float32]]:
    if run.prototypes is None or run.prototype_maps is None or isinstance(run.model.net.surface, RegionSurface):
        raise InputError(why_no_prototypes(run))
    table = run.prototypes[["patch", "label", "weight"]]
    if run.model.subtypes and (kinds := run.model.net.head.subtypes()):
        table = table.assign(subtype=kinds.of_prototype.cpu().numpy())
    if not run.model.classes and (table.patch.value_counts() == 2).all():
        table = table.assign(label=np.array(_ends(run.model))[table.groupby("patch").cumcount()])
    return table, run.prototype_maps


def _of_nearest_subtypes(table: pd.DataFrame, model: TrainedModel, scan: Cohort, target: Any) -> pd.DataFrame:
    """Each class's prototypes of the subtype nearest to the scan, and the controls' that stand against ``target``."""
    scores = pd.Series(model.subtype_scores(scan)[0])
    nearest = scores.groupby(model.require_subtypes().numbers).idxmax()
    against = nearest.get(model.classes.index(target), scores.idxmax())
    return table[np.where(table.label == model.control, table.subtype == against, table.subtype.isin(nearest))]


def mean_of_several(head: Head) -> str:
    """A sentence for a caption, if the head keeps more than the one patch that is shown."""
    count = getattr(head, "people", 1)
    return f" Each is the nearest of {count} people's patches, whose mean the model keeps." * (count > 1)


def _ends(model: TrainedModel) -> list[str]:
    """What a regression's two prototypes at a place stand for."""
    name = str(model.task.explained().label).removeprefix("the ")
    return [f"low {name}", f"high {name}"]


def why_no_prototypes(run: Run) -> str:
    if run.model.net.head.prototypes() is None:
        return "Prototypes need a head that has them, such as that of the model xsit."
    if isinstance(run.model.net.surface, RegionSurface):
        return "Pictures of prototypes need maps, and this model was trained on regional tables."
    return "Prototypes are patches of training scans, so they need the whole run folder, not model/ alone."
