"""Arguments that several commands share, and the words with which each command ends."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result at --out.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
RunFolder = Annotated[Path, typer.Argument(help="A folder from `geosurf train`, or its model/ part.")]
CohortFolder = Annotated[Path, typer.Argument(help="A folder from `geosurf prepare`.")]


def finish(wrote: str, *next_command: str | Path) -> None:
    """Say what was written and, given its words, which geosurf command comes next."""
    print(f"Wrote {wrote}")
    if next_command:
        print(f"Next: geosurf {shlex.join(map(str, next_command))}")
