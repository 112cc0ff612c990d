"""The report on a cohort and the model that was trained on it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.attribution.cohort import explain_cohort
from geosurf.data.cohort import Cohort
from geosurf.io import find_column
from geosurf.models.run import Run, as_run
from geosurf.models.trained import TrainedModel
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report import subtypes
from geosurf.report.accuracy import accuracy_sections
from geosurf.report.beside_glm import beside_glm
from geosurf.report.cautions import about_model, about_scores, caution_blocks
from geosurf.report.cohort_analysis import analysis_sections
from geosurf.report.maps import density, density_units
from geosurf.report.matching import check_current, folds_of, other_model
from geosurf.report.measures import Measure
from geosurf.report.page import Bars, Block, Image, Report, Table, Text, Viewer, interval, omitted
from geosurf.report.performance import plot_training
from geosurf.report.prototypes import mean_of_several, plot_prototypes, why_no_prototypes
from geosurf.report.reasons import evidence_parts, shares_of
from geosurf.report.sampling import evenly_spaced, hides_each_person
from geosurf.report.sources import NEEDS_ANALYSIS, AnalysisLike, RunLike, as_analysis, describe, targets_in
from geosurf.report.surface import plot_surface
from geosurf.report.tasks.base import MOST_GROUPS, Rows, TaskPages, pages_for
from geosurf.report.viewer import can_be_turned, plot_surface_3d
from geosurf.tables.conventions import sex_codes
from geosurf.tasks.base import Values

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit


def cohort_report(
    run: RunLike,
    cohort: Cohort,
    *,
    analysis: AnalysisLike = None,
    crossfit: "CrossFit | None" = None,
    method: str | None = None,
) -> Report:
    """Make the report on a cohort: how well the model does beside simple rivals, and what it looks at.

    Parameters
    ----------
    run, cohort, analysis, crossfit, method
        As in :func:`person_report`. An ``analysis`` adds clusters and prognosis.

    Returns
    -------
    Report
        One HTML page, which holds no id.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 16, "AD": 16}, order=2).cohort
    >>> model = gs.SurfaceClassifier().fit(cohort[8:], "diagnosis")
    >>> list(gs.report.cohort_report(model, cohort).sections)[:3]
    ['Summary', 'Data', 'Held-out performance']
    """
    run, (space, crossfit) = as_run(run), as_analysis(analysis, crossfit)
    model, pages = run.model, pages_for(run.model)
    check_current(run, cohort, space, crossfit)
    cohort = model.cohort_of(cohort)
    if (own := pages.own_cohort_sections(run, cohort)) is not None:
        sections = own | {"Data": _data(run, cohort, {})}
        if "Summary" in own:
            sections["Summary"] = [*own["Summary"], *caution_blocks(about_scores(model, cohort))]
    else:
        values = targets_in(model, cohort)
        groups = {} if values is None else pages.groups(cohort, values)
        summary, performance = accuracy_sections(pages, run, cohort, folds_of(run, crossfit))
        evidence = _evidence(pages, run, cohort, values, method)
        cautions = caution_blocks(about_model(run, cohort) + (about_scores(model, cohort) if summary else []))
        sections = {"Summary": [*summary, *cautions], "Data": _data(run, cohort, groups), **performance}
        sections["Group maps"] = [*_differences(model, cohort, groups), *evidence, *_sources(pages, cohort, method)]
        sections |= subtypes.cohort_sections(model, cohort)
        sections["Prototypes"] = _prototypes(run)
        if space is None:
            needs = f"The comparison of spaces, clusters, trajectories and conversion need {NEEDS_ANALYSIS}."
            sections["Explanation space"] = [omitted(needs)]
    if space is not None:
        unlike = other_model(run, crossfit, "The analysis's sections")
        sections |= analysis_sections(space.reference_, unlike, space.surface_)
    sections["Training"] = [_training(run)]
    simulated = model.simulated or cohort.simulated or bool(space and space.reference_.simulated)
    return Report("Report on the cohort", describe(model), simulated, sections)


def _data(run: Run, cohort: Cohort, groups: dict[Any, Rows]) -> list[Block]:
    rows, table, persons = [], cohort.table, cohort.identity().persons
    for name, members in [*groups.items(), ("All", np.ones(len(cohort), dtype=bool))]:
        people = table[members][~pd.Index(persons[members]).duplicated()]
        row = {"": name, "People": f"{len(people):,}", "Scans": f"{members.sum():,}"}
        if column := find_column(table, "sex"):
            code = "F" if sex_codes(table[column]).isin(["F", "M"]).any() else "1"
            codes = sex_codes(people[column]).dropna()
            share = (codes == code).mean() if len(codes) >= FEWEST_PEOPLE else np.nan
            row["Female" if code == "F" else "Sex coded 1"] = interval(share, np.nan, np.nan, ".0%")
        for role, words in (("age", "Age"), ("mmse", "MMSE")):
            if column := find_column(table, role):
                values = pd.to_numeric(people[column], errors="coerce")
                row[words] = f"{values.mean():.1f} ± {values.std():.1f}" if values.count() >= FEWEST_PEOPLE else "–"
        if column := find_column(table, "site"):
            row["Sites"] = people[column].nunique()
        rows.append(row)
    lines = [f"Maps of {', '.join(cohort.features)} at {cohort.surface.n_vertices:,} vertices."]
    if isinstance(cohort.surface, RegionSurface):
        lines = [
            f"Regional tables without maps: {', '.join(cohort.features)} in {cohort.surface}. Figures colour each "
            "region as a whole on a template, and say nothing of its parts."
        ]
    if run.split is not None:
        parts = ", ".join(f"{count:,} {part}" for part, count in run.split["part"].value_counts().items())
        lines.append(f"The run's scans: {parts}.")
    lines += cohort.identity().reasons
    caption = "Mean ± standard deviation, counting each person once." if {"Age", "MMSE"} & set(rows[0]) else ""
    return [Table(pd.DataFrame(rows), caption), Text(" ".join(lines))]


def _differences(model: TrainedModel, cohort: Cohort, groups: dict[Any, Rows]) -> list[Block]:
    measure, maps = Measure.of(model), {}
    sampled = {label: evenly_spaced(np.flatnonzero(own)) for label, own in groups.items() if label != model.control}
    for label in [label for label, rows in sampled.items() if hides_each_person(cohort, rows)][:MOST_GROUPS]:
        rows, count = sampled[label], int(groups[label].sum())
        total = sum(batch[..., measure.channel].sum(dim=0).cpu().numpy() for batch in model.batches(cohort[rows]))
        name = f"{label}, mean of {len(rows):,}{f' of {count:,}' * (len(rows) < count)} scans"
        maps[name] = total / len(rows) - measure.usual
    needs = omitted(f"A group's map needs the column {model.target}, with at least {FEWEST_PEOPLE} patients in it.")
    if not maps:
        return [needs]
    figure = Image(measure.plot_differences(maps, cohort.simulated), measure.caption)
    return [figure, needs] if len(maps) < min(len(sampled), MOST_GROUPS) else [figure]


def _evidence(pages: TaskPages, run: Run, cohort: Cohort, values: Values | None, method: str | None) -> list[Block]:
    """X-SiT's figure 3 (a, b): the mean over right predictions, of held-out people where there are enough."""
    model, maps, targets = run.model, {}, {}
    choices = {"held-out scans": ~run.saw(cohort)} if run.knows_everyone else {}
    choices["scans" + ", training scans among them" * (run.split is not None)] = np.ones(len(cohort), bool)
    groups = {} if values is None else pages.evidence_groups(cohort, values)
    for label, (members, target) in list(groups.items())[:MOST_GROUPS]:
        for which, allowed in choices.items():
            rows = evenly_spaced(np.flatnonzero(members & allowed))
            right = pages.rightly_predicted(cohort[rows], target) if len(rows) else None
            if hides_each_person(cohort, rows := rows if right is None else rows[right]):
                explanation = explain_cohort(model, cohort[rows], method, target)
                name = f"{label}, mean of {len(rows):,} {'rightly predicted ' * (right is not None)}{which}"
                maps[name], targets[name] = density(explanation).mean(axis=0), explanation.target
                break
    if not maps:
        patients = f"at least {FEWEST_PEOPLE} rightly predicted patients"
        return [omitted(f"The mean evidence needs the column {model.target}, with {patients}.")]
    surface, caption = model.net.surface, "The model's mean evidence: where it finds each group to differ."
    # Several numbers have no unit in common, whereas several classes do.
    if len(set(targets.values())) > 1 and not model.classes:
        figures = [plot_surface({n: maps[n]}, surface, units=density_units(explanation, targets[n])) for n in maps]
    else:
        units = density_units(explanation, "the row's class" if len(set(targets.values())) > 1 else None)
        figures = [plot_surface(maps, surface, units=units)]
    blocks: list[Block] = [Image(figure, caption) for figure in figures]
    if values is not None:
        first = next(iter(maps))
        units = density_units(explanation, targets[first])
        blocks += beside_glm(model, cohort, values, Measure.of(model).name, (first, maps[first], units), targets[first])
    if can_be_turned(surface):
        viewer = plot_surface_3d(maps[name], surface, units=density_units(explanation), atlas=cohort.atlas)
        blocks.append(Viewer(viewer, f"{name}.", surface.structure))
    return blocks


def _sources(pages: TaskPages, cohort: Cohort, method: str | None) -> list[Block]:
    """How much of the differences between people's outputs each covariate makes, beside the scan."""
    model, panels = pages.model, {}
    if model.covariates is None or not hides_each_person(cohort):
        return []
    scans = cohort[evenly_spaced(np.arange(len(cohort)))]
    for target in pages.explained(model.predict(scans).mean(axis=0)):
        explanation = explain_cohort(model, scans, method, target)
        shares = shares_of(evidence_parts(model, scans, explanation).std())
        panels[f"Each source's share of the evidence on {explanation.target}"] = shares
    note = "A share is how much a source's evidence varies between people, over the sum for all sources."
    return [Bars(panels), Text(note, "note")]


def _prototypes(run: Run) -> list[Block]:
    if run.model.net.head.prototypes() is None:
        return []
    if run.prototypes is None or isinstance(run.model.net.surface, RegionSurface):
        return [omitted(why_no_prototypes(run))]
    used = run.prototypes.weight > 0
    count = f"{used.sum():,} prototypes at {run.prototypes.patch[used].nunique():,} places"
    opening = (
        f"The model decides by {count}"
        if run.model.net.head.prototypes_decide
        else f"This is a linear model, in which the {count} only illustrate the groups"
    )
    caption = f"{opening}: patches of different training scans, stitched together."
    caption += " Grey patches are ignored." + mean_of_several(run.model.net.head)
    return [
        Image(plot_prototypes(run), caption),
        Image(plot_prototypes(run, difference=True), f"The same, minus {Measure.of(run.model).baseline}."),
    ]


def _training(run: Run) -> Block:
    if run.model.settings.get("trained_elsewhere"):
        return omitted("Training curves need a model that geosurf trained. This one was trained elsewhere.")
    if run.history is None:
        return omitted("Training curves need the whole run folder, not model/ alone.")
    if len(run.history) < 2:
        return omitted("Training curves need a model that trains over epochs. This one was fitted in one step.")
    chosen = "A validation score chose the epoch, so it is no estimate of accuracy."
    return Image(plot_training(run.history), chosen if "validation_loss" in run.history else "The last epoch was kept.")
