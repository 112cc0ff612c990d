"""What a feature's name says about its values."""

import re

_KINDS = {
    "thickness": r"(cortical_?|corr_?)?thick(ness)?|ct|cth",
    "curv": r"(mean_?)?curv(ature)?",
    "sulc": r"sulc|sulcal_?depth",
    "area": r"area(_pial|_mid)?|volume",
}


def feature_kind(name: str) -> str | None:
    """thickness, curv, sulc, area (an amount per vertex, as volume is too), or None for a feature we don't know."""
    plain = re.sub(r"[\W_]+", "_", name.lower())
    return next(
        (kind for kind, names in _KINDS.items() if re.fullmatch(rf"({names})(_?(fwhm|s)?\d*(mm)?)", plain)), None
    )
