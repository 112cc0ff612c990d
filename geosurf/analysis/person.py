"""One person against the reference: their group, similar cases, findings, outlook, and how far to trust them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.change import COLUMNS as CHANGE_COLUMNS
from geosurf.analysis.features import Array, in_other_units, spoken
from geosurf.analysis.findings import finding_columns
from geosurf.analysis.lookup import Lookup
from geosurf.analysis.records import Person, Records
from geosurf.analysis.reference import Scorer
from geosurf.analysis.result import PersonResult, score_at_scan
from geosurf.analysis.subspace import MOSTLY
from geosurf.analysis.summary import summarise
from geosurf.errors import InputError, some
from geosurf.tables.conventions import SexCodingError
from geosurf.tables.regions import MORPHOLOGY, kind_of

_FAR_BEYOND = 2.0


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
    lookup: Lookup, person: Person, measured: tuple[Array, Array], named: int, neighbours: int
) -> PersonResult:
    """``named`` is the reference's row with this person's id, or −1."""
    reference, scorer, names, scan = lookup.reference, lookup.scorer, lookup.names, person.scan
    design, values = measured
    w = scorer.subspace.norms.w_scores(design, values)
    axes = scorer.subspace.axes
    if len(lacking := names[axes.features][np.isnan(w[-1, axes.features])]) >= MOSTLY * len(axes.features):
        raise InputError(f"{len(lacking)} of the space's {len(axes.features)} features are missing: {some(lacking)}.")
    point, row = axes.coordinates(w[-1:]), lookup.row_of(scan, w, named)

    label = scorer.clusters.assign(point)[0]
    if row is not None and np.linalg.norm(scorer.points[row] - point) < 1e-6:
        # Ward's border is not quite the centroids', and a clustered scan stays where Ward put it.
        label = scorer.clusters.labels[row]
    nearest, distances = lookup.nearest(point, neighbours, without=row)
    similar, their_visits = lookup.similar(nearest, distances)

    omitted = {part: cause for part, cause in reference.omitted.items() if part == "calibration"}
    if "trajectories" in reference.omitted:
        omitted["projection"] = reference.omitted["trajectories"]
    if not (their_visits["months"] > 0).any():
        omitted["neighbour_visits"] = "The similar cases' trajectories need follow-up visits with MMSE or CDR."
        their_visits = {name: column[:0] for name, column in their_visits.items()}
    if person.years > 0:
        change = scorer.retest.compare(scorer.features.names, w[0], w[-1], person.years)
    else:
        change = dict.fromkeys(CHANGE_COLUMNS, np.empty(0, object))
        omitted["change"] = "Change needs two scans of the person at different times."

    probabilities, conformal_set = None, ()
    if scorer.calibrator:
        # Someone in the reference is classified by the fold that never saw them.
        fold = -1 if row is None else lookup.people["fold"][row]
        subspace, classes = scorer.subspaces[fold], scorer.calibrator.classes
        own = subspace.axes.coordinates(subspace.norms.w_scores(design[-1:], values[-1:]))
        calibrated, sets = scorer.calibrator.apply(scorer.classifiers[fold].probabilities(own))
        probabilities = pd.Series(calibrated[0], classes, name="probability")
        conformal_set = tuple(classes[each] for each in np.argsort(-calibrated[0], kind="stable") if sets[0, each])

    cluster, recorded = reference.cluster_names[label], scan.get("diagnosis")
    current = {score: score_at_scan(person.visits, score) for score in reference.trajectories}
    result = PersonResult(
        id=scan["id"],
        facts=[],
        cautions=_cautions(scorer, names, scan, w[-1], distances.mean()),
        w_scores=lookup.by_region(w[-1]),
        findings=finding_columns(dict(zip(lookup.scored, w[-1, scorer.scored].tolist(), strict=True))),
        chance=lookup.chance(w[-1]),
        cluster=cluster,
        probabilities=probabilities,
        conformal_set=conformal_set,
        level=scorer.calibrator.level if scorer.calibrator else np.nan,
        neighbours=similar,
        neighbour_visits=their_visits,
        visits=person.visits,
        projection=lookup.projection(cluster, recorded, current),
        projection_diagnosis=recorded if (cluster, recorded) in lookup.followed else None,
        change=change,
        omitted=omitted,
        in_reference=row is not None,
        simulated=person.simulated or reference.simulated,
    )
    result.facts.extend(summarise(result, lookup, recorded))
    return result


def _cautions(scorer: Scorer, names: NDArray[np.str_], scan: dict[str, Any], w: Array, distance: float) -> list[str]:
    cautions = scorer.design.beyond(scan)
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
