"""The field's words that a report can't do without, each with a plain phrase."""

import re
from collections.abc import Iterable

# A pattern, the word as it is shown, and what it means.
_TERMS = (
    (
        "w-score",
        "W-score",
        "the distance from comparable healthy people in standard deviations; 95% of them are within ±2",
    ),
    ("relevance", "Relevance", "the model's evidence in a region; low is abnormal"),
    ("held.out", "Held out", "kept away from the model's training, so that they test it fairly"),
    ("cross-fit", "Cross-fitted", "trained again without a share of the people, to judge those fairly"),
    ("prototype", "Prototype", "a patch of a training scan that the model keeps as an example"),
    ("peak contrast", "Peak contrast", "how far the most uneven patch stands out from the usual one"),
    (r"\bvert(ex|ices)\b", "Vertex", "one of the points on the surface at which it is measured"),
    (r"false clusters?\b|ranks clusters", "Cluster", "a connected patch that the model marks as a lesion"),
    ("subtype", "Subtype", "a kind of patient with a pattern of their own, which the model found in the scans"),
    ("stability", "Stability", "how much of a subtype is found again in other samples of the people; 1 is all"),
    ("balanced accuracy", "Balanced accuracy", "the share predicted rightly, averaged over the classes"),
    (r"\bAUC\b", "AUC", "how often a case ranks above a non-case; 0.5 is chance and 1 is perfect"),
    (r"\bF1\b", "F1", "a blend of how many cases are found and how many alarms are right; 1 is perfect"),
    (r"\bMAE\b", "MAE", "the mean size of the error, in the target's units"),
    ("R²", "R²", "the share of the differences between people that is predicted; 0 is no better than the mean"),
    (
        "concordance",
        "Concordance",
        "how often, of two people, the one with the higher risk had the event first; 0.5 is chance",
    ),
    ("hazard ratio", "Hazard ratio", "how many times as likely the event is at any one moment"),
    ("κ", "Fleiss' κ", "how alike the clusters of different samples are; 0 is chance and 1 is identical"),
)


def explained(texts: Iterable[str], already: set[str]) -> dict[str, str]:
    """The meaning of each term in ``texts`` that is not in ``already``, to which they are added."""
    text = "\n".join(texts)
    found = {word: meaning for pattern, word, meaning in _TERMS if re.search(pattern, text, re.IGNORECASE)}
    new = {word: meaning for word, meaning in found.items() if word not in already}
    already.update(new)
    return new
