"""The ``geosurf`` command. Each command is the function ``command`` of the module with its name."""

import io
import signal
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


def _terminate(number: int, _: object) -> None:
    """Leave as on an error, so that unfinished files are removed and what can be resumed is kept."""
    print("Stopped by SIGTERM before the end. Run the same command again to finish.", file=sys.stderr)
    sys.exit(128 + number)


def main(arguments: list[str] | None = None) -> None:
    # A Windows console or pipe may lack a character of a name or a formula.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    earlier = signal.signal(signal.SIGTERM, _terminate)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(arguments, prog_name="geosurf")
    except GeosurfError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, earlier)
