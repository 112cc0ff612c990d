"""``geosurf evaluate``."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, Seed, finish, pairs
from geosurf.storage import check_free


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="A folder for the tables and the methods paragraph.")] = Path("evaluation"),
    target: Annotated[str | None, Option(help="The column to score against, if its name is not the model's.")] = None,
    against: Annotated[list[Path] | None, Option(help="Another run to compare with; repeatable.")] = None,
    baselines: Annotated[bool, Option(help="Compare with the simple rivals too.")] = True,
    training: Annotated[
        Path | None, Option(help="The cohort that the model was trained on, for the baselines, if it has moved.")
    ] = None,
    prevalence: Annotated[
        list[str] | None,
        Option(help="The disease's share of the population, as 0.05; or CLASS=SHARE, repeatable."),
    ] = None,
    by: Annotated[list[str] | None, Option(help="A column to score by, besides site, sex and age; repeatable.")] = None,
    draws: Annotated[int, Option(help="Bootstrap resamples of the people.")] = 1000,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Score a trained model on the labelled people of a cohort whom it has not seen."""
    check_free(out, overwrite=overwrite)
    shares = _shares(prevalence)

    from geosurf.evaluation.evaluate import evaluate

    result = evaluate(
        run,
        cohort,
        target,
        against=against or (),
        baselines=baselines,
        training=training,
        prevalence=shares,
        by=by or (),
        draws=draws,
        random_state=seed,
        device=device,
        progress=True,
    )
    result.save(out, overwrite=overwrite)
    print(result.summary(), end="\n\n")
    finish(f"{out}. Only its predictions.csv names participants.", "report", run, cohort, "--out", "reports")


def _shares(texts: list[str] | None) -> Any:
    if not texts or len(texts) > 1 or "=" in texts[0]:
        return pairs(texts)
    try:
        return float(texts[0])
    except ValueError:
        raise BadParameter(f"--prevalence is a share such as 0.05, or CLASS=SHARE; got {texts[0]!r}.") from None
