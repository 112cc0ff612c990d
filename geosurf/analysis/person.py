"""One person against the reference: their group, similar cases, findings, outlook, and how far to trust them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.change import COLUMNS as CHANGE_COLUMNS
from geosurf.analysis.features import MORPHOLOGY, Array, in_other_units, kind_of, region_of, spoken
from geosurf.analysis.findings import describe
from geosurf.analysis.records import Records
from geosurf.analysis.reference import Reference, Scorer
from geosurf.analysis.result import PersonResult, score_at_scan
from geosurf.analysis.subspace import MOSTLY
from geosurf.analysis.summary import summarise
from geosurf.errors import InputError, some
from geosurf.tables.conventions import SexCodingError

_FAR_BEYOND = 2.0
_PROJECTION = ["score", "months", "expected", "lower", "upper"]


def measure(scorer: Scorer, records: Records) -> tuple[Array, Array]:
    """The covariates' terms and the features [scans, features] of any records, checked against the reference's."""
    values = scorer.features.values(records.features) * scorer.signs
    kinds = np.array([kind_of(name) for name in scorer.features.names])
    for kind in set(MORPHOLOGY) & set(kinds):
        ratios = np.log(values[:, kinds == kind] / scorer.typical[kinds == kind])
        factors = np.exp(np.nansum(ratios, axis=1) / (~np.isnan(ratios)).sum(axis=1).clip(min=1))
        if (wrong := (factors < 1 / 8) | (factors > 8)).any():
            raise InputError(f"{kind} is {factors[wrong][0]:.3g} times the controls'. Give it in the same units.")
    if fault := in_other_units(scorer.features.names, values, scorer.typical, scorer.subspace.norms.sd):
        raise InputError(fault[1])
    return scorer.design.terms(records.scans), values


def measure_each(scorer: Scorer, records: Records) -> Iterator[tuple[Array, Array] | InputError]:
    """:func:`measure` for each person in turn, or why it fails. Many at once take no longer than one alone."""

    def within(bounds: list[int]) -> Iterator[tuple[Array, Array] | InputError]:
        rows = slice(bounds[0], bounds[-1])
        try:
            parts = measure(scorer, replace(records, scans=records.scans[rows], features=records.features[rows]))
        except SexCodingError:
            raise
        except InputError as error:
            half = len(bounds) // 2
            yield from [error] if len(bounds) == 2 else chain(within(bounds[: half + 1]), within(bounds[half:]))
        else:
            yield from zip(*(np.split(each, np.array(bounds[1:-1], int) - bounds[0]) for each in parts), strict=True)

    return within([*np.flatnonzero(~records.scans.id.duplicated()).tolist(), len(records.scans)])


def explain_person(
    reference: Reference,
    scorer: Scorer,
    records: Records,
    measured: tuple[Array, Array],
    row: int | None,
    neighbours: int,
) -> PersonResult:
    """``records`` are one person's, and ``row`` is theirs in the reference if they are part of it."""
    scan, names = records.scans.iloc[-1], np.array(scorer.features.names)
    design, values = measured
    w = scorer.subspace.norms.w_scores(design, values)
    axes = scorer.subspace.axes
    if len(lacking := names[axes.features][np.isnan(w[-1, axes.features])]) >= MOSTLY * len(axes.features):
        raise InputError(f"{len(lacking)} of the space's {len(axes.features)} features are missing: {some(lacking)}.")
    point = axes.coordinates(w[-1:])

    distances = np.linalg.norm(scorer.points - point, axis=1)
    label = scorer.clusters.assign(point)[0]
    if row is not None:
        # Ward's border is not quite the centroids', and a clustered scan stays where Ward put it.
        label = scorer.clusters.labels[row] if distances[row] < 1e-6 else label
        distances[row] = np.inf
    nearest = np.argsort(distances, kind="stable")[: min(neighbours, len(distances) - (row is not None))]
    similar, their_visits = _similar(reference, nearest, distances[nearest])

    omitted = {part: cause for part, cause in reference.omitted.items() if part == "calibration"}
    if "trajectories" in reference.omitted:
        omitted["projection"] = reference.omitted["trajectories"]
    if not (their_visits.months > 0).any():
        omitted["neighbour_visits"] = "The similar cases' trajectories need follow-up visits with MMSE or CDR."
        their_visits = their_visits[:0]
    years = (scan.months - records.scans.months.iloc[0]) / 12
    if not years > 0:
        omitted["change"] = "Change needs two scans of the person at different times."

    probabilities, conformal_set = None, ()
    if scorer.calibrator:
        # Someone in the reference is classified by the fold that never saw them.
        fold = -1 if row is None else reference.people.fold.iloc[row]
        subspace = scorer.subspaces[fold]
        own = subspace.axes.coordinates(subspace.norms.w_scores(design[-1:], values[-1:]))
        mended, sets = scorer.calibrator.apply(scorer.classifiers[fold].probabilities(own))
        probabilities = pd.Series(mended[0], scorer.calibrator.classes, name="probability")
        conformal_set = tuple(probabilities[sets[0]].sort_values(ascending=False).index)

    cluster, scores = (
        reference.cluster_names[label],
        dict(zip(names[scorer.scored].tolist(), w[-1, scorer.scored], strict=True)),
    )
    visits = records.visits.drop(columns="id").assign(months=records.visits.months - scan.months)
    unchanged = pd.DataFrame(columns=CHANGE_COLUMNS)
    recorded = scan.get("diagnosis")
    followed = any((cluster, recorded) in fitted.groups for fitted in reference.trajectories.values())
    result = PersonResult(
        id=scan.id,
        facts=[],
        cautions=_cautions(scorer, scan, w[-1], distances[nearest].mean()),
        w_scores=_by_region(scores),
        findings=describe(scores),
        chance=float(reference.chance.share(pd.DataFrame([scores]))[0]),
        cluster=cluster,
        probabilities=probabilities,
        conformal_set=conformal_set,
        level=scorer.calibrator.level if scorer.calibrator else np.nan,
        neighbours=similar,
        neighbour_visits=their_visits,
        visits=visits.reset_index(drop=True),
        projection=_projection(reference, cluster, recorded, visits),
        projection_diagnosis=recorded if followed else None,
        change=scorer.retest.compare(scorer.features.names, w[0], w[-1], years) if years > 0 else unchanged,
        omitted=omitted,
        in_reference=row is not None,
        simulated=records.simulated or reference.simulated,
    )
    result.facts.extend(summarise(result, reference, recorded))
    return result


def _by_region(scores: dict[str, float]) -> pd.DataFrame:
    rows, regions = pd.factorize(np.array([region_of(name) for name in scores], dtype=object))
    columns, kinds = pd.factorize(np.array([kind_of(name) for name in scores], dtype=object))
    table = np.full((len(regions), len(kinds)), np.nan)
    table[rows, columns] = list(scores.values())
    return pd.DataFrame(table, pd.Index(regions, name="region"), kinds)


def _similar(reference: Reference, nearest: NDArray[np.int64], distances: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The paper's figure 6: the nearest people, and their visits."""
    people = {name: reference.people[name].to_numpy()[nearest] for name in ("pseudonym", "diagnosis", "cluster")}
    rank = pd.Index(nearest).get_indexer(reference.visits.person)
    rows = np.flatnonzero(rank >= 0)
    rows = rows[np.argsort(rank[rows], kind="stable")]
    visits = {name: people[name][rank[rows]] for name in ("pseudonym", "diagnosis")}
    visits |= {name: column.to_numpy()[rows] for name, column in reference.visits.items() if name != "person"}
    return pd.DataFrame({"rank": np.arange(len(nearest)) + 1, **people, "distance": distances}), pd.DataFrame(visits)


def _projection(reference: Reference, cluster: str, diagnosis: str | None, visits: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for score, fitted in reference.trajectories.items():
        current = score_at_scan(visits, score)
        parts.append(pd.DataFrame({"score": score, **fitted.project(cluster, diagnosis, current)}))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_PROJECTION)


def _cautions(scorer: Scorer, scan: pd.Series, w: Array, distance: float) -> list[str]:
    names, cautions = np.array(scorer.features.names), scorer.design.beyond(scan)
    if distance > scorer.remote:
        cautions.append(
            "The person is outside the reference cohort's range: further from their similar cases than 99% of it are, "
            "so the group, probabilities and outlook may not apply."
        )
    if (extreme := (w < scorer.extremes[0] - _FAR_BEYOND) | (w > scorer.extremes[1] + _FAR_BEYOND)).any():
        where = some(map(spoken, names[extreme]))
        cautions.append(f"Some values are far outside the reference cohort's range: {where}. Check the segmentation.")
    if (missing := np.isnan(w) & scorer.scored).any():
        where = some(map(spoken, names[missing]))
        cautions.append(
            f"{missing.sum():,} of the {scorer.scored.sum():,} features are missing: {where}. "
            "Findings go without them, and the person's place in the space is estimated from the rest."
        )
    return cautions
