"""The report on one person."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.person import PersonResult
from geosurf.analysis.records import Records
from geosurf.analysis.space import ExplanationSpace
from geosurf.attribution.cohort import explain_cohort
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.io.columns import find_role
from geosurf.models.run import as_run
from geosurf.models.trained import TrainedModel
from geosurf.report import held_out
from geosurf.report.findings import plot_findings
from geosurf.report.matching import check_current, folds_of, other_model
from geosurf.report.page import Bars, Block, Bullets, Image, Report, Table, Text, omitted
from geosurf.report.prediction import departure, headline, uncertainty
from geosurf.report.prognosis import plot_neighbours
from geosurf.report.reasons import evidence_blocks, plain_facts, prototype_blocks
from geosurf.report.sources import (
    NEEDS_ANALYSIS,
    AnalysisLike,
    RunLike,
    as_analysis,
    describe,
)
from geosurf.tables.conventions import sex_codes
from geosurf.tables.times import months_since_baseline

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

MOST_SENTENCES, MOST_CHANGES = 10, 8
_SEEN = {"yes": "this person", "related": "a relative of this person, or on a scan very like theirs"}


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
    """The report on the latest scan, or on the ``visit``, of the person ``id``. It holds nobody else's id.

    ``run`` is a run's folder or a fitted estimator. ``analysis``, a folder from ``geosurf analyze`` or a fitted
    ``ExplanationSpace`` with its ``crossfit``, adds findings in words, the group and similar cases. ``method`` is the
    explanation's, by default the head's own evidence.
    """
    run, (space, crossfit) = as_run(run), as_analysis(analysis, crossfit)
    scans, latest = _scans_of(cohort, id, visit)
    scan, folds = run.model.cohort_of(scans[latest]), folds_of(run, crossfit)
    check_current(run, scans, space, crossfit)
    who, familiarity = str(scan.ids[0]), str(run.familiarity(scans)[latest])
    person, cause = None, f"This needs {NEEDS_ANALYSIS}."
    if space is not None:
        relevance = _relevance_source(space, crossfit)
        target = run.model.target if run.model.classes and run.model.target in scans.table else None
        try:
            person = space.explain(Records.from_cohort(scans, target, relevance=relevance))
        except InputError as error:
            cause = f"The analysis can't place this person. {error}"

    others, origin = held_out.without(scan, run, folds), []
    unlike = other_model(run, crossfit, "The second opinion, facts, findings and similar cases")
    if folds is not None and familiarity != "no" and (row := folds.find(scans)[latest]) >= 0:
        run = folds.runs_[folds.folds_[row]]
        familiarity = str(run.familiarity(scans)[latest])  # pretraining may have seen them all the same
        note = (
            "The training cohort has this person or a relative, so the prediction is by the cross-fitted model that "
            "never saw them."
        )
        origin = [Text(note, "note")] * (familiarity == "no")
    model = run.model
    output = model.predict(scan)[0]
    explanation = explain_cohort(model, scan, method, _target(model, output))

    first: list[Block] = [headline(model, output)]
    if whom := _SEEN.get(familiarity):
        caution = f"The model was trained on {whom}, so it is surer than it should be."
        first.append(Text(f"{caution} A fair prediction needs {NEEDS_ANALYSIS}.", "caution"))
    else:
        first.append(uncertainty(model, output, others))
    if familiarity == "unknown":
        first.append(Text("Whether the model was trained on this person is not known.", "note"))
    first += _outlier(cohort, scan)
    first += unlike if person else []
    first += _probabilities(model, output, person)
    facts = person.facts if person else plain_facts(model, scan, explanation, output)
    first += [Bullets(facts, "Key facts")] if facts else []
    first += [Text(caution, "caution") for caution in (person.cautions if person else []) if caution not in facts]
    first += [departure(model, output, scan, folds)] if model.classes else []
    sections = {
        "Prediction": [*first, *origin],
        "Findings": _findings(person) if person else [omitted(cause)],
        "What the model looked at": evidence_blocks(model, scan, explanation),
        "Comparison with prototypes": prototype_blocks(run, scan),
        "Group and similar cases": _similar(person, space) if person and space else [omitted(cause)],
    }
    simulated = model.simulated or cohort.simulated or bool(person and person.simulated)
    return Report(f"Report on {who}", f"{_about(scan)}{describe(model)}", simulated, sections)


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


def _outlier(cohort: Cohort, scan: Cohort) -> list[Block]:
    """What preparing the cohort had to say of this scan."""
    person, *visit = scan.keys.iloc[0]
    labels = (f"{person}: ", *(f"{person} ({each}): " for each in visit))
    causes = [
        note.removeprefix(own) for note in cohort.notes.get("outliers", []) for own in labels if note.startswith(own)
    ]
    return [
        Text(f"This scan is an outlier in its cohort ({cause}). Check its surfaces.", "caution") for cause in causes
    ]


def _relevance_source(space: ExplanationSpace, crossfit: "CrossFit | None") -> "CrossFit | None":
    if "relevance" not in space.kinds:
        return None
    if crossfit is None:
        raise InputError(
            "The analysis uses relevance, so it needs the fold models that gave it. Make it with `geosurf analyze "
            "--run`, or pass crossfit=."
        )
    return crossfit


def _target(model: TrainedModel, output: NDArray[np.float64]) -> Any:
    """The likeliest class but the control, so that red speaks for disease in every report."""
    return next(
        (model.classes[k] for k in np.argsort(-output) if model.classes and model.classes[k] != model.control), None
    )


def _about(scan: Cohort) -> str:
    table, words = scan.table, []
    if (name := find_column(table, "sex")) and pd.notna(code := sex_codes(table[name])[0]):
        words.append({"F": "female", "M": "male"}.get(code, f"sex {code}"))
    if (name := find_role(table, "age")) and pd.notna(age := table[name][0]):
        words.append(f"age {age:.3g}" if isinstance(age, float) else f"age {age}")
    if scan.visit_column:
        words.append(f"visit {table[scan.visit_column][0]}")
    text = ", ".join(words)
    return f"{text[0].upper()}{text[1:]}. " if text else ""


def _probabilities(model: TrainedModel, output: NDArray[np.float64], person: PersonResult | None) -> list[Block]:
    panels = {"The model: the surface maps": pd.Series(output, model.classes)} if model.classes else {}
    if person and person.probabilities is not None:
        panels["Second opinion: the regional pattern"] = person.probabilities
    return [Bars(panels)] if panels else []


def _findings(person: PersonResult) -> list[Block]:
    sentences, blocks = person.sentences, list[Block]()
    if sentences:
        more = len(sentences) - MOST_SENTENCES
        blocks.append(
            Bullets(sentences[:MOST_SENTENCES] + [f"Milder findings that are not listed: {more}."] * (more > 0))
        )
        caption = (
            "The abnormal regions in their hierarchy; those in bold stand for the ones under them. A w-score is the "
            "distance from "
            "comparable controls in standard deviations. Relevance is the model's evidence, and low is abnormal."
        )
        blocks.append(Image(plot_findings(person.findings), caption))
    else:
        blocks.append(Text(f"No region is abnormal in all of its measures ({', '.join(person.w_scores.columns)})."))
    blocks += [Text(person.isolated)] if person.isolated else []
    if "volume" not in person.w_scores:
        blocks.append(omitted("Subcortical findings need volumes, from FreeSurfer's aseg.stats."))
    if "change" in person.omitted:
        return [*blocks, omitted(person.omitted["change"])]
    most = person.change.head(MOST_CHANGES)
    table = {"Region": most["name"], "Measure": most.kind}
    table |= {words: most[name].map("{:+.1f}".format) for words, name in (("First", "first"), ("Latest", "latest"))}
    table["Beyond controls' change"] = np.where(most.z.isna(), "not known", np.where(most.notable, "yes", "no"))
    return [*blocks, Table(pd.DataFrame(table), "The largest changes in w-score since this person's first scan.")]


def _similar(person: PersonResult, space: ExplanationSpace) -> list[Block]:
    members = space.reference_.cluster_table.loc[person.cluster]
    counts = person.neighbours.diagnosis.value_counts()
    blocks: list[Block] = [
        Text(
            f"This person is in the cluster named {person.cluster}, which in the reference cohort holds "
            f"{', '.join(f'{count:,} {name}' for name, count in members.items())}. The {len(person.neighbours)} most "
            f"similar people are {', '.join(f'{count} {name}' for name, count in counts.items())}."
        )
    ]
    if "neighbour_visits" in person.omitted:
        blocks.append(omitted(person.omitted["neighbour_visits"]))
    else:
        caption = "How the most similar people went on, and the projection from this person's group. It is no forecast."
        blocks.append(Image(plot_neighbours(person), caption))
    table = person.neighbours[["pseudonym", "diagnosis", "cluster"]].assign(
        distance=person.neighbours.distance.map("{:.1f}".format)
    )
    table = table.set_axis(["Case", "Diagnosis", "Group", "Distance"], axis=1).fillna("unknown")
    return [*blocks, Table(table, "The most similar people, nearest first, under pseudonyms.")]
