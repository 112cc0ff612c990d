"""Arguments that several commands share, and the words with which each command ends."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from geosurf.errors import InputError

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result at --out.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Target = Annotated[
    str | None,
    typer.Option(help="The class that the maps speak for: by default the disease, or among several the control."),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
RunFolder = Annotated[Path, typer.Argument(help="A folder from `geosurf train`, or its model/ part.")]
CohortFolder = Annotated[Path, typer.Argument(help="A folder from `geosurf prepare`.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=TEXT",
        help="A new column ('impaired=CDR > 0'), or that of a role or measure (etiv=ICV, blood:ptau=PTAU). Repeatable.",
    ),
]
Where = Annotated[str | None, typer.Option(metavar="CONDITION", help="Use only the rows for which 'Age > 60' holds.")]

# True and FALSE are read as JSON's own words, but only outside quotes.
_QUOTED_OR_WORD = re.compile(r'("(?:\\.|[^"\\])*")|[A-Za-z]+')


def names(text: str | None) -> list[str] | None:
    """The names in an option such as ``age, sex``; None if it is not given."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def pairs(texts: list[str] | None) -> dict[str, Any] | None:
    """Repeated NAME=VALUE options as a dict, with numbers, lists and booleans read as JSON. Text keeps its case."""
    found: dict[str, Any] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise typer.BadParameter(f"{text!r} is not of the form NAME=VALUE.")
        found[name] = value
        with suppress(ValueError):
            found[name] = json.loads(_QUOTED_OR_WORD.sub(lambda part: part[1] or part[0].lower(), value))
    return found or None


def named_texts(texts: list[str] | None, option: str, example: str) -> dict[str, str]:
    """Repeated NAME=TEXT options as a dict."""
    named: dict[str, str] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or name in named or name[-1] in "<>!" or value[0] == "=":
            raise InputError(f"{option} takes NAME=TEXT with each name once, as in {example!r}; got {text!r}.")
        named[name] = value
    return named


def finish(wrote: str, *next_command: str | Path) -> None:
    """Say what was written and, given its words, which geosurf command comes next."""
    print(f"Wrote {wrote}")
    if next_command:
        print(f"Next: geosurf {shlex.join(map(str, next_command))}")
