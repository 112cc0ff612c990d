"""``geosurf train``."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, Seed, finish, names, pairs


def command(
    cohort: CohortFolder,
    target: Annotated[
        str | None,
        Option(help="The column to predict. Several numbers: age,mmse. Survival: months,converted."),
    ] = None,
    out: Annotated[Path, Option(help="The run's folder.")] = Path("run"),
    control: Annotated[str | None, Option(help="The control class, unless it is 0 or a usual name such as CN.")] = None,
    classes: Annotated[str | None, Option(help="Classes to keep, as CN,AD, or to merge, as CN,AD=AD+MCI.")] = None,
    task: Annotated[
        str, Option(help="A task from `geosurf list`. auto: regression for numbers with more than 10 values.")
    ] = "auto",
    adjust: Annotated[str | None, Option(help="Columns to take out of the maps, as age,sex,site.")] = None,
    covariates: Annotated[str | None, Option(help="Columns that are inputs beside the maps, as age,sex.")] = None,
    sample_weight: Annotated[str | None, Option(help="A column that says how much each scan counts.")] = None,
    family: Annotated[str | None, Option(help="A column whose people must stay together in every split.")] = None,
    model: Annotated[str | None, Option(help="A preset from `geosurf list`.")] = None,
    backbone: Annotated[str | None, Option(help="A backbone, in place of the preset's.")] = None,
    head: Annotated[str | None, Option(help="A head, in place of the preset's.")] = None,
    width: Annotated[int | None, Option(help="A transformer's token width.")] = None,
    depth: Annotated[int | None, Option(help="A transformer's number of blocks.")] = None,
    option: Annotated[list[str] | None, Option(help="NAME=VALUE for the backbone or head; repeatable.")] = None,
    augment: Annotated[list[str] | None, Option(help="NAME=VALUE, such as rotation=5; repeatable.")] = None,
    init: Annotated[Path | None, Option(help="A run whose backbone to start from, such as a pretraining's.")] = None,
    freeze: Annotated[bool, Option("--freeze", help="Keep the backbone of --init as it is.")] = False,
    recipe: Annotated[str | None, Option(help="published: train as the papers do.")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs to train.")] = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    test_fraction: Annotated[float, Option(help="The share of people held out to score the model.")] = 0.15,
    folds: Annotated[int | None, Option(help="Score by cross-validation instead, then train on everyone.")] = None,
    device: Device = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on a cohort and score it on held-out people."""
    from geosurf.data.cohort import Cohort
    from geosurf.data.targets import parse_selection
    from geosurf.errors import InputError
    from geosurf.estimators.loading import estimator_for
    from geosurf.estimators.training_run import train_run
    from geosurf.io import find_column
    from geosurf.models.processes import Processes
    from geosurf.tasks.targets import Targets

    people, selection = Cohort.open(cohort), parse_selection(classes)
    people = people.with_family(family) if family else people
    targets = Targets.read(people, target, task, control=control, classes=selection)
    estimator = estimator_for(
        targets.task.kind,
        control=control,
        classes=selection,
        adjust=names(adjust) or None,
        covariates=names(covariates) or None,
        model=model,
        backbone=backbone,
        head=head,
        width=width,
        depth=depth,
        options=pairs(option),
        augmentation=pairs(augment),
        init=init,
        freeze=freeze,
        recipe=recipe,
        max_epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        device=device,
        precision=precision,
        random_state=seed,
    )
    result = train_run(
        estimator,
        people,
        targets,
        out,
        test_fraction=test_fraction,
        folds=folds,
        sample_weight=sample_weight,
        overwrite=overwrite,
    )
    if Processes.launched().writes:
        print(result.summary())
        words: list[str | Path] = ["report", out, cohort, "--out", "reports"]
        with suppress(InputError):  # Without a default target, explain would refuse.
            targets.task.explained()
            words = ["explain", out, cohort, "--out", "explanations"]
        if targets.task.self_supervised and (column := find_column(people.table, "diagnosis")):
            words = ["train", cohort, "--init", out, "--target", column, "--out", f"{out}-tuned"]
        finish(f"{out}. {result.sharing()}", *words)
