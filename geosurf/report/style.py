"""The look that all figures share."""

from collections.abc import Callable, Iterable
from functools import wraps
from io import BytesIO
from itertools import cycle
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, VERMILION, GREEN = "#0072B2", "#E69F00", "#D55E00", "#009E73"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000", "#F0E442")
INK, GREY, PALE = "#1f2933", "#6b7682", "#d9dde2"
SIGNED, LOW_IS_RED, RISING, MEASURED = "RdBu_r", "RdBu", "OrRd", "viridis"
PAGE_WIDTH = 9.0
SIMULATED = "Simulated data"

_USUAL = {"cn": BLUE, "stable": BLUE, "mci": ORANGE, "ad": VERMILION, "converter": VERMILION, "ftd": GREEN}
_ENCODERS = {"png": {"compress_level": 3}, "jpeg": {"quality": 92, "subsampling": 0}}
SETTINGS: Any = {
    "font.size": 9.5,
    "figure.dpi": 150,
    "figure.titlesize": 11,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "text.color": INK,
    # Labels come from users' tables, where $…$ is no formula.
    "text.parse_math": False,
}


class Picture(Figure):
    """A matplotlib figure that shows in a notebook without pyplot."""

    def marked(self, simulated: bool) -> "Picture":
        """This figure, saying so in a corner if it shows simulated data."""
        if simulated:
            self.text(0.003, 0.003, SIMULATED, size=6.5, color=GREY, va="bottom")
        return self

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """As matplotlib's, with text that an editor can change in PDF, EPS and SVG, as journals ask."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}):
            super().savefig(*args, **kwargs)

    def encoded(self, kind: str) -> bytes:
        """The bytes of a ``png`` or ``jpeg`` file."""
        buffer = BytesIO()
        self.savefig(buffer, format=kind, dpi=self.dpi, pil_kwargs=_ENCODERS[kind])
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


def styled(draw: Callable[Arguments, Picture]) -> Callable[Arguments, Picture]:
    """Run a figure's function under our settings, and leave the user's as they were."""

    @wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        with matplotlib.rc_context(SETTINGS):
            return draw(*args, **kwargs)

    return in_style


def capitalised(text: str) -> str:
    """With a capital at the start. Unlike ``str.capitalize``, it leaves words such as AUC as they are."""
    return text[:1].upper() + text[1:]


def colours(labels: Iterable[Any]) -> dict[Any, str]:
    """A colour for each distinct label. The usual diagnoses and groups keep theirs from figure to figure."""
    distinct = list(dict.fromkeys(labels))
    chosen: dict[Any, str] = {}
    for label in distinct:
        if (usual := _USUAL.get(str(label).lower())) and usual not in chosen.values():
            chosen[label] = usual
    spare = cycle([colour for colour in PALETTE if colour not in chosen.values()])
    return {label: chosen.get(label) or next(spare) for label in distinct}
