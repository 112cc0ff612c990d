"""``geosurf demo``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from geosurf.cli.options import Overwrite, Seed, finish
from geosurf.demo import run_demo


def command(
    context: Context,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("demo"),
    people: Annotated[int, Option(min=60, help="How many people to simulate.")] = 320,
    order: Annotated[int, Option(min=2, max=5, help="The order of the icosphere that the model works on.")] = 5,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Run the whole product on a simulated study of controls, MCI, AD and FTD. It needs no network."""
    execute = partial(context.find_root().command.main, prog_name="geosurf", standalone_mode=False)
    files = run_demo(out, execute, people=people, order=order, seed=seed, overwrite=overwrite)
    reports = "".join(f"\n  {file}" for file in files)
    finish(f"{out}, where those commands ran, all on simulated data. Open the reports in a browser:{reports}")
