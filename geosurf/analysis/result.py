"""What an analysis says about one person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geosurf.analysis.chance import FALSE_ALARMS
from geosurf.analysis.columns import Columns, columns_of, with_lazy_frames
from geosurf.analysis.findings import isolated
from geosurf.analysis.survival import SAME_VISIT


@with_lazy_frames
@dataclass(frozen=True, eq=False)
class PersonResult:
    """All about one person's latest scan. It holds no other person's id.

    Attributes
    ----------
    id, cluster
        The person, and the group that they are nearest to.
    facts
        At most five sentences, the most important first.
    cautions
        Where the person lies outside the reference's range, or lacks values.
    w_scores
        Regions × kinds; NaN where a region has no value of a kind.
    findings
        See :func:`describe`.
    chance
        The share of controls whose findings, taken together, weigh as much as these or more.
    probabilities
        Of each diagnosis, calibrated to the mix of diagnoses in the reference.
    conformal_set, level
        The diagnoses that can't be ruled out, and the share of people for whom such a set holds the true one.
    neighbours
        rank, pseudonym, diagnosis, cluster, distance.
    neighbour_visits
        pseudonym, diagnosis, months, and the scores.
    visits
        The person's own: months from the scan, and the scores.
    projection
        score, months, expected, lower, upper: the interval is for the person, not for their group's mean.
    projection_diagnosis
        The person's recorded diagnosis, if the projection follows the slope of those who had it too.
    change
        kind, region, name, first, latest, change, per_year, z, notable: in w-scores, the largest change first. ``z``
        measures it against the change in controls who were scanned twice, where the reference has them.
    omitted
        For each part that is empty, what it needs.
    in_reference, simulated
        Whether the person is one of the reference's, and whether the data is simulated.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> person = space.explain(cohort, "sim-0001")
    >>> person.in_reference, len(person.facts) <= 5
    (True, True)
    """

    id: str
    facts: list[str]
    cautions: list[str]
    w_scores: pd.DataFrame
    findings: pd.DataFrame
    chance: float
    cluster: str
    probabilities: pd.Series | None
    conformal_set: tuple[str, ...]
    level: float
    neighbours: pd.DataFrame
    neighbour_visits: pd.DataFrame
    visits: pd.DataFrame
    projection: pd.DataFrame
    projection_diagnosis: str | None
    change: pd.DataFrame
    omitted: dict[str, str]
    in_reference: bool
    simulated: bool

    def columns(self, part: str) -> Columns:
        """One of the tables as arrays by name, which is quicker than building its DataFrame."""
        return columns_of(vars(self)[part])

    @property
    def sentences(self) -> list[str]:
        """The findings in words, without those that a parent stands for."""
        findings = self.columns("findings")
        return findings["sentence"][findings["shown"]].tolist()

    @property
    def beyond_chance(self) -> bool:
        """Whether the findings are more than nine controls in ten have. Only then are they among the facts."""
        return self.chance <= FALSE_ALARMS

    @property
    def projection_basis(self) -> str:
        """What the projection starts from, besides the scan, in words."""
        recorded = self.projection_diagnosis
        parts = [f"the recorded diagnosis of {recorded}"] if recorded else []
        for score in dict.fromkeys(self.columns("projection")["score"]):
            if (value := score_at_scan(self.columns("visits"), score)) is not None:
                parts.append(f"{score.upper()} {value:g} at the scan")
        return ", ".join(["the cluster", *parts[:-1]]) + f" and {parts[-1]}" if parts else "the cluster alone"

    @cached_property
    def isolated(self) -> str | None:
        """A sentence on measurements that are strongly abnormal, but no finding since another kind is not."""
        return isolated(self.columns("w_scores"), self.columns("findings"))

    def summary(self) -> str:
        """The facts, cautions and findings as plain text."""
        lines = [self.id + " (simulated data)" * self.simulated, *(f"  {fact}" for fact in self.facts)]
        lines += [f"  Caution: {caution}" for caution in self.cautions if caution not in self.facts]
        found = [f"  - {each}" for each in filter(None, [*self.sentences, self.isolated])]
        if found and not self.beyond_chance:
            lines.append("  Deviations such as healthy people have by chance:")
        return "\n".join([*lines, *found])


def score_at_scan(visits: Columns, score: str) -> float | None:
    """One person's ``score`` at the visit nearest to month 0, if that is as good as the day of the scan."""
    values = visits[score] if score in visits else np.full(len(visits["months"]), np.nan)
    gaps = np.where(np.isnan(values), np.inf, np.abs(visits["months"]))
    return float(values[gaps.argmin()]) if (gaps <= SAME_VISIT).any() else None
