"""The report on one person."""

from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from geosurf.analysis.records import Records
from geosurf.analysis.result import PersonResult
from geosurf.analysis.space import ExplanationSpace
from geosurf.attribution.cohort import explain_cohort
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.io.columns import find_role
from geosurf.models.run import as_run
from geosurf.report import held_out, subtypes
from geosurf.report.cautions import about_model, about_scan, caution_blocks
from geosurf.report.departure import departure
from geosurf.report.matching import check_current, folds_of, other_model
from geosurf.report.page import Block, Bullets, Report, Text, omitted
from geosurf.report.person_analysis import finding_blocks, similar_blocks, with_regional_probabilities
from geosurf.report.reasons import evidence_blocks, plain_facts, prototype_sections
from geosurf.report.sources import NEEDS_ANALYSIS, AnalysisLike, RunLike, as_analysis, describe
from geosurf.report.style import capitalised
from geosurf.report.tasks.base import FEWEST_ALIKE, HOW_SURE, Output, TaskPages, pages_for
from geosurf.tables.conventions import sex_codes
from geosurf.tables.times import months_since_baseline

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

_SEEN = {"yes": "this person", "related": "a relative of this person, or on a scan very like theirs"}
_CROSS_FITTED = (
    "The training cohort has this person or a relative, so the prediction is by the cross-fitted model that never saw "
    "them."
)
_OWN_SUBTYPES = " That model found subtypes of its own, whose numbers need not be those of the cohort's report."


def person_report(
    run: RunLike,
    cohort: Cohort,
    id: str | None = None,
    *,
    visit: str | None = None,
    analysis: AnalysisLike = None,
    crossfit: "CrossFit | None" = None,
    method: str | None = None,
) -> Report:
    """Make the report on one person: what was found, how sure it is, what to be careful of, and the reasons.

    Parameters
    ----------
    run
        A run's folder, its ``model/`` part, or a fitted estimator of any task.
    cohort
        The scans, among which are the person's.
    id
        Whose report it is, where the cohort has several people.
    visit
        The visit to report on; by default the latest.
    analysis
        A folder from ``geosurf analyze``, or a fitted ``ExplanationSpace``. It adds findings in words, the group and
        similar cases.
    crossfit
        The ``CrossFit`` that gave a fitted ``analysis`` its relevance. A folder brings its own.
    method
        The explanation method; by default the head's own evidence.

    Returns
    -------
    Report
        One HTML page, which holds nobody else's id. It shows in a notebook, and ``save`` writes it.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 12, "AD": 12}, order=2).cohort
    >>> model = gs.SurfaceClassifier().fit(cohort[1:], "diagnosis")
    >>> gs.report.person_report(model, cohort, "sim-0001").title
    'Report on sim-0001'
    """
    run, (space, crossfit) = as_run(run), as_analysis(analysis, crossfit)
    scans, latest = _scans_of(cohort, id, visit)
    scan, folds, pages = run.model.cohort_of(scans[latest]), folds_of(run, crossfit), pages_for(run.model)
    check_current(run, scans, space, crossfit)
    if space is not None and space.surface_ is not None:
        scan.atlas = space.surface_.atlas  # so that a patch's number means one place all through the page
    title, about = f"Report on {scan.ids[0]}", f"{_about(scan)}{describe(run.model)}"
    simulated, rows = run.model.simulated or cohort.simulated, np.flatnonzero(cohort.ids == scan.ids[0])
    familiarity = str(run.familiarity(cohort, rows)[-1])
    cautions = about_scan(run.model, cohort, scan)
    if (own := pages.own_person_sections(run, scan)) is not None:
        opening = next(iter(own.values()))
        lead = sum(1 for _ in takewhile(lambda block: isinstance(block, Text), opening))
        opening[lead:lead] = caution_blocks([*_training_cautions(familiarity), *cautions, *pages.own_cautions])
        return Report(title, about, simulated, own)

    person, cause = _in_analysis(space, crossfit, pages, scans)
    others, notes, standing = held_out.of_others(scan, run, folds), list[Block](), about_model(run, cohort)
    if person:
        cautions += [each.text for each in other_model(run, crossfit, "The facts, findings and similar cases")]
        cautions += person.cautions
    if folds is not None and familiarity != "no" and (row := folds.find(scans)[latest]) >= 0:
        run = folds.runs_[folds.folds_[row]]
        familiarity, pages = str(run.familiarity(scans)[latest]), pages_for(run.model)  # pretraining may have seen them
        own_subtypes = _OWN_SUBTYPES * bool(run.model.subtypes and run.model.subtypes.split)
        notes += [Text(_CROSS_FITTED + own_subtypes, "note")] * (familiarity == "no")
    model = run.model
    output = model.predict(scan)[0]
    explanations = [explain_cohort(model, scan, method, target) for target in pages.explained(output)]
    if (cue := departure(model, output, scan, folds)) and cue.tone == "caution":
        cautions.append(cue.text)

    kind, kind_sections = subtypes.person_sections(model, scan, output)
    facts = kind + plain_facts(pages, scan, explanations, output, regions=person is None)
    facts = [fact for fact in (person.facts if person else []) if fact not in cautions] + facts
    cautions = [*_training_cautions(familiarity), *cautions, *standing, *pages.cautions(output)]
    first: list[Block] = [Text(pages.headline(output), "headline")]
    if familiarity not in _SEEN:
        first.append(_sureness(pages, output, others))
    elif (fair := held_out.of_scan(run, scan)) is not None:
        sure = _sureness(pages, fair, others)
        said = f"In cross-validation, a model that had not seen this person said: “{pages.headline(fair)}”."
        first.append(
            replace(sure, text=f"{said} {sure.text}") if sure.tone == "plain" else Text(said, heading=HOW_SURE)
        )
    first += caution_blocks(cautions)
    first += [Bullets(facts, "Key facts")] if facts else []
    sections = {
        "Prediction": [*first, *with_regional_probabilities(pages.details(output), person), *notes],
        "Findings": finding_blocks(person, model, scan) if person else [omitted(cause)],
        "What the model looked at": [
            *evidence_blocks(pages, scan, explanations),
            *([cue] if cue and cue.tone != "caution" else []),
        ],
        **kind_sections,
        **prototype_sections(run, scan),
        "Group and similar cases": similar_blocks(person, space.reference_) if person and space else [omitted(cause)],
    }
    return Report(title, about, simulated or bool(person and person.simulated), sections)


def _sureness(pages: TaskPages, output: Output, others: held_out.HeldOut | None) -> Text:
    if others is None or len(others) < FEWEST_ALIKE:
        needs = f"a whole run folder from `geosurf train`, or {NEEDS_ANALYSIS}"
        return Text(
            f"This needs at least {FEWEST_ALIKE} people whom the model has not seen: {needs}.", "omitted", HOW_SURE
        )
    return Text(pages.sureness(output, others), heading=HOW_SURE)


def _training_cautions(familiarity: str) -> list[str]:
    if whom := _SEEN.get(familiarity):
        caution = f"The model was trained on {whom}, so it is surer than it should be."
        return [f"{caution} A fair report needs {NEEDS_ANALYSIS}."]
    return ["Whether the model was trained on this person is not known."] * (familiarity == "unknown")


def _in_analysis(
    space: ExplanationSpace | None, crossfit: "CrossFit | None", pages: TaskPages, scans: Cohort
) -> tuple[PersonResult | None, str]:
    """The person in the analysis, or why they are not."""
    if space is None:
        return None, f"This needs {NEEDS_ANALYSIS}."
    if "relevance" in space.kinds and crossfit is None:
        raise InputError(
            "The analysis uses relevance, so it needs the fold models that gave it. Make it with `geosurf analyze "
            "--run`, or pass crossfit=."
        )
    diagnoses = pages.task.name if pages.task.classes and pages.task.is_in(scans) else None
    try:
        relevance = crossfit if "relevance" in space.kinds else None
        return space.explain(Records.from_cohort(scans, diagnoses, relevance=relevance)), ""
    except InputError as error:
        return None, f"The analysis can't place this person. {error}"


def _scans_of(cohort: Cohort, id: str | None, visit: str | None) -> tuple[Cohort, int]:
    """The person's scans, and which of them the report is on."""
    if id is None and len(set(cohort.ids)) != 1:
        raise InputError(f"The cohort has {len(set(cohort.ids)):,} people. Say whose report it is, with id=.")
    scans = cohort if id is None else cohort[cohort.ids == str(id)]
    if not len(scans):
        raise InputError(f"The cohort has no person {id!r}. Its ids are written like {str(cohort.ids[0])!r}.")
    visits = scans.table[scans.visit_column].astype(str).tolist() if scans.visit_column else []
    if visit is not None:
        if str(visit) not in visits:
            raise InputError(
                f"{scans.ids[0]} has no visit {visit!r}. Their visits are: {', '.join(visits) or 'not named'}."
            )
        return scans[visits.index(str(visit))], 0
    if len(scans) == 1:
        return scans, 0
    try:
        return scans, int(months_since_baseline(scans.table, scans.id_column).fillna(-np.inf).argmax())
    except InputError as error:
        raise InputError(f"{scans.ids[0]} has {len(scans)} scans: name one with --visit (visit=). {error}") from error


def _about(scan: Cohort) -> str:
    table, words = scan.table, []
    if (name := find_column(table, "sex")) and pd.notna(code := sex_codes(table[name])[0]):
        words.append({"F": "female", "M": "male"}.get(code, f"sex {code}"))
    if (name := find_role(table, "age")) and pd.notna(age := table[name][0]):
        words.append(f"age {age:.3g}" if isinstance(age, float) else f"age {age}")
    if scan.visit_column:
        words.append(f"visit {table[scan.visit_column][0]}")
    return f"{capitalised(', '.join(words))}. " if words else ""
