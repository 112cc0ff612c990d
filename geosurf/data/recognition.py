"""Finding people again in another table or cohort, where an id alone proves nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geosurf.data.likeness import Directions, Likeness, Rows, Values, correlations, digests

_SAME_BRAIN = 0.8
"""The correlation beyond which a scan is a known person's whatever its id, and not only a twin's."""
_LEAST_FOR_A_NAME, _MOST_FOR_A_NAME = 0.35, 0.75
"""A scan with a known id needs less. Where different people can reach the upper value, maps refute no id."""
_FEWEST_FOR_A_MEAN = 20


@dataclass(frozen=True, eq=False)
class Matches:
    """For each scan, a known scan's row, or −1."""

    same: Rows
    """Of the same person."""
    near: Rows
    """Of the same person or else of someone too close to count as independent, such as a twin."""
    other_study: bool = False
    """Whether ids were shared, but stood for other people."""


@dataclass(frozen=True, eq=False)
class KnownScans:
    """Scans that others are matched with."""

    sketches: Values
    """[known, places, C]"""
    groups: Rows
    """[known] one number for the scans of a person or family."""

    def match(self, sketches: Values, named: Rows) -> Matches:
        """Match [scans, places, C], of which ``named`` [scans] gives the known row with the same id, or −1.

        An id counts if the scans bear it out: most of those with known ids, or else this very one beyond doubt.
        """
        same = np.array([self._rows.get(each, -1) for each in digests(sketches)], dtype=np.int64)
        near, listed, new = same.copy(), np.flatnonzero(named >= 0), np.flatnonzero(same < 0)
        borne_out = np.ones(len(listed), dtype=bool)
        if len(new) and (likeness := self._likeness):
            points, best = likeness.points(sketches), np.zeros(len(same))
            if len(new) >= _FEWEST_FOR_A_MEAN:  # what all the new scans share is their scanner's doing
                points[new] -= points[new].mean(axis=0)
            for first, second, correlation in likeness.pairs(points[new], self._directions):
                order = np.argsort(correlation)  # the last assignment to a row stands
                near[new[first[order]]], best[new[first[order]]] = second[order], correlation[order]
            same = np.where(best >= _SAME_BRAIN, near, same)
            if (least := max(_LEAST_FOR_A_NAME, likeness.threshold(1, margin=1))) < _MOST_FOR_A_NAME:
                borne_out = correlations(points[listed], self._points[named[listed]]) > least
        agrees = (near[listed] >= 0) & (self.groups[near[listed]] == self.groups[named[listed]])
        borne_out = agrees | (borne_out & (same[listed] < 0))
        same_study = not len(listed) or borne_out.mean() >= 0.5
        taken = listed if same_study else listed[agrees]
        same[taken] = np.where(same[taken] < 0, named[taken], same[taken])
        return Matches(same, np.where(same < 0, near, same), not same_study)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {digest: row for row, digest in enumerate(digests(self.sketches))}

    @cached_property
    def _likeness(self) -> Likeness | None:
        return Likeness.fit(self.sketches[np.unique(self.groups, return_index=True)[1]])

    @cached_property
    def _points(self) -> Values:
        assert self._likeness is not None
        return self._likeness.points(self.sketches)

    @cached_property
    def _directions(self) -> Directions:
        return Directions.of(self._points)
