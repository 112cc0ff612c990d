"""The part of the cohort's report that sets the model's mean evidence beside the usual statistical map."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.hierarchy import readable
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.trained import TrainedModel
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report.page import Block, Image, Table, omitted
from geosurf.report.sampling import evenly_spaced
from geosurf.report.statistics import plot_group_map
from geosurf.report.style import PAGE_WIDTH, Picture, styled
from geosurf.report.surface import plot_surface
from geosurf.stats.covariates import Covariate, usual_covariates
from geosurf.stats.group_map import GroupMap
from geosurf.stats.linear_model import glm
from geosurf.tasks.base import Values

PERMUTATIONS = 500
_MOST_SCANS, _MOST_CLUSTERS = 1000, 8


def beside_glm(
    model: TrainedModel, cohort: Cohort, values: Values, feature: str, shown: tuple[str, NDArray[Any], str], target: Any
) -> list[Block]:
    """``shown`` is the title, map [V] and units of the mean evidence for ``target``. ``values`` are the targets."""
    title, evidence, units = shown
    try:
        result = _test(model, cohort, values, feature, target)
    except InputError as error:
        return [omitted(f"There is no statistical map to set beside it. {_without_ids(error, cohort)}")]
    place, formula = "vertex" if result.surface else "region", result.formula.replace("`", "")
    caption = (
        f"A linear model of {feature} at each {place} ({formula}; {result.n_scans:,} scans) asks where people differ, "
        "whereas the evidence shows what the model uses."
    )
    if result.surface is None:
        return [Image(plot_group_map(result), caption), *_clusters(result)]
    inside, areas = result.surface.mask, result.surface.vertex_areas
    if np.ptp(evidence[inside]) > 0:
        caption += (
            f" In size the two maps correlate at {np.corrcoef(np.abs([evidence, result.t])[:, inside])[0, 1]:.2f}."
        )
    if result.significant.any() and (sizes := np.abs(evidence) * areas).any():
        area, share = (each[result.significant].sum() / each[inside].sum() for each in (areas, sizes))
        caption += (
            f" The significant clusters, outlined in both, cover {area:.0%} of the {result.surface.structure} and "
            f"hold {share:.0%} of the evidence."
        )
    elif not result.significant.any():
        caption += " No cluster is significant."
    return [Image(_side_by_side(result, evidence, title, units), caption), *_clusters(result)]


def _test(model: TrainedModel, cohort: Cohort, values: Values, feature: str, target: Any) -> GroupMap:
    """The target's effect beside age, sex and site, or without those that hide it."""
    task = model.task
    rows = evenly_spaced(np.flatnonzero(task.known(values)), _MOST_SCANS)
    output, labels = task.explained(target).number, task.labels(values[rows]).numpy().reshape(len(rows), -1)
    name, test = (task.columns[output] if labels.shape[1] > 1 else task.name).replace("`", ""), None
    if task.classes:
        tested = pd.Series(np.array(list(map(str, task.classes)), object)[labels[:, 0]], dtype="category")
        if (counts := tested.value_counts()).min() < FEWEST_PEOPLE:
            raise InputError(f"It takes {FEWEST_PEOPLE} scans of each class, and {counts.idxmin()} has {counts.min()}.")
        test = f"`{name}`[{task.classes[output]}]" if output else None
    else:
        tested = pd.Series(labels[:, output if labels.shape[1] > 1 else 0], dtype=float)
    # A column that many lack would leave them out.
    usual = [
        each for each in usual_covariates(cohort, *task.columns) if Covariate(each).column(cohort).notna().mean() > 0.8
    ]
    scans, control = cohort[rows].assign(**{name: tested.array}), str(task.classes[0]) if task.classes else None
    options: dict[str, Any] = {
        "test": test,
        "control": control,
        "feature": feature,
        "permutations": PERMUTATIONS,
        "progress": False,
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return glm(scans, " + ".join([f"`{name}`", *usual]), **options)
        except InputError:
            return glm(scans, f"`{name}`", **options)


def _without_ids(error: InputError, cohort: Cohort) -> str:
    """The report names nobody, and an error about a cell does."""
    return "Run geosurf glm to see why." if str(error).partition(":")[0] in cohort.ids else str(error)


@styled
def _side_by_side(result: GroupMap, evidence: NDArray[Any], title: str, units: str) -> Picture:
    figure = Picture(figsize=(PAGE_WIDTH, 4.3))
    panels = [figure.add_axes((left, 0.17, 0.47, 0.76)) for left in (0.01, 0.52)]
    bars = [figure.add_axes((left, 0.11, 0.27, 0.025)) for left in (0.11, 0.62)]
    shared: dict[str, Any] = {"outlines": result.significant, "dpi": 150, "simulated": result.simulated}
    plot_surface(
        evidence,
        result.surface,
        axes=panels[0],
        colorbar=bars[0],
        title="Evidence: " + title.partition(", mean of")[0],
        units=units,
        **shared,
    )
    plot_group_map(result, axes=panels[1], colorbar=bars[1], units="t" if len(result.contrast) == 1 else "√F", **shared)
    return figure


def _clusters(result: GroupMap) -> list[Block]:
    if not len(found := result.clusters.head(_MOST_CLUSTERS)):
        return []
    places = [", ".join(map(readable, names.split(", "))) for names in found.get("regions", found["region"])]
    rows = pd.DataFrame({"Where": places} if any(places) else {"Cluster": range(1, len(found) + 1)}, found.index)
    if "area" in found:
        rows["Area"] = [f"{area:,.0f}" if area >= 100 else f"{area:.3g}" for area in found["area"]]
    rows["Peak t"], rows["Corrected p"] = found["peak"].map("{:.1f}".format), found["p"].map("{:.3f}".format)
    some = f" The first {len(found)} of {len(result.clusters):,}." * (len(found) < len(result.clusters))
    return [Table(rows, f"What is significant ({result.criterion}).{some}")]
