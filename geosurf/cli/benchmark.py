"""``geosurf benchmark``."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from geosurf.cli.options import Device, finish
from geosurf.errors import GeosurfError


def command(
    suite: Annotated[Path, Argument(help="A TOML file of tasks and models; docs/benchmarks.md describes it.")],
    out: Annotated[Path, Option(help="The results' folder. Fits that it already holds are kept.")] = Path("benchmark"),
    model: Annotated[list[str] | None, Option(help="Only this model, beside the baselines; repeatable.")] = None,
    task: Annotated[list[str] | None, Option(help="Only this task; repeatable.")] = None,
    seeds: Annotated[int | None, Option(help="The number of seeds, in place of the suite's.")] = None,
    shard: Annotated[str | None, Option(help="K/N: the K-th of N shares of the work, for array jobs.")] = None,
    device: Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Discard these models' earlier fits on these tasks.")
    ] = False,
) -> None:
    """Compare models with each other and with linear baselines. An interrupted run resumes."""
    share = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
    if share is None:
        raise typer.BadParameter(f"{shard!r} is not of the form K/N, such as 3/20.", param_hint="--shard")

    from geosurf.benchmark.runner import run_suite

    results = run_suite(
        suite,
        out,
        models=model,
        tasks=task,
        seeds=seeds,
        shard=(int(share[1]), int(share[2])) if shard else None,
        device=device,
        overwrite=overwrite,
        log=lambda line: print(line, file=sys.stderr),
    )
    if results is None:
        return
    print(results.markdown())
    wrote = f"{out}: results.md, results.png, and the tables as CSV."
    if results.pending:
        finish(f"{wrote} The last shard to end writes them in full.")
    else:
        finish(wrote, "train", "COHORT", "--target", "COLUMN", "--model", "MODEL")
    if len(results.failures):
        raise GeosurfError(f"{len(results.failures):,} fits failed: see {out / 'failures.csv'}. The others are kept.")
