"""The demo: the commands of a whole study, run one after another on simulated people."""

import shlex
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

from geosurf.storage import new_folder


def commands(people: int, order: int, seed: int) -> list[str]:
    """What a user would type after ``geosurf``."""
    sizes = f"--cn {people * 3 // 8} --mci {people // 4} --ad {people // 4} --ftd {people // 8}"
    return [
        f"simulate {sizes} --effect 1.5 --seed {seed} --out study",
        f"prepare study/participants.csv --subjects-dir study/subjects --visits study/visits.csv --order {order} "
        "--out cohort",
        f"train cohort --target diagnosis --classes CN,AD,FTD --seed {seed} --out run",
        "explain run cohort --out explanations",
        f"analyze cohort --run run --seed {seed} --out analysis",
        "report run cohort --analysis analysis --out reports",
    ]


def run_demo(
    out: Path, execute: Callable[[list[str]], object], *, people: int, order: int, seed: int, overwrite: bool = False
) -> list[Path]:
    """Have ``execute`` run each command in the new folder ``out``, print how it went, and return the reports."""
    with new_folder(out, overwrite=overwrite) as staging, chdir(staging):
        for command in commands(people, order, seed):
            print(f"$ geosurf {command}", flush=True)
            with redirect_stdout(StringIO()) as said:
                execute(shlex.split(command))
            opening = "\n".join(said.getvalue().split("\n\n")[:2])
            print(*(f"  {line}" for line in opening.splitlines() if not line.startswith("Next:")), "", sep="\n")
    return sorted((out / "reports").resolve().glob("*.html"))
