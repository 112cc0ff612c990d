"""Finding people again in another table or cohort, where an id alone proves nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.data.likeness import Likeness, Rows, Values, correlations, digests

_SAME_BRAIN = 0.8
"""The correlation beyond which a scan is a known person's whatever its id, and not only a twin's."""
_LEAST_FOR_A_NAME, _MOST_FOR_A_NAME = 0.35, 0.75
"""A scan with a known id needs less. Where different people can reach the upper value, maps refute no id."""


@dataclass(frozen=True, eq=False)
class Matches:
    """For each scan, a known scan's row, or −1."""

    same: Rows
    """Of the same person."""
    near: Rows
    """Of the same person or else of someone too close to count as independent, such as a twin."""
    copy: Rows
    """With the very same values."""
    other_study: bool = False
    """Whether ids were shared, but stood for other people."""


def recognise(sketches: Values, named: Rows, known: Values, groups: Rows) -> Matches:
    """Match ``sketches`` with the ``known`` ones, both [scans, places, C].

    ``named`` [scans] is the known row with the same id, or −1. Scans with one number in ``groups`` [known] are of one
    person or family. An id counts if the scans bear it out: this one, or most of those with known ids.
    """
    rows = dict(zip(digests(known), range(len(known)), strict=True))
    copy = np.array([rows.get(each, -1) for each in digests(sketches)], dtype=np.int64)
    same, near, listed = copy.copy(), copy.copy(), np.flatnonzero(named >= 0)
    borne_out = np.ones(len(listed), dtype=bool)
    open_rows = np.flatnonzero(copy < 0)
    if len(open_rows) and (likeness := Likeness.fit(known[np.unique(groups, return_index=True)[1]])):
        points, known_points, best = likeness.points(sketches), likeness.points(known), np.zeros(len(copy))
        for first, second, correlation in likeness.pairs(points[open_rows], known_points):
            order = np.argsort(correlation)  # the last assignment to a row stands
            near[open_rows[first[order]]], best[open_rows[first[order]]] = second[order], correlation[order]
        same = np.where(best >= _SAME_BRAIN, near, same)
        if (least := max(_LEAST_FOR_A_NAME, likeness.threshold(1, margin=1))) < _MOST_FOR_A_NAME:
            borne_out = correlations(points[listed], known_points[named[listed]]) > least
    agrees = _in_one_group(near[listed], named[listed], groups)
    borne_out = agrees | (borne_out & (same[listed] < 0))
    same_study = not len(listed) or borne_out.mean() >= 0.5
    taken = listed if same_study else listed[agrees]
    same[taken] = np.where(same[taken] < 0, named[taken], same[taken])
    return Matches(same, np.where(same < 0, near, same), copy, not same_study)


def _in_one_group(rows: Rows, others: Rows, groups: Rows) -> NDArray[np.bool_]:
    return (rows >= 0) & (groups[rows] == groups[others])
