"""What an analysis says about one person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geosurf.analysis.chance import FALSE_ALARMS
from geosurf.analysis.findings import isolated
from geosurf.analysis.survival import SAME_VISIT


@dataclass(frozen=True, eq=False)
class PersonResult:
    """All about one person's latest scan. It holds no other person's id."""

    id: str
    facts: list[str]
    """At most five sentences, the most important first."""
    cautions: list[str]
    """Where the person lies outside the reference's range, or lacks values."""
    w_scores: pd.DataFrame
    """Regions × kinds; NaN where a region has no value of a kind."""
    findings: pd.DataFrame
    """See :func:`describe`."""
    chance: float
    """The share of controls whose findings, taken together, weigh as much as these or more."""
    cluster: str
    probabilities: pd.Series | None
    """Of each diagnosis, calibrated to the mix of diagnoses in the reference."""
    conformal_set: tuple[str, ...]
    level: float
    neighbours: pd.DataFrame
    """rank, pseudonym, diagnosis, cluster, distance."""
    neighbour_visits: pd.DataFrame
    """pseudonym, diagnosis, months, and the scores."""
    visits: pd.DataFrame
    """The person's own: months from the scan, and the scores."""
    projection: pd.DataFrame
    """score, months, expected, lower, upper: the interval is for the person, not for their group's mean."""
    projection_diagnosis: str | None
    """The person's recorded diagnosis, if the projection follows the slope of those who had it too."""
    change: pd.DataFrame
    """kind, region, name, first, latest, change, per_year, z, notable: in w-scores, the largest change first.

    ``z`` measures it against the change in controls who were scanned twice, where the reference has them."""
    omitted: dict[str, str]
    """For each part that is empty, what it needs."""
    in_reference: bool
    simulated: bool

    @property
    def sentences(self) -> list[str]:
        """The findings in words, without those that a parent stands for."""
        return self.findings.sentence[self.findings.shown].tolist()

    @property
    def beyond_chance(self) -> bool:
        """Whether the findings are more than nine controls in ten have. Only then are they among the facts."""
        return self.chance <= FALSE_ALARMS

    @property
    def projection_basis(self) -> str:
        """What the projection starts from, besides the scan, in words."""
        recorded = self.projection_diagnosis
        parts = [f"the recorded diagnosis of {recorded}"] if recorded else []
        for score in dict.fromkeys(self.projection.score):
            if (value := score_at_scan(self.visits, score)) is not None:
                parts.append(f"{score.upper()} {value:g} at the scan")
        return ", ".join(["the cluster", *parts[:-1]]) + f" and {parts[-1]}" if parts else "the cluster alone"

    @cached_property
    def isolated(self) -> str | None:
        """A sentence on measurements that are strongly abnormal, but no finding since another kind is not."""
        return isolated(self.w_scores, self.findings)

    def summary(self) -> str:
        """The facts, cautions and findings as plain text."""
        lines = [self.id + " (simulated data)" * self.simulated, *(f"  {fact}" for fact in self.facts)]
        lines += [f"  Caution: {caution}" for caution in self.cautions if caution not in self.facts]
        found = [f"  - {each}" for each in filter(None, [*self.sentences, self.isolated])]
        if found and not self.beyond_chance:
            lines.append("  Deviations such as healthy people have by chance:")
        return "\n".join([*lines, *found])


def score_at_scan(visits: pd.DataFrame, score: str) -> float | None:
    """One person's ``score`` at the visit nearest to month 0, if that is as good as the day of the scan."""
    values = visits[score].to_numpy() if score in visits else np.full(len(visits), np.nan)
    gaps = np.where(np.isnan(values), np.inf, np.abs(visits.months.to_numpy()))
    return float(values[gaps.argmin()]) if (gaps <= SAME_VISIT).any() else None
