"""Who is in the reference: each person once, at their first scan, with a diagnosis and every covariate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.analysis.features import Array, in_other_units
from geosurf.analysis.folds import identity_of
from geosurf.analysis.records import Records
from geosurf.analysis.settings import Settings
from geosurf.analysis.subspace import FOLDS, MOSTLY
from geosurf.data.targets import find_control
from geosurf.errors import InputError, some
from geosurf.io.columns import ROLES, require_column
from geosurf.stats.design import Design
from geosurf.stats.fitting import require_controls
from geosurf.tables.identity import Identity
from geosurf.tables.regions import kind_of

USUAL_COVARIATES = ("age", "sex", "etiv", "field_strength")
MOST_DIAGNOSES = 20
MOST_PEOPLE, MOST_FEATURES = 100_000, 5_000


@dataclass(frozen=True, eq=False)
class Sample:
    """``scans`` keeps the index that its rows have in the records."""

    scans: pd.DataFrame
    diagnoses: list[str]
    """The control class comes first."""
    design: Design
    terms: Array
    left_out: pd.DataFrame
    """id, reason."""
    notes: list[str]
    identity: Identity


def draw_sample(records: Records, settings: Settings) -> Sample:
    """Check the records as a reference, and leave out those who can't be part of it, saying why."""
    scans = records.scans.drop_duplicates("id")
    if len(scans) > MOST_PEOPLE or records.features.shape[1] > MOST_FEATURES:
        raise InputError(
            f"An analysis takes up to {MOST_PEOPLE:,} people and {MOST_FEATURES:,} regional features; this has "
            f"{len(scans):,} and {records.features.shape[1]:,}."
        )
    if "diagnosis" not in scans:
        raise InputError("A reference needs diagnoses. Name their column with --target (target=).")
    notes = [*records.notes, *_check_relevance(records, settings)]
    named = [*(settings.covariates or ()), *settings.adjust]
    covariates = [name if name in ROLES and name in scans else require_column(scans, name) for name in named]
    if settings.covariates is None:
        usual = [name for name in USUAL_COVARIATES if name in scans and scans[name].notna().mean() > MOSTLY]
        if absent := [name for name in USUAL_COVARIATES if name not in (*usual, *covariates)]:
            notes.append(f"W-scores are not adjusted for {', '.join(absent)}: the data has none for most people.")
        covariates = [*usual, *covariates]
    covariates = list(dict.fromkeys(covariates))

    observed = records.features.loc[scans.index].notna()
    common = observed.loc[:, observed.mean() > MOSTLY]
    reasons = {"no diagnosis": scans.diagnosis.isna()} | {f"no {name}": scans[name].isna() for name in covariates}
    reasons["half or more of the features missing"] = common.mean(axis=1) <= MOSTLY
    if settings.min_age is not None:
        reasons = {
            f"younger than {settings.min_age:g}": scans[require_column(scans, "age")] < settings.min_age
        } | reasons
    reason = pd.Series(np.select(list(reasons.values()), list(reasons), ""), scans.index)
    identity = identity_of(scans, records.origin)
    again = pd.Series(identity.persons, scans.index)[reason == ""].duplicated()
    reason[again.index[again]] = "a further scan of a person"
    left_out = pd.DataFrame({"id": scans.id, "reason": reason})[reason != ""].reset_index(drop=True)
    if len(left_out):
        counts = "; ".join(f"{why}: {count:,}" for why, count in left_out.reason.value_counts().items())
        notes.append(f"{len(left_out):,} of {len(scans):,} people are left out of the reference ({counts}).")
    scans, kept = scans[reason == ""], (reason == "").to_numpy()
    identity = Identity(identity.persons[kept], identity.groups[kept], identity.reasons)
    if scans.empty:
        raise InputError(notes[-1])
    _check_units(records, scans)
    diagnoses = _diagnoses(scans.diagnosis, settings.control)
    is_control = (scans.diagnosis == diagnoses[0]).to_numpy()
    design = Design.learn(scans.loc[is_control, covariates], curves=settings.curves)
    terms = design.terms(scans)
    require_controls(terms[is_control])
    return Sample(scans, diagnoses, design, terms, left_out, notes, identity)


def _check_units(records: Records, scans: pd.DataFrame) -> None:
    """One such value among the controls would flatten everyone's w-scores."""
    features = records.features[records.scans.id.isin(scans.id)]
    lower, median, upper = features.quantile([0.16, 0.5, 0.84]).to_numpy()
    if fault := in_other_units(list(features), features.to_numpy(), median, (upper - lower) / 2):
        raise InputError(f"{records.scans.id[features.index[fault[0]]]}: {fault[1]}")


def _check_relevance(records: Records, settings: Settings) -> list[str]:
    """A model is surer of its training people, so norms from their relevance would make any newcomer look abnormal."""
    used = "relevance" in map(kind_of, records.features) and "relevance" in (settings.kinds or ["relevance"])
    if records.held_out or not used:
        return []
    if settings.trust_relevance:
        return ["The relevance is not marked as held out. Where a model explained its training people, it is biased."]
    cause = "may come" if records.held_out is None else "comes"
    raise InputError(
        f"Some relevance {cause} from a model that trained on those very people, which would bias the norms. Cross-fit "
        "it with --run (relevance=CrossFit(...).fit(...)). If no model saw the people it explained, say so with a "
        "column held_out that is true, or with --trust-relevance (trust_relevance=True)."
    )


def _diagnoses(labels: pd.Series, control: str | int | None) -> list[str]:
    found = sorted(labels.unique())
    if len(found) > MOST_DIAGNOSES:
        raise InputError(f"There are {len(found):,} different diagnoses ({some(found)}). Name a column of classes.")
    stage = f"CDR {0 if control is None else control}".removesuffix(".0")
    first = stage if stage in found else find_control(found, control)
    if first is None:
        raise InputError(
            f"Which of {', '.join(found)} are the controls? Say so with --control (control=), or name another column "
            "of diagnoses with --target."
        )
    if (patients := (labels != first).sum()) < FOLDS:
        raise InputError(
            f"A reference needs at least {FOLDS} people who are not {first}, and there are {patients}. With controls "
            "alone, WScore gives w-scores."
        )
    return [str(first), *(name for name in found if name != first)]
