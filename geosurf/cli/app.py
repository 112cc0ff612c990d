"""The ``geosurf`` command. Each command is the function ``command`` of the module with its name."""

import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from geosurf.errors import GeosurfError
from geosurf.nn.imports import import_files

COMMANDS = (
    "demo",
    "simulate",
    "prepare",
    "train",
    "predict",
    "explain",
    "faithfulness",
    "analyze",
    "report",
    "benchmark",
    "list",
)

app = typer.Typer(
    help="Deep learning on cortical surfaces, with predictions that can be checked. "
    "Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _before(
    imports: Annotated[
        list[Path] | None,
        typer.Option(
            "--import", envvar="GEOSURF_IMPORT", help="A Python file that registers your own parts; repeatable."
        ),
    ] = None,
) -> None:
    import_files(imports or [])


for name in COMMANDS:
    app.command(name)(import_module(f"geosurf.cli.{name}").command)


def main(arguments: list[str] | None = None) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(arguments, prog_name="geosurf")
    except GeosurfError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
