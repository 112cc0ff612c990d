"""The parts of a person's report that show the model's reasons: its evidence and its prototypes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import Cortex
from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.regions import region_sums
from geosurf.attribution.cohort import covariate_evidence
from geosurf.data.cohort import Cohort
from geosurf.explanation.explanation import Explanation
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.page import Block, Image, Text, Viewer, omitted
from geosurf.report.prototypes import density, density_units, plot_activation, plot_looks_like, why_no_prototypes
from geosurf.report.sources import (
    NEEDS_CORTEX,
    mean_person,
    shown_feature,
)
from geosurf.report.style import LOW_IS_RED
from geosurf.report.surface import plot_surface
from geosurf.report.tree import plot_tree_path
from geosurf.report.viewer import plot_surface_3d


def _deviation(model: TrainedModel, scan: Cohort) -> NDArray[np.float32]:
    channel = shown_feature(model)[0]
    return (model.read(scan, [0])[0, :, channel] - model.net.normalisation.mean[:, channel].cpu()).numpy()


def plain_facts(model: TrainedModel, scan: Cohort, explanation: Explanation, output: NDArray[np.float64]) -> list[str]:
    """What can be said without an analysis."""
    surface = model.net.surface
    if not isinstance(surface, Cortex):
        return []
    facts = []
    sums = region_sums(np.stack([explanation.maps[0], _deviation(model, scan) * surface.vertex_areas]), surface)
    evidence, deviation = (
        pd.Series(row, list(map(readable, sums.names))) for row in (sums.sums[0], sums.sums[1] / sums.sizes)
    )
    against = bool(model.classes) and model.classes[output.argmax()] != explanation.target
    evidence, words = (-evidence, "speak most against") if against else (evidence, "add most to")
    if len(most := evidence[evidence > 0].nlargest(3)):
        facts.append(f"The regions that {words} {explanation.target}: {', '.join(most.index)}.")
    _, name, units = shown_feature(model)
    furthest = ", ".join(f"{region} {deviation[region]:+.2f}" for region in deviation.abs().nlargest(3).index)
    return [*facts, f"Where {name} differs most from {mean_person(model)}{units}: {furthest}."]


def evidence_blocks(model: TrainedModel, scan: Cohort, explanation: Explanation) -> list[Block]:
    if not isinstance(model.net.surface, Cortex):
        return [omitted(NEEDS_CORTEX)]
    _, name, units = shown_feature(model)
    deviation = plot_surface(
        _deviation(model, scan), units=f"{name} minus {mean_person(model)}{units}", signed=True, cmap=LOW_IS_RED
    )
    meaning = "speaks for" if model.classes else "raises the predicted"
    return [
        Image(
            plot_activation(explanation),
            f"The model's evidence: red {meaning} {explanation.target}, blue the opposite. The scale is this person's "
            "own, so faint evidence looks as strong as any.",
        ),
        _shares(model, scan, explanation),
        Viewer(plot_surface_3d(density(explanation)[0], units=density_units(explanation)), "The evidence again."),
        Image(deviation, f"The measurement itself: red is lower {name} than in {mean_person(model)}."),
    ]


def _shares(model: TrainedModel, scan: Cohort, explanation: Explanation) -> Text:
    """How much of the output the map shows, and how much belongs to no place."""
    values, rest = explanation.maps[0], explanation.remainder[0]
    kind = "value" if not model.classes else "score" if model.net.head.output == "logits" else "probability"
    parts = {"the red cortex": values.clip(min=0).sum(), "the blue": values.clip(max=0).sum()}
    if explanation.method == "evidence":
        covariates = covariate_evidence(model, scan, explanation.target).iloc[0]
        parts |= {f"the whole cortex's {name}": value for name, value in covariates.items()}
        rest -= covariates.sum()
    decimals = max(0, 2 - int(np.floor(np.log10(max(map(abs, parts.values())) or 1))))
    return Text(
        f"The {kind} of {explanation.output[0]:.{decimals}f} for {explanation.target} is the sum of "
        f"{', '.join(f'{value:+z.{decimals}f} from {name}' for name, value in parts.items())}, and "
        f"{rest:+z.{decimals}f} that no map can show, such as the model's offset."
    )


def prototype_blocks(run: Run, scan: Cohort) -> list[Block]:
    if not isinstance(run.model.net.surface, Cortex):
        return [omitted(NEEDS_CORTEX)]
    blocks: list[Block] = []
    if hasattr(run.model.net.head, "decision_path"):
        blocks.append(
            Image(
                plot_tree_path(run, scan), "This person's way through the model's tree, and the patch behind each turn."
            )
        )
    if run.prototypes is None:
        return [*blocks, omitted(why_no_prototypes(run))]
    caption = (
        "The patches that weigh most, beside the real training patches that the model compares them with. It compares "
        "encodings of the patches, so their likeness can be one of overall level more than of fine detail."
    )
    return [*blocks, Image(plot_looks_like(run, scan), caption)]
