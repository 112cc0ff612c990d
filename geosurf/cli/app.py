"""The ``geosurf`` command. Each command is the function ``command`` of the module with its name."""

import atexit
import gc
import io
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from geosurf.errors import GeosurfError
from geosurf.registry import import_files
from geosurf.storage import protecting
from geosurf.threads import share_cores

COMMANDS = (
    "demo",
    "simulate",
    "prepare",
    "train",
    "predict",
    "evaluate",
    "adapt",
    "explain",
    "faithfulness",
    "glm",
    "norms",
    "export",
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
    context: typer.Context,
    imports: Annotated[
        list[Path] | None,
        typer.Option(
            "--import", envvar="GEOSURF_IMPORT", help="A Python file that registers your own parts; repeatable."
        ),
    ] = None,
) -> None:
    share_cores()
    import_files(imports or [])
    context.with_resource(protecting(imports or []))


def _paths(values: Iterable[Any]) -> Iterator[Path]:
    """The files and folders among arguments, also those in texts such as ``thickness=maps/{id}.mgh``."""
    for value in values:
        if isinstance(value, list | tuple):
            yield from _paths(value)
        elif isinstance(value, Path):
            yield value
        elif isinstance(value, str):
            texts = {value, value.partition("=")[2].strip()}
            yield from (Path(text) for text in texts if re.search(r"[/\\]|\.[A-Za-z]", text))


def _keeping_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Every path that a command is given, other than ``out``, is an input, which no result may replace."""

    @wraps(command)
    def protected(**arguments: Any) -> None:
        with protecting(_paths(value for name, value in arguments.items() if name != "out")):
            command(**arguments)

    return protected


for name in COMMANDS:
    app.command(name)(_keeping_inputs(import_module(f"geosurf.cli.{name}").command))


def _terminate(number: int, _: object) -> None:
    """Leave as on an error, so that unfinished files are removed and what can be resumed is kept."""
    print("Stopped by SIGTERM before the end. Run the same command again to finish.", file=sys.stderr)
    sys.exit(128 + number)


def _collect_less() -> None:
    """Keep the garbage collector from walking the libraries' objects, which took a quarter of a short command."""
    modules = 0

    def after_imports(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop" and len(sys.modules) > modules + 50:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(after_imports)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        _collect_less()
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
