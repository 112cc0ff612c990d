"""A report as sections of blocks, and the one HTML file that it becomes."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from html import escape
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from geosurf import __version__
from geosurf.report.glossary import explained
from geosurf.report.style import Picture
from geosurf.storage import PathLike, new_file


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = "plain"
    """plain, headline, note, caution, or omitted: the one line that stands for a part whose data is absent."""
    heading: str = ""


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]
    heading: str = ""


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame
    """Cells are shown as their text."""
    caption: str = ""


@dataclass(frozen=True)
class Bars:
    """Probabilities side by side."""

    panels: Mapping[str, pd.Series]


@dataclass(frozen=True)
class Image:
    figure: Picture
    caption: str

    @property
    def address(self) -> str:
        """A data URL. Shaded brains take a fifth of the bytes as JPEG."""
        kind = "jpeg" if any(axes.images for axes in self.figure.axes) else "png"
        return f"data:image/{kind};base64,{b64encode(self.figure.encoded(kind)).decode('ascii')}"


@dataclass(frozen=True)
class Viewer:
    figure: Any
    """A plotly figure."""
    caption: str
    structure: str = "cortex"
    """The noun for what is drawn."""

    @property
    def markup(self) -> str:
        config = {"displayModeBar": False, "responsive": True, "scrollZoom": False}
        name = "cortex" if self.structure == "cortex" else "surface"
        return self.figure.to_html(
            config=config, include_plotlyjs=True, full_html=False, div_id=name, default_height="420px"
        )


Block = Text | Bullets | Table | Bars | Image | Viewer


def _words(block: Block) -> list[str]:
    """All that a block says, outside its figure."""
    match block:
        case Text():
            return [block.text]
        case Bullets():
            return list(block.lines)
        case Table():
            return [block.caption, *map(str, block.rows.columns)]
        case Bars():
            return list(block.panels)
    return [block.caption]


def omitted(line: str) -> Text:
    return Text(line, "omitted")


def file_name(id: str, taken: Sequence[str] = ()) -> str:
    """A name that stays inside its folder, and that no other id has even where letter case does not count."""
    plain = re.sub(r"[^\w-]", "_", str(id), flags=re.ASCII)[:80]
    if plain != str(id) or f"person-{plain}.html".casefold() in map(str.casefold, taken):
        plain += "." + hashlib.sha256(str(id).encode()).hexdigest()[:8]
    return f"person-{plain}.html"


def percent(share: float) -> str:
    """A probability in words that never claim certainty."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def interval(value: float, lower: float, upper: float, form: str = ".2f") -> str:
    """A number with its interval. One of no width, as resampling gives for a perfect score, is left out."""
    if pd.isna(value):
        return "–"
    return (
        f"{value:{form}}" if pd.isna(lower) or lower == upper else f"{value:{form}} ({lower:{form}} to {upper:{form}})"
    )


@dataclass(frozen=True, eq=False)
class Report:
    """One self-contained page. It shows in a notebook, and :meth:`save` writes it.

    Attributes
    ----------
    title, subtitle
        The page's first lines.
    simulated
        Whether the page says that its data is simulated.
    sections
        The blocks of text, tables and figures under each heading. ``html`` is the whole page.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> report = gs.report.person_report(clf, cohort, "sim-0001")
    >>> report.title
    'Report on sim-0001'
    >>> report.save("sim-0001.html")
    """

    title: str
    subtitle: str
    simulated: bool
    sections: Mapping[str, Sequence[Block]] = field(repr=False)

    @cached_property
    def html(self) -> str:
        known: set[str] = set()
        terms = {
            title: explained((line for block in blocks for line in _words(block)), known)
            for title, blocks in self.sections.items()
        }
        return _template().render(report=self, terms=terms, version=__version__)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        with new_file(path, overwrite=overwrite) as staging:
            staging.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        style = "width:100%;height:900px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


@cache
def _template() -> Template:
    pages = Environment(
        loader=PackageLoader("geosurf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "kind": lambda block: type(block).__name__,
        "percent": percent,
        "asides": re.compile(r"(\(.*?\))").split,
    }
    return pages.get_template("report.html")
