"""The report on a cohort and the model that was trained on it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.reference import Reference
from geosurf.anatomy.cortex import Cortex
from geosurf.attribution.cohort import explain_cohort
from geosurf.data.cohort import Cohort
from geosurf.data.targets import distinct_labels, thirds
from geosurf.io import find_column
from geosurf.models.run import Run, as_run
from geosurf.models.trained import TrainedModel
from geosurf.report.accuracy import accuracy_sections
from geosurf.report.groups import plot_cluster_map, plot_spaces
from geosurf.report.matching import check_current, folds_of, other_model
from geosurf.report.page import Block, Bullets, Image, Report, Table, Text, Viewer, interval, omitted
from geosurf.report.performance import plot_training
from geosurf.report.prognosis import SCORE_NAMES, plot_survival, plot_trajectories
from geosurf.report.prototypes import density, density_units, plot_prototypes, why_no_prototypes
from geosurf.report.sources import (
    NEEDS_ANALYSIS,
    NEEDS_CORTEX,
    AnalysisLike,
    RunLike,
    as_analysis,
    describe,
    mean_person,
    observed,
    shown_feature,
)
from geosurf.report.style import LOW_IS_RED
from geosurf.report.surface import plot_surfaces
from geosurf.report.viewer import plot_surface_3d
from geosurf.tables.conventions import sex_codes

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

MOST_SCANS_IN_A_MEAN, MOST_MAPS = 100, 6


def cohort_report(
    run: RunLike,
    cohort: Cohort,
    *,
    analysis: AnalysisLike = None,
    crossfit: "CrossFit | None" = None,
    method: str | None = None,
) -> Report:
    """The data, held-out performance, group maps and, with an ``analysis``, clusters and prognosis. It holds no id.

    The arguments are those of :func:`person_report`.
    """
    run, (space, crossfit) = as_run(run), as_analysis(analysis, crossfit)
    model = run.model
    cohort = model.cohort_of(cohort)
    check_current(run, cohort, space, crossfit)
    groups = _groups(model, cohort)
    sections = {"Data": _data(run, cohort, groups), **accuracy_sections(run, cohort, folds_of(run, crossfit))}
    if isinstance(model.net.surface, Cortex):
        sections["Group maps"] = [*_differences(model, cohort, groups), *_evidence(run, cohort, groups, method)]
        sections["Prototypes"] = _prototypes(run)
    else:
        sections["Group maps"] = [omitted(NEEDS_CORTEX)]
    if space is None:
        sections["Explanation space"] = [
            omitted(f"The comparison of spaces, clusters, trajectories and conversion need {NEEDS_ANALYSIS}.")
        ]
    else:
        sections |= {
            "Comparison of spaces": [
                *other_model(run, crossfit, "The analysis's sections"),
                *_spaces(space.reference_),
            ],
            "Clusters": _clusters(space.reference_),
            "Trajectories": _trajectories(space.reference_),
            "Conversion": _conversion(space.reference_),
        }
    sections["Training"] = [_training(run)]
    simulated = model.simulated or cohort.simulated or bool(space and space.reference_.simulated)
    return Report("Report on the cohort", describe(model), simulated, sections)


def _groups(model: TrainedModel, cohort: Cohort) -> dict[Any, NDArray[np.bool_]]:
    """The scans of each value of the target as the table has it, the control first; or of each third of a number."""
    if not model.classes:
        parts = thirds(observed(model, cohort), model.target)
        return {name: rows for name in parts.cat.categories if (rows := (parts == name).to_numpy()).any()}
    given = cohort.table.get(model.target, pd.Series(None, cohort.table.index, object)).astype(object)
    labels = sorted(distinct_labels(given), key=lambda label: label != model.control)
    return {label: given.isin([label]).to_numpy() for label in labels}


def _data(run: Run, cohort: Cohort, groups: dict[Any, NDArray[np.bool_]]) -> list[Block]:
    rows, table, persons = [], cohort.table, cohort.identity().persons
    for name, members in [*groups.items(), ("All", np.ones(len(cohort), dtype=bool))]:
        people = table[members][~pd.Index(persons[members]).duplicated()]
        row = {"": name, "People": f"{len(people):,}", "Scans": f"{members.sum():,}"}
        if column := find_column(table, "sex"):
            code = "F" if sex_codes(table[column]).isin(["F", "M"]).any() else "1"
            share = (sex_codes(people[column]).dropna() == code).mean()
            row["Female" if code == "F" else "Sex coded 1"] = interval(share, np.nan, np.nan, ".0%")
        for role, words in (("age", "Age"), ("mmse", "MMSE")):
            if column := find_column(table, role):
                values = pd.to_numeric(people[column], errors="coerce")
                row[words] = f"{values.mean():.1f} ± {values.std():.1f}" if values.count() > 1 else "–"
        if column := find_column(table, "site"):
            row["Sites"] = people[column].nunique()
        rows.append(row)
    lines = [f"Maps of {', '.join(cohort.features)} at {cohort.surface.n_vertices:,} vertices."]
    if run.split is not None:
        parts = ", ".join(f"{count:,} {part}" for part, count in run.split["part"].value_counts().items())
        lines.append(f"The run's scans: {parts}.")
    lines += cohort.identity().reasons
    return [Table(pd.DataFrame(rows), "Mean ± standard deviation, counting each person once."), Text(" ".join(lines))]


def _some(rows: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Enough of ``rows`` for a mean, spread evenly."""
    found = np.flatnonzero(rows)
    return found[np.linspace(0, len(found) - 1, min(len(found), MOST_SCANS_IN_A_MEAN)).round().astype(int)]


def _differences(model: TrainedModel, cohort: Cohort, groups: dict[Any, NDArray[np.bool_]]) -> list[Block]:
    channel, name, units = shown_feature(model)
    usual, maps = model.net.normalisation.mean[:, channel].cpu().numpy(), {}
    for label in [label for label in groups if label != model.control][:MOST_MAPS]:
        rows, count = _some(groups[label]), int(groups[label].sum())
        total = sum(batch[..., channel].sum(dim=0).cpu().numpy() for batch in model.batches(cohort[rows]))
        maps[f"{label}, mean of {len(rows):,}{f' of {count:,}' * (len(rows) < count)} scans"] = (
            total / len(rows) - usual
        )
    if not maps:
        return [omitted(f"Maps of each group need the column {model.target}, with patients in it.")]
    figure = plot_surfaces(maps, units=f"{name} minus {mean_person(model)}{units}", signed=True, cmap=LOW_IS_RED)
    return [Image(figure, f"The measurement itself: red is lower {name} than in {mean_person(model)}.")]


def _evidence(run: Run, cohort: Cohort, groups: dict[Any, NDArray[np.bool_]], method: str | None) -> list[Block]:
    """X-SiT's figure 3 (a, b): the mean over right predictions, of held-out people where there are any."""
    model, unseen, labels = run.model, ~run.saw(cohort), observed(run.model, cohort)
    if model.classes:
        groups = {label: labels.isin([label]).to_numpy() for label in model.classes if label != model.control}
    maps = {}
    for label, members in list(groups.items())[:MOST_MAPS]:
        fair = run.knows_everyone and (members & unseen).any()
        rows = _some(members & unseen if fair else members)
        if model.classes and len(rows):
            rows = rows[model.predict(cohort[rows]).argmax(axis=1) == model.classes.index(label)]
        if len(rows):
            explanation = explain_cohort(model, cohort[rows], method, label if model.classes else None)
            which = (
                "held-out scans" if fair else "scans, training scans among them" if run.split is not None else "scans"
            )
            name = f"{label}, mean of {len(rows):,} {'rightly predicted ' * bool(model.classes)}{which}"
            maps[name] = density(explanation).mean(axis=0)
    if not maps:
        return [omitted("The model's mean evidence needs patients whom it predicts rightly.")]
    units = density_units(explanation, "the row's class" if model.classes and len(maps) > 1 else None)
    return [
        Image(plot_surfaces(maps, units=units), "The model's mean evidence: where it finds each group to differ."),
        Viewer(plot_surface_3d(maps[name], units=density_units(explanation)), f"{name}."),
    ]


def _prototypes(run: Run) -> list[Block]:
    if run.prototypes is None:
        return [omitted(why_no_prototypes(run))]
    used = run.prototypes.weight > 0
    caption = (
        f"The {used.sum():,} prototypes that the model uses, at {run.prototypes.patch[used].nunique():,} places: real "
        "patches of different training scans, stitched together. Grey patches are ignored."
    )
    return [
        Image(plot_prototypes(run), caption),
        Image(plot_prototypes(run, difference=True), f"The same, minus {mean_person(run.model)}."),
    ]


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
        f"features, of {reference.w_scores.shape[1]:,}, that tell most about the diagnosis. Red is below controls."
    )
    table = reference.cluster_table.rename_axis(index="Cluster", columns=None).reset_index(allow_duplicates=True)
    blocks: list[Block] = [
        Image(plot_cluster_map(reference), caption),
        Table(table, f"People by cluster and diagnosis. Agreement between folds: Fleiss' κ {reference.kappa:.2f}."),
    ]
    if reference.calibration:
        rows = reference.calibration.coverage
        coverage = {
            "Diagnosis": rows.diagnosis,
            "People": rows.people,
            "In their set": rows.coverage.map("{:.0%}".format),
        }
        coverage["Mean size of the set"] = rows.set_size.map("{:.1f}".format)
        caption = f"Held-out coverage of the {reference.calibration.level:.0%} conformal sets of the regional pattern."
        blocks.append(Table(pd.DataFrame(coverage), caption))
    return [*blocks, Bullets(reference.notes, "Notes from the analysis")] if reference.notes else blocks


def _trajectories(reference: Reference) -> list[Block]:
    images: list[Block] = [
        Image(
            plot_trajectories(fitted),
            f"{SCORE_NAMES.get(score, score)} from a mixed model with age, sex, diagnosis and cluster. Bands are 95% "
            "intervals of the mean.",
        )
        for score, fitted in reference.trajectories.items()
    ]
    return images + [
        omitted(line) for part, line in reference.omitted.items() if part in ("trajectories", *SCORE_NAMES)
    ]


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


def _training(run: Run) -> Block:
    if run.history is None:
        return omitted("Training curves need the whole run folder, not model/ alone.")
    if len(run.history) < 2:
        return omitted("Training curves need a model that trains over epochs. This one was fitted in one step.")
    return Image(plot_training(run.history), "A validation score chose the epoch, so it is no estimate of accuracy.")
