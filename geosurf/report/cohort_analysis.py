"""The parts of the cohort's report that come from the analysis: spaces, clusters, trajectories and conversion."""

from collections.abc import Sequence

import pandas as pd

from geosurf.analysis.reference import Reference
from geosurf.anatomy.names import region_name
from geosurf.mesh.mesh import Mesh
from geosurf.report.groups import plot_cluster_map, plot_spaces
from geosurf.report.page import Block, Bullets, Image, Table, Text, interval, omitted
from geosurf.report.patches import numbered_patches
from geosurf.report.prognosis import SCORE_NAMES, plot_survival, plot_trajectories
from geosurf.report.style import RISING
from geosurf.report.surface import plot_surface


def analysis_sections(reference: Reference, cautions: Sequence[Block], surface: Mesh | None) -> dict[str, list[Block]]:
    return {
        "Comparison of spaces": [*cautions, *_spaces(reference)],
        "Clusters": [*_clusters(reference), *_patch_map(reference, surface)],
        "Trajectories": _trajectories(reference),
        "Conversion": _conversion(reference),
    }


def _spaces(reference: Reference) -> list[Block]:
    caption = (
        f"How well clusters in each space separate {' and '.join(reference.contrast)}, with 95% intervals. Norms, "
        "selection and clusters come from other people than those who are scored."
    )
    noted = reference.comparison.drop_duplicates("space")
    notes = [Text(f"{row.space}: {row.note}", "note") for row in noted.itertuples() if row.note]
    return [Image(plot_spaces(reference.comparison), caption), *notes]


def _clusters(reference: Reference) -> list[Block]:
    caption = (
        f"A row for each of {len(reference.people):,} people, and a column for each of the {len(reference.selected):,} "
        f"features, of {reference.w_scores.shape[1]:,}, that tell most about the diagnosis. "
        "Red is below controls, in w-scores."
    )
    table = reference.cluster_table.rename_axis(index="Cluster", columns=None).reset_index(allow_duplicates=True)
    blocks: list[Block] = [
        Image(plot_cluster_map(reference), caption),
        Table(table, f"People by cluster and diagnosis. Agreement between folds: Fleiss' κ {reference.kappa:.2f}."),
    ]
    if (subtypes := reference.subtype_table) is not None:
        table = subtypes.rename_axis(index="Cluster", columns=None).reset_index()
        blocks.append(Table(table, "Patients by cluster and by the subtype that they are most like, when held out."))
    if not reference.clusters_hold:
        blocks.append(Text("The clusters change from one sample of people to the next, so they say little.", "caution"))
    if reference.calibration:
        rows = reference.calibration.coverage
        coverage = {
            "Diagnosis": rows.diagnosis,
            "People": rows.people,
            "On their shortlist": rows.coverage.map("{:.0%}".format),
        }
        coverage["Its mean length"] = rows.set_size.map("{:.1f}".format)
        level = reference.calibration.level
        caption = f"How often the regional pattern's {level:.0%} shortlist holds a held-out person's true diagnosis."
        blocks.append(Table(pd.DataFrame(coverage), caption))
    return [*blocks, Bullets(reference.notes, "Notes from the analysis")] if reference.notes else blocks


def _patch_map(reference: Reference, surface: Mesh | None) -> list[Block]:
    """Where the numbered patches lie."""
    if surface is None or (patches := numbered_patches(surface, None)) is None:
        return []
    information = reference.selection.groupby("region").information.max()
    information = information[information.index.isin(map(region_name, patches.names))]
    if information.empty:
        return []
    figure = plot_surface(information, surface, outlines=patches, cmap=RISING, units="mutual information (nats)")
    return [Image(figure, "Where the patches lie, and how much each tells about the diagnosis.")]


def _trajectories(reference: Reference) -> list[Block]:
    images: list[Block] = [
        Image(
            plot_trajectories(fitted),
            f"{SCORE_NAMES.get(score, score)} from a mixed model with age, sex, diagnosis and cluster. Bands are 95% "
            "intervals of the mean.",
        )
        for score, fitted in reference.trajectories.items()
    ]
    return images or [omitted(reference.omitted["trajectories"])]


def _conversion(reference: Reference) -> list[Block]:
    survival = reference.survival
    if survival is None:
        return [omitted(reference.omitted["survival"])]
    ratios = {
        row.cluster: interval(row.hazard_ratio, row.lower, row.upper) for row in survival.hazard_ratios.itertuples()
    }
    rows = [
        (
            row.cluster,
            row.people,
            row.conversions,
            interval(row.rate, row.lower, row.upper, ".3f"),
            ratios.get(row.cluster, "–"),
        )
        for row in survival.rates.itertuples()
    ]
    table = pd.DataFrame(rows, columns=["Cluster", "People", "Conversions", "Per person-year", "Hazard ratio"])
    test = "" if survival.log_rank_p is None else f" Log-rank p = {survival.log_rank_p:.2g}."
    return [
        Image(
            plot_survival(survival),
            "Conversion is the first rise of global CDR from 0 or 0.5. Bands are 95% intervals.",
        ),
        Table(table, f"With 95% intervals.{test} {survival.note}"),
    ]
