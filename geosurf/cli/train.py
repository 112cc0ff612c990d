"""``geosurf train``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, Seed, finish, pairs, protect


def command(
    cohort: CohortFolder,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path, Option(help="The run's folder.")] = Path("run"),
    control: Annotated[str | None, Option(help="The control class, unless it is 0 or a usual name such as CN.")] = None,
    classes: Annotated[str | None, Option(help="Classes to keep, as CN,AD, or to merge, as CN,AD=AD+MCI.")] = None,
    task: Annotated[
        Literal["auto", "classification", "regression"],
        Option(help="auto: regression if the target is numbers with more than 10 values."),
    ] = "auto",
    adjust: Annotated[str | None, Option(help="Columns to take out of the maps, as age,sex,site.")] = None,
    model: Annotated[str | None, Option(help="A preset from `geosurf list`.")] = None,
    backbone: Annotated[str | None, Option(help="A backbone, in place of the preset's.")] = None,
    head: Annotated[str | None, Option(help="A head, in place of the preset's.")] = None,
    width: Annotated[int | None, Option(help="A transformer's token width.")] = None,
    depth: Annotated[int | None, Option(help="A transformer's number of blocks.")] = None,
    option: Annotated[list[str] | None, Option(help="NAME=VALUE for the backbone or head; repeatable.")] = None,
    augment: Annotated[list[str] | None, Option(help="NAME=VALUE, such as rotation=5; repeatable.")] = None,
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
    from geosurf.data.targets import is_regression

    protect(out, cohort)
    people = Cohort.open(cohort)
    regression = is_regression(people.column(target), task, control, classes)

    from geosurf.estimators.classifier import SurfaceClassifier
    from geosurf.estimators.evaluation import train_run
    from geosurf.estimators.regressor import SurfaceRegressor
    from geosurf.models.processes import Processes

    estimator = SurfaceRegressor() if regression else SurfaceClassifier(control=control, classes=_classes(classes))
    estimator.set_params(model=model, backbone=backbone, head=head, width=width, depth=depth, options=pairs(option))
    estimator.set_params(max_epochs=epochs, batch_size=batch_size, learning_rate=learning_rate)
    estimator.set_params(augmentation=pairs(augment), device=device, precision=precision, random_state=seed)
    estimator.set_params(adjust=[name.strip() for name in adjust.split(",")] if adjust else None)
    result = train_run(estimator, people, target, out, test_fraction=test_fraction, folds=folds, overwrite=overwrite)
    if Processes.launched().writes:
        print(result.summary())
        finish(
            f"{out}. Its model/ part can be shared; the rest names participants.",
            "explain",
            out,
            cohort,
            "--out",
            "explanations",
        )


def _classes(text: str | None) -> Any:
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    if "=" not in text:
        return parts
    merged = [part.split("=", 1) if "=" in part else (part, None) for part in parts]
    return {name.strip(): [name] if members is None else members.split("+") for name, members in merged}
