"""At most five facts about a person, which is as many as the paper's neurologists wanted to read."""

import numpy as np

from geosurf.analysis.reference import Reference
from geosurf.analysis.result import PersonResult, score_at_scan
from geosurf.analysis.survival import AT_RISK, SAME_VISIT

MOST_FACTS = 5
_OUTLOOK_MONTHS = 24


def summarise(person: PersonResult, reference: Reference, diagnosis: str | None) -> list[str]:
    """A reason for doubt comes first, since it bears on all the rest. ``diagnosis`` is the recorded one, if any."""
    facts = [
        *person.cautions[:1],
        _diagnosis(person),
        _findings(person),
        _change(person),
        _group(person, reference, diagnosis),
        _outlook(person),
        _similar(person),
    ]
    return [fact for fact in facts if fact][:MOST_FACTS]


def _diagnosis(person: PersonResult) -> str | None:
    if person.probabilities is None:
        return None
    likeliest, *others = person.conformal_set
    chance = person.probabilities[likeliest]
    percent = "over 99%" if chance > 0.99 else f"{chance:.0%}"
    rest = f"{' and '.join(others)} can't be ruled out" if others else "no other diagnosis fits"
    return f"The regional pattern is most like {likeliest} ({percent}); at the {person.level:.0%} level {rest}."


def _findings(person: PersonResult) -> str:
    shown = person.findings[person.findings.shown]
    if not person.beyond_chance:
        return "No region departs from the controls by more than healthy people's do by chance."
    if shown.empty:
        return person.isolated or "No region is abnormal in all of its measures."
    worst, more = shown.iloc[0], len(shown) - 1
    rest = f", and {more} further finding{'s' * (more > 1)}" if more else ""
    words = worst.sentence.rpartition(" (w-scores")[0].removesuffix(",")
    kinds = person.w_scores.loc[worst.region].dropna().index.drop("relevance", errors="ignore")
    # "Elevation" and "reduction" don't say of what.
    what = f"{', '.join(kinds).replace('_', ' ')}: " * (worst.direction in ("raised", "lowered"))
    return f"{words} ({what}{worst.score:.1f} standard deviations from comparable controls){rest}."


def _change(person: PersonResult) -> str | None:
    if not person.change.notable.any():
        return None
    most = person.change.iloc[0]
    return (
        f"Since the first scan, {most['name']} {most.kind} went from {most['first']:+.1f} to {most.latest:+.1f} "
        "standard deviations from comparable controls, more than it changes in them."
    )


def _group(person: PersonResult, reference: Reference, diagnosis: str | None) -> str | None:
    if not reference.clusters_hold:
        return None
    members = reference.people.diagnosis.to_numpy()[reference.people.cluster.to_numpy() == person.cluster]
    named = person.cluster if person.cluster.startswith("cluster") else f"the {person.cluster} group"
    group = f"In {named}, of which {np.mean(members == reference.control):.0%} are {reference.control}."
    if not reference.survival or not (own := reference.survival.rates.cluster.to_numpy() == person.cluster).any():
        return group
    stage = _stage(person)
    if _is_past_conversion(reference, diagnosis) if stage is None else stage > AT_RISK:
        return f"{group} Its rate of conversion is of people at an earlier stage, and does not apply."
    rate, lower, upper = 1 - np.exp(-reference.survival.rates[["rate", "lower", "upper"]].to_numpy()[own][0])
    return (
        f"In {named}, in which {rate:.0%} a year ({lower:.0%} to {upper:.0%}) moved on from a CDR of 0 or 0.5."
        + " This person's CDR is not known, and with a higher one that does not apply." * (stage is None)
    )


def _stage(person: PersonResult) -> float | None:
    """Global CDR at the scan, or else an earlier one that was already past conversion."""
    if (stage := score_at_scan(person.visits, "cdr")) is not None or "cdr" not in person.visits:
        return stage
    earlier = person.visits[person.visits.months < 0].sort_values("months").cdr.dropna()
    return float(earlier.iloc[-1]) if len(earlier) and earlier.iloc[-1] > AT_RISK else None


def _is_past_conversion(reference: Reference, diagnosis: str | None) -> bool:
    """Whether most of the reference's people with this diagnosis were, at their scan."""
    near = reference.visits[reference.visits.months.abs() <= SAME_VISIT]
    stages = near.cdr[reference.people.diagnosis.to_numpy()[near.person] == str(diagnosis)].dropna()
    return bool((stages > AT_RISK).mean() > 0.5)


def _outlook(person: PersonResult) -> str | None:
    ahead = person.projection[(person.projection.score == "mmse") & (person.projection.months <= _OUTLOOK_MONTHS)]
    if ahead.empty:
        return None
    point = ahead.iloc[-1]
    return (
        f"MMSE in {point.months:.0f} months is expected at {point.expected:.0f} (95% interval {point.lower:.0f} to "
        f"{point.upper:.0f}), going by {person.projection_basis}."
    )


def _similar(person: PersonResult) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in person.neighbours.diagnosis.value_counts().items())
    return f"Of the {len(person.neighbours)} most similar people: {counts}."
