"""Labels in a table: which spellings are one label, and what a BIDS sidecar says that codes stand for."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from geosurf.io.files import reading

_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ ;]?)+")
_SHORT = 4
_MAX_SIDECAR_BYTES = 2**24


def case_matters(labels: Iterable[object]) -> bool:
    """Whether letter case tells ``labels`` apart, as it does AA, Aa and aa, but not Male, male and MALE.

    It does in genotypes, where a short label is cased as nobody types by accident (aB), and where a column would
    otherwise have a single short label left (A and a).
    """
    spellings = defaultdict(set)
    for label in labels:
        spellings[str(label).casefold()].add(str(label))
    return any(
        _GENOTYPE.fullmatch(folded)
        or (len(folded) <= 2 and len(spellings) == 1)
        or (len(folded) <= _SHORT and not written <= {folded, folded.upper(), folded.title()})
        for folded, written in spellings.items()
        if len(written) > 1
    )


def commonest_spellings(counts: Mapping[str, int], *, keep_case: bool) -> dict[str, str]:
    """For each label, the commonest that differs from it only in spaces, a full stop or letter case."""
    first: dict[str, str] = {}
    spellings = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label.endswith("."), label.islower())):
        is_path, tidy = "/" in label and "." in label, " ".join(label.split())
        key = (tidy if keep_case else tidy.casefold()).removesuffix(".")
        spellings[label] = label if is_path else first.setdefault(key, tidy)
    return spellings


def sidecar_levels(table: Path, column: str) -> dict[str, str]:
    """What each code of ``column`` means by the ``Levels`` in the JSON file beside ``table``; empty if none says."""
    path = table.with_suffix(".json")
    if not path.is_file():
        return {}
    with reading(path, "BIDS sidecar", _MAX_SIDECAR_BYTES):
        content = json.loads(path.read_bytes())
    entries = content.items() if isinstance(content, dict) else ()
    entry = next((entry for name, entry in entries if name.casefold() == column.casefold()), None)
    levels = entry.get("Levels") if isinstance(entry, dict) else None
    if not isinstance(levels, dict):
        return {}
    # BIDS allows a text, or an object with the text as its Description.
    described = {code: level.get("Description") if isinstance(level, dict) else level for code, level in levels.items()}
    return {code.strip().removesuffix(".0"): str(text or code).strip() for code, text in described.items()}
