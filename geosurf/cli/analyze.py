"""``geosurf analyze``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from geosurf.cli.options import Device, Overwrite, Seed, finish, protect
from geosurf.errors import InputError
from geosurf.storage import check_free


def command(
    source: Annotated[Path, typer.Argument(help="A table with a row per scan, or a folder from `geosurf prepare`.")],
    out: Annotated[Path, Option(help="The folder to write.")] = Path("analysis"),
    run: Annotated[Path | None, Option(help="A trained run: its model is cross-fitted to give relevance.")] = None,
    relevance: Annotated[
        Path | None, Option(help="A table of held-out relevance, or a folder from `geosurf explain --cross-fit`.")
    ] = None,
    reference: Annotated[Path | None, Option(help="A saved analysis: explain SOURCE's people with it.")] = None,
    follow_up: Annotated[Path | None, Option(help="A table of visits with MMSE or CDR.")] = None,
    regions: Annotated[list[Path] | None, Option(help="A further table of features, joined by id; repeatable.")] = None,
    id: Annotated[str | None, Option(help="The column that identifies people.")] = None,
    target: Annotated[str | None, Option(help="The column of diagnoses; without one, the stages of CDR.")] = None,
    column: Annotated[
        list[str] | None, Option(help="ROLE=COLUMN or KIND:REGION=COLUMN, as etiv=ICV or blood:ptau=PTAU; repeatable.")
    ] = None,
    control: Annotated[str | None, Option(help="The control class, unless it is 0 or a usual name such as CN.")] = None,
    covariates: Annotated[str | None, Option(help="In place of age,sex,etiv,field_strength.")] = None,
    adjust: Annotated[str | None, Option(help="Further covariates, as site,education.")] = None,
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
    from geosurf.analysis import ExplanationSpace, Records, write_people

    if run and (relevance or reference):
        raise InputError("--run makes new relevance, so it goes with neither --relevance nor --reference.")
    settings = {
        "covariates": _names(covariates),
        "adjust": _names(adjust) or (),
        "kinds": _names(kinds and kinds.lower()),
        "min_age": min_age,
        "threshold": threshold,
        "n_clusters": clusters,
        "contrast": _names(contrast),
        "bootstrap": bootstrap,
        "neighbours": neighbours,
        "horizon": horizon,
        "level": level,
    }
    if reference:
        _refuse_settings(settings | {"control": control})
    protect(out, source, run, relevance, reference, follow_up, *(regions or []))
    check_free(out, overwrite=overwrite)
    cohort = _cohort(source)
    if run and cohort is None:
        raise InputError(f"--run needs the maps of a prepared cohort, and {source} is a table. Use --relevance.")

    def records(relevance: Any) -> Records:
        options = {"regions": regions or (), "follow_up": follow_up, "columns": _columns(column, id)}
        if cohort is None:
            return Records.from_table(source, target, relevance=relevance, **options)
        return Records.from_cohort(cohort, target, relevance=relevance, **options)

    table = relevance / "relevance.csv" if relevance and relevance.is_dir() else relevance
    if reference:
        space = ExplanationSpace.load(reference)
        people = records(table or (_crossfit(reference) if cohort is not None else None))
        write_people(space.explain_all(people), out, overwrite=overwrite)
        print(*(f"Note: {note}\n" for note in people.notes), sep="", end="")
        print(space.explain(people).summary() if len(people.ids) == 1 else f"Explained {len(people.ids):,} people.")
        finish(f"{out}: summary.txt, and a table for each part.")
        return

    estimator = None
    if run:
        from geosurf.estimators.loading import load

        estimator = load(run).set_params(device=device)
        model = estimator.trained_
        if model.classes and target in (None, model.target):
            target = model.target
            control = control or (None if model.control is None else str(model.control))
            if model.control is None:
                estimator.set_params(control=control)
    space = ExplanationSpace(control=control, trust_relevance=trust_relevance, random_state=seed, **settings)
    if estimator is None:
        space.fit(records(table)).save(out, overwrite=overwrite, crossfit=relevance and _crossfit(relevance))
    else:
        from geosurf.estimators.crossfit import CrossFit
        from geosurf.estimators.explaining import cross_fitted

        space.check(records(None))
        crossfit = CrossFit(estimator, folds, method, random_state=seed)
        with cross_fitted(crossfit, cohort, out, overwrite=overwrite) as staging:
            space.fit(records(crossfit.relevance_.assign(held_out=True))).write_into(staging, crossfit)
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


def _cohort(source: Path) -> Any:
    if not source.is_dir():
        return None
    from geosurf.data.cohort import Cohort

    return Cohort.open(source)


def _crossfit(folder: Path) -> Any:
    """The fold models that ``folder`` keeps, if any."""
    if not (folder / "crossfit").is_dir():
        return None
    from geosurf.estimators.crossfit import CrossFit

    return CrossFit.load(folder / "crossfit")


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _columns(pairs: list[str] | None, id: str | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or [] if "=" not in pair]:
        raise typer.BadParameter(f"{wrong[0]!r} is not of the form ROLE=COLUMN.")
    return dict(pair.split("=", 1) for pair in pairs or []) | ({"id": id} if id else {})
