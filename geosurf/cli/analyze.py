"""``geosurf analyze``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from geosurf.cli.options import Columns, Device, Overwrite, Seed, Where, finish, named_texts, names
from geosurf.errors import InputError


def command(
    source: Annotated[Path, typer.Argument(help="A table with a row per scan, or a folder from `geosurf prepare`.")],
    out: Annotated[Path, Option(help="The folder to write.")] = Path("analysis"),
    run: Annotated[Path | None, Option(help="A trained run: its model is cross-fitted to give relevance.")] = None,
    relevance: Annotated[
        Path | None, Option(help="A table of held-out relevance, or a folder from `geosurf explain --cross-fit`.")
    ] = None,
    reference: Annotated[Path | None, Option(help="A saved analysis: explain SOURCE's people with it.")] = None,
    follow_up: Annotated[Path | None, Option(help="A table of visits with MMSE or CDR.")] = None,
    regions: Annotated[list[Path] | None, Option(help="A further table, joined by id; repeatable.")] = None,
    id: Annotated[str | None, Option(help="The column that identifies people.")] = None,
    target: Annotated[str | None, Option(help="The column of diagnoses; without one, the stages of CDR.")] = None,
    column: Columns = None,
    where: Where = None,
    control: Annotated[str | None, Option(help="The control class, unless it is 0 or a usual name such as CN.")] = None,
    covariates: Annotated[str | None, Option(help="In place of age,sex,etiv,field_strength.")] = None,
    adjust: Annotated[str | None, Option(help="Further covariates, as site,education.")] = None,
    curves: Annotated[bool, Option(help="Let the norms bend with age. The paper's are straight lines.")] = True,
    kinds: Annotated[str | None, Option(help="The kinds of feature to use, as volume,thickness.")] = None,
    min_age: Annotated[float | None, Option(help="Leave younger people out of the reference.")] = None,
    threshold: Annotated[float, Option(help="Of mutual information; 0 keeps every feature.")] = 0.1,
    clusters: int = 2,
    contrast: Annotated[str | None, Option(help="The diagnoses on which to compare spaces, as CN,AD.")] = None,
    bootstrap: Annotated[int, Option(help="Resamples for the comparison's intervals.")] = 1000,
    neighbours: int = 10,
    horizon: Annotated[float, Option(help="Months of follow-up.")] = 72,
    level: Annotated[float, Option(help="Of the conformal sets.")] = 0.9,
    folds: Annotated[int, Option(help="With --run: how many models to cross-fit.")] = 5,
    method: Annotated[str | None, Option(help="With --run: the explanation method, such as lrp.")] = None,
    trust_relevance: Annotated[
        bool, Option("--trust-relevance", help="Accept relevance that is not marked as held out.")
    ] = False,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Fit the explanation space to a reference cohort, or explain new people with a saved one."""
    from geosurf.analyze import Inputs, apply_analysis, fit_analysis

    if run and (relevance or reference):
        raise InputError("--run makes new relevance, so it goes with neither --relevance nor --reference.")
    settings: dict[str, Any] = {
        "control": control,
        "covariates": names(covariates),
        "adjust": names(adjust) or (),
        "curves": curves,
        "kinds": names(kinds and kinds.lower()),
        "min_age": min_age,
        "threshold": threshold,
        "n_clusters": clusters,
        "contrast": names(contrast),
        "bootstrap": bootstrap,
        "neighbours": neighbours,
        "horizon": horizon,
        "level": level,
    }
    columns = named_texts(column, "--column", "etiv=ICV") | ({"id": id} if id else {})
    inputs = Inputs(source, relevance, regions or (), follow_up, columns, where)
    if reference:
        _refuse_settings(settings)
        print(apply_analysis(inputs, reference, out, target=target, overwrite=overwrite))
        finish(f"{out}: summary.txt, and a table for each part.")
        print(f"Next: read {out / 'summary.txt'}.")
        return

    settings |= {"trust_relevance": trust_relevance, "random_state": seed}
    space = fit_analysis(
        inputs, out, target=target, run=run, folds=folds, method=method, device=device, overwrite=overwrite, **settings
    )
    print(space.reference_.summary())
    wrote = f"{out}, with its results in {out / 'tables'}. It names participants, so keep it as private as the data."
    if run:
        finish(wrote, "report", run, source, "--analysis", out, "--out", "reports")
    else:
        # An analysis keeps no column names, so new people need the same choices again.
        chosen = [word for pair in column or [] for word in ("--column", pair)] + (["--id", id] if id else [])
        finish(wrote, "analyze", "NEW_PEOPLE", "--reference", out, *chosen, "--out", "findings")


def _refuse_settings(settings: dict[str, Any]) -> None:
    from geosurf.analysis.settings import Settings

    usual = Settings()
    if changed := [name for name, value in settings.items() if value != getattr(usual, name)]:
        option = changed[0].removeprefix("n_").replace("_", "-")
        raise InputError(f"--{option} is fixed when an analysis is fitted. Leave it out, or fit again with it.")
