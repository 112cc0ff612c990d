"""At most five facts about a person, which is as many as the paper's neurologists wanted to read."""

from typing import TYPE_CHECKING

import numpy as np

from geosurf.analysis.reference import Reference

if TYPE_CHECKING:
    from geosurf.analysis.person import PersonResult

MOST_FACTS = 5
_OUTLOOK_MONTHS = 24


def summarise(person: "PersonResult", reference: Reference) -> list[str]:
    """A reason for doubt comes first, since it bears on all the rest."""
    facts = [
        *person.cautions[:1],
        _diagnosis(person),
        _findings(person),
        _change(person),
        _group(person, reference),
        _outlook(person),
        _similar(person),
    ]
    return [fact for fact in facts if fact][:MOST_FACTS]


def _diagnosis(person: "PersonResult") -> str | None:
    if person.probabilities is None:
        return None
    likeliest, *others = person.conformal_set
    chance = person.probabilities[likeliest]
    percent = "over 99%" if chance > 0.99 else f"{chance:.0%}"
    rest = f"{' and '.join(others)} can't be ruled out" if others else "it is the only diagnosis in the conformal set"
    return f"The regional pattern is most like {likeliest} ({percent}); at the {person.level:.0%} level {rest}."


def _findings(person: "PersonResult") -> str:
    sentences = person.sentences
    if not sentences:
        return person.isolated or "No region is abnormal in all of its measures."
    more = len(sentences) - 1
    return sentences[0].removesuffix(".") + (f", and {more} further finding{'s' * (more > 1)}." if more else ".")


def _change(person: "PersonResult") -> str | None:
    if not person.change.notable.any():
        return None
    most = person.change.iloc[0]
    return (
        f"Since the first scan, {most['name']} {most.kind} went from w {most['first']:+.1f} to {most.latest:+.1f}, "
        "more than it changes in controls."
    )


def _group(person: "PersonResult", reference: Reference) -> str:
    if reference.survival and (own := reference.survival.rates.cluster.to_numpy() == person.cluster).any():
        rate, lower, upper = 1 - np.exp(-reference.survival.rates[["rate", "lower", "upper"]].to_numpy()[own][0])
        return (
            f"In the {person.cluster} group, in which {rate:.0%} a year ({lower:.0%} to {upper:.0%}) moved on from a "
            "CDR of 0 or 0.5."
        )
    members = reference.people.diagnosis.to_numpy()[reference.people.cluster.to_numpy() == person.cluster]
    return (
        f"In the cluster named {person.cluster}, of which {np.mean(members == reference.control):.0%} are "
        f"{reference.control}. No conversion was measured, so the name is no prognosis."
    )


def _outlook(person: "PersonResult") -> str | None:
    ahead = person.projection[(person.projection.score == "mmse") & (person.projection.months <= _OUTLOOK_MONTHS)]
    if ahead.empty:
        return None
    point = ahead.iloc[-1]
    return (
        f"From the course of similar people, MMSE in {point.months:.0f} months is expected at {point.expected:.0f} "
        f"(95% interval {point.lower:.0f} to {point.upper:.0f})."
    )


def _similar(person: "PersonResult") -> str:
    counts = ", ".join(f"{count} {name}" for name, count in person.neighbours.diagnosis.value_counts().items())
    return f"Of the {len(person.neighbours)} most similar people: {counts}."
