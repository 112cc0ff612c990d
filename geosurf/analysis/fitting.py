"""Fitting the explanation space to a reference cohort, step by step."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.change import Retest
from geosurf.analysis.clusters import Clusters, stability
from geosurf.analysis.comparison import compare_spaces
from geosurf.analysis.confidence import Classifier, cross_validate
from geosurf.analysis.features import Array, Features
from geosurf.analysis.folds import features_by_fold, with_alike
from geosurf.analysis.naming import numbered, with_earned_names
from geosurf.analysis.records import Records
from geosurf.analysis.reference import Reference, Scorer
from geosurf.analysis.sample import USUAL_COVARIATES, Sample
from geosurf.analysis.selection import passing
from geosurf.analysis.settings import Settings
from geosurf.analysis.subspace import FOLDS, MOSTLY, Subspace, fit_fold
from geosurf.analysis.survival import SAME_VISIT, Survival, fit_survival
from geosurf.analysis.trajectories import SCORES, Trajectories, fit_trajectories
from geosurf.data.folds import assign_folds
from geosurf.data.targets import match_label
from geosurf.errors import InputError
from geosurf.progress import track
from geosurf.stats.design import Design
from geosurf.stats.fitting import fit_table
from geosurf.tables.regions import kind_of, region_of


def fit_space(records: Records, sample: Sample, settings: Settings) -> tuple[Reference, Scorer]:
    """Everything is fitted once to all of the sample, and again within each fold for what is reported as held out."""
    scans, notes, seed = sample.scans.reset_index(drop=True), list(sample.notes), settings.random_state
    diagnoses = pd.Index(sample.diagnoses).get_indexer(scans.diagnosis)
    is_control = diagnoses == 0
    table = records.features.loc[sample.scans.index]
    features = Features.fit(table, settings.kinds)
    values = features.values(table)
    signs = _orientation(features.names, values, is_control, notes)
    values *= signs

    design, terms = sample.design, sample.terms
    norms = fit_table(design, terms[is_control], values[is_control], curves=settings.curves)
    w = norms.w_scores(terms, values)
    if not (np.isnan(w).mean(axis=0) < MOSTLY).any():
        raise InputError(" ".join(["No feature has w-scores for most people.", *norms.gaps(features.names)]))
    subspace = Subspace.fit(norms, w, diagnoses, settings.threshold, seed)
    _require_selection(subspace.information, features.names, settings.threshold)
    points = subspace.axes.coordinates(w)
    notes += [*_covariate_notes(design, scans), *norms.gaps(features.names)]
    if gaps := np.isnan(w[:, subspace.axes.features]).sum():
        notes.append(f"{gaps:,} missing values of selected features are estimated from the person's other features.")

    contrast = _contrast(sample.diagnoses, settings.contrast)
    included = scans.diagnosis.isin(contrast).to_numpy()
    if included.sum() < 2 * FOLDS + 2 * settings.n_clusters:
        raise InputError(f"{included.sum()} people are too few to compare {settings.n_clusters} clusters over folds.")
    identity = with_alike(sample.identity, w, features.names)
    notes += identity.reasons
    fold_of = assign_folds(scans[["diagnosis", *design.categories]].astype(object), identity.groups, FOLDS, seed)
    by_fold = [values] * FOLDS
    if "relevance" in map(kind_of, features.names):
        if tables := features_by_fold(table, scans, fold_of, records.origin):
            by_fold = [features.values(each) * signs for each in tables]
        elif records.origin is None or records.origin.crossfit is None:
            notes.append(
                "The relevance is a table, so it can't be made again within each fold. If it was cross-fitted on these "
                "people, the held-out results that use it are too good: analyze the prepared cohort with --run."
            )
    folds = [
        fit_fold(fold_of != fold, design, terms, by_fold[fold], diagnoses, settings)
        for fold in track(range(FOLDS), "Fitting the folds")
    ]
    comparison = compare_spaces(folds, features.names, diagnoses, included, settings)
    clusters, names = Clusters.fit(points, is_control, settings.n_clusters), numbered(settings.n_clusters)
    people = pd.DataFrame(
        {"pseudonym": _pseudonyms(values), "diagnosis": scans.diagnosis, "cluster": np.array(names)[clusters.labels]}
    ).assign(fold=fold_of, **scans.filter(USUAL_COVARIATES))

    if (fewest := np.bincount(clusters.labels).min()) < max(5, 0.01 * len(people)):
        notes.append(f"A cluster has only {fewest} of the people. Check their w-scores for failed segmentations.")

    omitted: dict[str, str] = {}
    classes = [name for name in sample.diagnoses if (scans.diagnosis == name).sum() >= FOLDS]
    classifiers: list[Classifier] = []
    calibrator = calibration = None
    if len(classes) > 1:
        classifiers, calibrator, calibration = cross_validate(folds, scans.diagnosis, classes, settings.level)
        codes = pd.Index(classes).get_indexer(scans.diagnosis)
        classifiers.append(Classifier.fit(points[codes >= 0], codes[codes >= 0]))
        if rare := [name for name in sample.diagnoses if name not in classes]:
            notes.append(f"There is no probability of {', '.join(rare)}, which fewer than {FOLDS} people have.")
    else:
        omitted["calibration"] = f"Probabilities need two diagnoses that at least {FOLDS} people have."
    visits = _visits(records.visits, scans)
    in_order = people.iloc[np.lexsort([clusters.labels, diagnoses])]  # results list groups as they first appear
    trajectories, survival = _fit_follow_up(in_order, visits, settings.horizon, notes, omitted)

    selection = pd.DataFrame(
        {
            "feature": features.names,
            "kind": map(kind_of, features.names),
            "region": map(region_of, features.names),
            "information": subspace.information,
            "selected": passing(subspace.information, settings.threshold),
        }
    )
    reference = Reference(
        people=people,
        w_scores=pd.DataFrame(w, columns=features.names).loc[:, norms.sd > 0],
        visits=visits[visits.months.between(-SAME_VISIT, settings.horizon)].reset_index(drop=True),
        diagnoses=sample.diagnoses,
        cluster_names=names,
        selection=selection[~np.isnan(subspace.information)].reset_index(drop=True),
        linkage=clusters.linkage,
        kappa=stability(folds, is_control, settings.n_clusters, seed),
        comparison=comparison,
        contrast=contrast,
        trajectories=trajectories,
        survival=survival,
        calibration=calibration,
        notes=notes,
        omitted=omitted,
        simulated=records.simulated,
    )

    # How much a w-score moves in health, from the controls who were scanned again.
    last = records.scans[records.scans.duplicated("id")].drop_duplicates("id", keep="last")
    last = last[last.id.isin(scans.id[is_control]) & design.scorable(last)]
    again = norms.w_scores(design.terms(last), features.values(records.features.loc[last.index]) * signs)
    scorer = Scorer(
        features=features,
        signs=signs,
        typical=pd.DataFrame(values[is_control]).median().to_numpy(),
        design=design,
        subspaces=[*(fold.subspace for fold in folds), subspace],
        classifiers=classifiers,
        calibrator=calibrator,
        clusters=clusters,
        points=points,
        extremes=np.array([np.fmin.reduce(w), np.fmax.reduce(w)]),
        remote=_usual_distance(points, settings.neighbours, seed),
        retest=Retest.fit(again - w[pd.Index(scans.id).get_indexer(last.id)]),
    )
    return with_earned_names(reference), scorer


def _orientation(names: Sequence[str], values: Array, is_control: NDArray[np.bool_], notes: list[str]) -> Array:
    """Relevance for a disease is turned to the paper's orientation, in which negative is abnormal."""
    relevance = np.array([kind_of(name) == "relevance" for name in names])
    overall = pd.DataFrame(values[:, relevance]).mean(axis=1)
    patients, controls = overall[~is_control], overall[is_control]
    if patients.mean() - controls.mean() > 3 * np.hypot(patients.sem(), controls.sem()):
        notes.append("Patients had more relevance than controls, so its sign is turned: negative is abnormal.")
        return np.where(relevance, -1.0, 1.0)
    return np.ones(len(names))


def _require_selection(information: Array, names: list[str], threshold: float) -> None:
    if not passing(information, threshold).any():
        best = np.nanargmax(information)
        raise InputError(
            f"No feature's mutual information with the diagnosis is above {threshold:g}; the highest is "
            f"{information[best]:.3f}, of {names[best]}. Lower --threshold (threshold=); 0 keeps all."
        )


def _covariate_notes(design: Design, scans: pd.DataFrame) -> list[str]:
    notes = []
    for name in (each.name for each in design.covariates):
        if name not in design.varying:
            confounded = " Patients differ in it, which may pass for disease." * (scans[name].nunique() > 1)
            notes.append(f"All controls have the same {name}, so w-scores are not adjusted for it.{confounded}")
    return notes


def _contrast(diagnoses: list[str], wanted: Sequence[str] | None) -> list[str]:
    if wanted is None:
        return [diagnoses[0], "AD"] if "AD" in diagnoses[1:] else diagnoses
    contrast = list(dict.fromkeys(match_label(name, diagnoses) for name in wanted))
    if len(contrast) < 2:
        raise InputError(f"Spaces are compared on at least two diagnoses, from {', '.join(diagnoses)}.")
    return contrast


def _pseudonyms(values: Array) -> list[str]:
    """Numbers shuffled by a digest of everyone's measures: repeatable from the data, and unrelated to any id."""
    digest = hashlib.sha256(np.ascontiguousarray(values).data).digest()
    numbers = np.random.default_rng(int.from_bytes(digest)).permutation(len(values)) + 1
    return [f"case-{number:0{len(str(len(values)))}}" for number in numbers]


def _visits(visits: pd.DataFrame, scans: pd.DataFrame) -> pd.DataFrame:
    """The sample's visits, timed from each person's scan."""
    person = pd.Index(scans.id).get_indexer(visits.id)
    months = (visits.months - scans.months.to_numpy()[person]).round(6)
    return visits.assign(id=person, months=months).rename(columns={"id": "person"})[person >= 0]


def _fit_follow_up(
    people: pd.DataFrame, visits: pd.DataFrame, horizon: float, notes: list[str], omitted: dict[str, str]
) -> tuple[dict[str, Trajectories], Survival | None]:
    """What follow-up allows. A part that it does not allow is omitted, with the cause."""
    trajectories, survival, causes = {}, None, []
    followed = (visits.months > 0).any()
    for score in SCORES:
        try:
            if followed and score in visits:
                trajectories[score] = fit_trajectories(people, visits, score, horizon)
        except InputError as error:
            causes.append(str(error))
    if trajectories:
        notes += causes
    else:
        omitted["trajectories"] = " ".join(causes) or "Trajectories need follow-up visits with MMSE or CDR."
    try:
        survival = fit_survival(people, visits if "cdr" in visits else visits.assign(cdr=np.nan), horizon)
        notes += [survival.note] if survival.note else []
    except InputError as error:
        omitted["survival"] = str(error)
    return trajectories, survival


def _usual_distance(points: Array, neighbours: int, seed: int) -> float:
    """The 99th percentile of people's mean distance to their nearest neighbours."""
    from sklearn.neighbors import NearestNeighbors

    some = np.random.default_rng(seed).permutation(len(points))[:2000]
    search = NearestNeighbors(n_neighbors=min(neighbours + 1, len(points)), algorithm="brute").fit(points)
    return float(np.quantile(search.kneighbors(points[some])[0][:, 1:].mean(axis=1), 0.99, method="higher"))
