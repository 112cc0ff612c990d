"""One name for each region, whichever FreeSurfer version, atlas or table it comes from."""

import re

BACKGROUND = "background"
"""The name of the label 0 of a mask, and of the vertices that a .label file leaves out."""
MOST_LABELS = 2_000

_SIDE = re.compile(r"(?:ctx_)?(lh|rh|left|right|l|r)_(.+)")
_RENAMED = {
    "thalamus_proper": "thalamus",
    "accumbens_area": "accumbens",
    "brainstem": "brain_stem",
    "x3rd_ventricle": "3rd_ventricle",  # R puts an X before a leading digit
    "x4th_ventricle": "4th_ventricle",
    "x5th_ventricle": "5th_ventricle",
}


def region_name(text: str, hemisphere: str | None = None) -> str:
    """``Left-Thalamus-Proper`` → ``lh_thalamus``. ``hemisphere`` (lh or rh) is the side of a name that states none."""
    name = re.sub(r"[\W_]+", "_", text.replace("&", "_and_").lower()).strip("_")
    if sided := _SIDE.fullmatch(name):
        hemisphere, name = f"{sided[1][0]}h", sided[2]
    name = _RENAMED.get(name, name)
    return f"{hemisphere}_{name}" if hemisphere else name
