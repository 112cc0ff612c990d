"""``geosurf demo``."""

import shlex
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import Overwrite, Seed, finish


def command(
    out: Annotated[Path, Option(help="The folder to write.")] = Path("demo"),
    people: Annotated[int, Option(min=60, help="How many people to simulate.")] = 320,
    order: Annotated[int, Option(min=2, max=5, help="The order of the icosphere that the model works on.")] = 5,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Run the whole product on a simulated study of controls, MCI, AD and FTD. It needs no network."""
    from geosurf.cli.app import app
    from geosurf.storage import new_folder

    sizes = f"--cn {people * 3 // 8} --mci {people // 4} --ad {people // 4} --ftd {people // 8}"
    steps = [
        f"simulate {sizes} --effect 1.5 --seed {seed} --out study",
        f"prepare study/participants.csv --subjects-dir study/subjects --visits study/visits.csv --order {order} "
        "--out cohort",
        f"train cohort --target diagnosis --classes CN,AD,FTD --seed {seed} --out run",
        "explain run cohort --out explanations",
        f"analyze cohort --run run --seed {seed} --out analysis",
        "report run cohort --analysis analysis --out reports",
    ]
    with new_folder(out, overwrite=overwrite) as staging, chdir(staging):
        for step in steps:
            print(f"$ geosurf {step}", flush=True)
            with redirect_stdout(StringIO()) as said:
                app(shlex.split(step), prog_name="geosurf", standalone_mode=False)
            opening = "\n".join(said.getvalue().split("\n\n")[:2])
            print(*(f"  {line}" for line in opening.splitlines() if not line.startswith("Next:")), "", sep="\n")
    reports = "".join(f"\n  {file}" for file in sorted((out / "reports").resolve().glob("*.html")))
    finish(f"{out}, where those commands ran, all on simulated data. Open the reports in a browser:{reports}")
