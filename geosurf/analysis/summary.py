"""At most five facts about a person, which is as many as the paper's neurologists wanted to read."""

from collections import Counter

import numpy as np
import pandas as pd

from geosurf.analysis.lookup import Lookup
from geosurf.analysis.result import PersonResult, score_at_scan
from geosurf.analysis.survival import AT_RISK

MOST_FACTS = 5
_OUTLOOK_MONTHS = 24


def summarise(person: PersonResult, lookup: Lookup, diagnosis: str | None) -> list[str]:
    """A reason for doubt comes first, since it bears on all the rest. ``diagnosis`` is the recorded one, if any."""
    facts = [
        *person.cautions[:1],
        _diagnosis(person),
        _findings(person),
        _change(person),
        _group(person, lookup, diagnosis),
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
    findings, w_scores = person.columns("findings"), person.columns("w_scores")
    shown = np.flatnonzero(findings["shown"])
    if not person.beyond_chance:
        return "No region departs from the controls by more than healthy people's do by chance."
    if not len(shown):
        return person.isolated or "No region is abnormal in all of its measures."
    worst, more = {name: column[shown[0]] for name, column in findings.items()}, len(shown) - 1
    rest = f", and {more} further finding{'s' * (more > 1)}" if more else ""
    words = worst["sentence"].rpartition(" (w-scores")[0].removesuffix(",")
    row = w_scores[None].tolist().index(worst["region"])
    kinds = [kind for kind, w in w_scores.items() if kind not in (None, "relevance") and not np.isnan(w[row])]
    # "Elevation" and "reduction" don't say of what.
    what = f"{', '.join(kinds).replace('_', ' ')}: " * (worst["direction"] in ("raised", "lowered"))
    return f"{words} ({what}{worst['score']:.1f} standard deviations from comparable controls){rest}."


def _change(person: PersonResult) -> str | None:
    change = person.columns("change")
    if not change["notable"].any():
        return None
    name, kind, first, latest = (change[column][0] for column in ("name", "kind", "first", "latest"))
    return (
        f"Since the first scan, {name} {kind} went from {first:+.1f} to {latest:+.1f} "
        "standard deviations from comparable controls, more than it changes in them."
    )


def _group(person: PersonResult, lookup: Lookup, diagnosis: str | None) -> str | None:
    if not lookup.reference.clusters_hold:
        return None
    named = person.cluster if person.cluster.startswith("cluster") else f"the {person.cluster} group"
    group = f"In {named}, of which {lookup.control_share[person.cluster]:.0%} are {lookup.reference.control}."
    if person.cluster not in lookup.conversion:
        return group
    stage = _stage(person)
    if str(diagnosis) in lookup.past_conversion if stage is None else stage > AT_RISK:
        return f"{group} Its rate of conversion is of people at an earlier stage, and does not apply."
    rate, lower, upper = lookup.conversion[person.cluster]
    return (
        f"In {named}, in which {rate:.0%} a year ({lower:.0%} to {upper:.0%}) moved on from a CDR of 0 or 0.5."
        + " This person's CDR is not known, and with a higher one that does not apply." * (stage is None)
    )


def _stage(person: PersonResult) -> float | None:
    """Global CDR at the scan, or else an earlier one that was already past conversion."""
    visits = person.columns("visits")
    if (stage := score_at_scan(visits, "cdr")) is not None or "cdr" not in visits:
        return stage
    months = np.where((visits["months"] < 0) & ~np.isnan(visits["cdr"]), visits["months"], -np.inf)
    latest = float(visits["cdr"][months.argmax()]) if np.isfinite(months).any() else 0
    return latest if latest > AT_RISK else None


def _outlook(person: PersonResult) -> str | None:
    course = person.columns("projection")
    ahead = np.flatnonzero((course["score"] == "mmse") & (course["months"] <= _OUTLOOK_MONTHS))
    if not len(ahead):
        return None
    months, expected, lower, upper = (course[name][ahead[-1]] for name in ("months", "expected", "lower", "upper"))
    return (
        f"MMSE in {months:.0f} months is expected at {expected:.0f} (95% interval {lower:.0f} to {upper:.0f}), "
        f"going by {person.projection_basis}."
    )


def _similar(person: PersonResult) -> str:
    diagnoses = person.columns("neighbours")["diagnosis"]
    counts = ", ".join(f"{count} {name}" for name, count in Counter(diagnoses[pd.notna(diagnoses)]).most_common())
    return f"Of the {len(diagnoses)} most similar people: {counts}."
