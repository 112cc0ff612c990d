"""The parts of a person's report that show the model's reasons: its evidence and its prototypes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.features import spoken
from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.regions import region_sums
from geosurf.attribution.cohort import covariate_evidence
from geosurf.data.cohort import Cohort
from geosurf.explanation.explanation import Explanation
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.measures import Measure, region_means
from geosurf.report.page import Bars, Block, Image, Text, Viewer, omitted
from geosurf.report.patches import numbered_patches
from geosurf.report.prototypes import mean_of_several, plot_looks_like, why_no_prototypes
from geosurf.report.style import LOW_IS_RED
from geosurf.report.surface import plot_surface
from geosurf.report.tasks.base import Output, Sections, TaskPages
from geosurf.report.tree import plot_tree_path
from geosurf.report.viewer import can_be_turned, plot_surface_3d

MAPS = "the scan"


def plain_facts(
    pages: TaskPages, scan: Cohort, explanations: list[Explanation], output: Output, *, regions: bool
) -> list[str]:
    """What the model's evidence says: about covariates and, with ``regions``, about places."""
    model, facts = pages.model, []
    surface, measure = model.net.surface, Measure.of(model)
    for explanation in explanations:
        sums, target = region_sums(explanation.maps, surface, scan.atlas), explanation.target
        against = pages.leans_against(output, target)
        evidence = pd.Series(sums.sums[0], list(map(readable, sums.names))) * (-1 if against else 1)
        if regions and len(most := evidence[evidence > 0].nlargest(3)):
            words = f"{'against' if against else 'for'} {'' if pages.task.classes else 'a rise in '}{target}"
            facts.append(f"The regions with the most evidence {words}: {', '.join(most.index)}.")
        if model.covariates is not None:
            shares = shares_of(evidence_parts(model, scan, explanation).iloc[0]).drop(MAPS)
            sources = ", ".join(shares.index)
            facts.append(f"{shares.sum():.0%} of the evidence on {target} is from {sources}, not the scan.")
    if not regions:
        return facts
    if isinstance(surface, RegionSurface):
        scores = pd.Series(_standard_scores(model, scan)[surface.cells], surface.measures)
        furthest = ", ".join(f"{spoken(name)} ({scores[name]:+.1f} SD)" for name in scores.abs().nlargest(3).index)
        return [*facts, f"The measures furthest from {measure.baseline}: {furthest}."]
    deviation = region_means(measure.deviation(scan), surface, scan.atlas)
    furthest = ", ".join(
        f"{readable(region)} ({size:.2g}{measure.units} {measure.high if deviation[region] > 0 else measure.low})"
        for region, size in deviation.abs().nlargest(3).items()
    )
    return [*facts, f"Where this {surface.structure} differs most from {measure.baseline}: {furthest}."]


def evidence_parts(model: TrainedModel, scans: Cohort, explanation: Explanation) -> pd.DataFrame:
    """[scans, 1 + covariates] what the scan as a whole, and each covariate that is an input, adds to the output."""
    assert model.covariates is not None
    added, names = covariate_evidence(model, scans, explanation.target), model.covariates.covariates
    given = added[[each.name for each in names]]
    return given.assign(**{MAPS: explanation.maps.sum(axis=1) + added.drop(columns=list(given)).sum(axis=1)})


def shares_of(parts: pd.Series) -> pd.Series:
    """Each part's size over the sum of the sizes, the largest first."""
    return (parts.abs() / (parts.abs().sum() or 1)).sort_values(ascending=False)


def evidence_blocks(pages: TaskPages, scan: Cohort, explanations: list[Explanation]) -> list[Block]:
    model, blocks = pages.model, list[Block]()
    surface, measure = model.net.surface, Measure.of(model)
    for explanation in explanations:
        caption = (
            f"The model's evidence: red {pages.effect(explanation.target)}, blue the opposite. The scale is this "
            "person's own, so faint evidence looks as strong as any."
        )
        blocks += [
            Image(plot_surface(explanation, outlines=numbered_patches(surface, scan.atlas)), caption),
            _sum(model, scan, explanation),
        ]
        if model.covariates is not None:
            shares = shares_of(evidence_parts(model, scan, explanation).iloc[0])
            blocks.append(Bars({f"Each source's share of the evidence on {explanation.target}": shares}))
    if can_be_turned(surface):
        blocks.append(Viewer(plot_surface_3d(explanations[0]), "The evidence again.", surface.structure))
    if not isinstance(surface, RegionSurface):
        return [*blocks, Image(measure.plot_differences(measure.deviation(scan), scan.simulated), measure.caption)]
    # Regions differ too much in size, and kinds in their units, to share a scale in those.
    kinds, units = dict(zip(surface.kinds, _standard_scores(model, scan).T, strict=True)), f"SD from {measure.baseline}"
    figure = plot_surface(kinds, surface, units=units, signed=True, cmap=LOW_IS_RED, simulated=scan.simulated)
    return [*blocks, Image(figure, f"The measurements themselves: red is lower than {measure.baseline}, blue higher.")]


def _standard_scores(model: TrainedModel, scan: Cohort) -> NDArray[np.float32]:
    """[regions, kinds] a table's measures in SD of the training people, and NaN where a region lacks a kind."""
    layer, surface = model.net.normalisation, scan.surface
    assert isinstance(surface, RegionSurface)
    scores = np.full(layer.mean.shape, np.nan, np.float32)
    scores[surface.cells] = ((model.read(scan, [0])[0] - layer.mean.cpu()) / layer.scale.cpu()).numpy()[surface.cells]
    return scores


def _sum(model: TrainedModel, scan: Cohort, explanation: Explanation) -> Text:
    """The output as the sum of its parts."""
    values, rest, structure = explanation.maps[0], explanation.remainder[0], model.net.surface.structure
    parts = {"the red places": values.clip(min=0).sum(), "the blue": values.clip(max=0).sum()}
    inputs = [each.name for each in model.covariates.covariates] if model.covariates is not None else []
    for name, value in covariate_evidence(model, scan, explanation.target).iloc[0].items():
        if name in inputs or explanation.method == "evidence":
            parts[name if name in inputs else f"the whole {structure}'s {name}"] = value
            rest -= value
    kind = "probability" if model.net.head.output == "probabilities" else "score"
    decimals = max(0, 2 - int(np.floor(np.log10(max(map(abs, parts.values())) or 1))))
    parts = {name: value for name, value in parts.items() if round(value, decimals)} or parts
    return Text(
        f"The model's {kind} of {explanation.output[0]:.{decimals}f} for {explanation.target} is the sum of "
        f"{', '.join(f'{value:+z.{decimals}f} from {name}' for name, value in parts.items())}, and "
        f"{rest:+z.{decimals}f} that is not tied to any place, such as the model's starting point."
    )


def prototype_sections(run: Run, scan: Cohort) -> Sections:
    head, blocks = run.model.net.head, list[Block]()
    if head.prototypes() is None:
        return {}
    title = "Comparison with prototypes" if head.prototypes_decide else "Examples from training"
    if isinstance(scan.surface, RegionSurface):
        return {title: [omitted(why_no_prototypes(run))]}
    if hasattr(head, "decision_path"):
        caption = "This person's way through the model's tree, and the patch behind each turn."
        blocks.append(Image(plot_tree_path(run, scan), caption))
    if run.prototypes is None:
        return {title: [*blocks, omitted(why_no_prototypes(run))]}
    if head.prototypes_decide:
        caption = (
            "The patches that weigh most, beside the training patches that the model compares them with. It "
            "compares encodings of the patches, so their likeness can be one of overall level more than of fine detail."
        ) + mean_of_several(head)
    else:
        caption = (
            "This is a linear model: it adds up the person's own values, each with a fixed weight. The patches that "
            "add most stand beside typical ones from training, which illustrate but play no part in the prediction."
        )
    return {title: [*blocks, Image(plot_looks_like(run, scan), caption)]}
