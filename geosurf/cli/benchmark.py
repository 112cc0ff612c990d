"""``geosurf benchmark``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from geosurf.cli.options import Device, finish


def command(
    suite: Annotated[Path, Argument(help="A TOML file of tasks and models; see Suite files in the manual.")],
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
    from geosurf.benchmark.runner import run_suite

    results = run_suite(
        suite,
        out,
        models=model,
        tasks=task,
        seeds=seeds,
        shard=shard,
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
        finish(wrote)
        print(f"Next: open {out / 'results.png'}, choose a model, and give it to `geosurf train` with --model.")
    results.raise_for_failures()
