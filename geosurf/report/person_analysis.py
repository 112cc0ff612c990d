"""The parts of a person's report that come from the analysis: findings in words, the group and similar cases."""

from typing import Any

import numpy as np
import pandas as pd

from geosurf.analysis.reference import Reference
from geosurf.analysis.result import PersonResult
from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.names import region_name
from geosurf.anatomy.regions import atlas_for
from geosurf.data.cohort import Cohort
from geosurf.models.trained import TrainedModel
from geosurf.report.findings import plot_findings
from geosurf.report.page import Bars, Block, Bullets, Image, Table, Text, omitted, percent
from geosurf.report.patches import numbered_patches
from geosurf.report.prognosis import plot_neighbours
from geosurf.report.style import LOW_IS_RED
from geosurf.report.surface import plot_surface

MOST_SENTENCES, MOST_CHANGES = 10, 8


def with_regional_probabilities(details: list[Block], person: PersonResult | None) -> list[Block]:
    """The analysis's probabilities beside the model's own, with what they share."""
    if person is None or person.probabilities is None:
        return details
    panels = {title: shares for block in details if isinstance(block, Bars) for title, shares in block.panels.items()}
    also = " and from the model's own evidence" * ("relevance" in person.w_scores)
    note = (
        f"The regional pattern is not an independent check: it comes from the same scan{also}, so agreement confirms "
        "nothing. Its probabilities are for the reference cohort's mix of diagnoses."
    )
    bars = Bars(panels | {"The regional pattern, from the same scan": person.probabilities})
    return [*(block for block in details if not isinstance(block, Bars)), bars, Text(note, "note")]


def finding_blocks(person: PersonResult, model: TrainedModel, scan: Cohort) -> list[Block]:
    sentences, blocks = person.sentences, list[Block]()
    if sentences or person.isolated:
        verdict = "more than chance" if person.beyond_chance else "no sign of disease by themselves"
        blocks.append(
            Text(
                f"Over this many regions, healthy people often have a deviation or two. Those below are {verdict}: "
                f"{percent(person.chance)} of controls have as much."
            )
        )
    if sentences:
        more = len(sentences) - MOST_SENTENCES
        blocks.append(Bullets(sentences[:MOST_SENTENCES] + [f"Milder ones that are not listed: {more}."] * (more > 0)))
        caption = "How far the abnormal regions are from comparable controls; the shaded range is usual."
        if person.findings.folded_into.notna().any():
            caption += " Those in bold stand for the ones under them."
        blocks.append(Image(plot_findings(person.findings), caption))
    else:
        blocks.append(Text(f"No region is abnormal in all of its measures ({', '.join(person.w_scores.columns)})."))
    blocks += [Text(person.isolated)] if person.isolated else []
    if not isinstance(model.net.surface, Cortex):
        blocks += _on_surface(person, model, scan)
    elif "volume" not in person.w_scores:
        blocks.append(omitted("Subcortical findings need volumes, from FreeSurfer's aseg.stats."))
    if "change" in person.omitted:
        return [*blocks, omitted(person.omitted["change"])]
    most = person.change.head(MOST_CHANGES)
    table = {"Region": most["name"], "Measure": most.kind}
    table |= {words: most[name].map("{:+.1f}".format) for words, name in (("First", "first"), ("Latest", "latest"))}
    table["Beyond controls' change"] = np.where(most.z.isna(), "not known", np.where(most.notable, "yes", "no"))
    return [*blocks, Table(pd.DataFrame(table), "The largest changes in w-score since this person's first scan.")]


def _on_surface(person: PersonResult, model: TrainedModel, scan: Cohort) -> list[Block]:
    """Where the regions are, on a surface whose names a reader may not know."""
    atlas = atlas_for(model.net.surface, scan.atlas)
    scores = person.w_scores[person.w_scores.index.isin(map(region_name, atlas.names))].dropna(axis=1, how="all")
    if scores.empty:
        return []
    maps = {kind.capitalize(): column for kind, column in scores.items()}
    options: dict[str, Any] = {
        "limits": (-4, 4),
        "cmap": LOW_IS_RED,
        "units": "standard deviations from comparable controls",
    }
    figure = plot_surface(
        maps, model.net.surface, atlas=atlas, outlines=numbered_patches(model.net.surface, atlas) or True, **options
    )
    return [Image(figure, "Each region against comparable controls: red is lower, or further inward.")]


def similar_blocks(person: PersonResult, reference: Reference) -> list[Block]:
    members, counts = reference.cluster_table.loc[person.cluster], person.neighbours.diagnosis.value_counts()
    blocks: list[Block] = [
        Text(
            f"This person is in the group named {person.cluster}, which in the reference cohort holds "
            f"{', '.join(f'{count:,} {name}' for name, count in members.items())}. The {len(person.neighbours)} most "
            f"similar people are {', '.join(f'{count} {name}' for name, count in counts.items())}."
        )
    ]
    if not reference.clusters_hold:
        blocks.append(Text("These groups change from one sample of people to the next, so they say little.", "caution"))
    if "neighbour_visits" in person.omitted:
        blocks.append(omitted(person.omitted["neighbour_visits"]))
    else:
        caption = "How the most similar people went on."
        if len(person.projection):
            caption += f" The projection goes by {person.projection_basis}. It is no forecast."
        blocks.append(Image(plot_neighbours(person), caption))
    table = person.neighbours[["pseudonym", "diagnosis", "cluster"]].assign(
        distance=person.neighbours.distance.map("{:.1f}".format)
    )
    table = table.set_axis(["Case", "Diagnosis", "Group", "Distance"], axis=1).fillna("unknown")
    return [*blocks, Table(table, "The most similar people, nearest first, under pseudonyms.")]
