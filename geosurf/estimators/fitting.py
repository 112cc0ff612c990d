"""The steps of a fit, which are the same for every task."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_random_state

from geosurf.data.cohort import Cohort
from geosurf.data.fingerprint import fingerprint
from geosurf.data.smoothness import check_smoothed_alike
from geosurf.data.splits import Rows, holdout, people_of, per_scan
from geosurf.errors import InputError
from geosurf.models.adaptation import control_norms, target_terms
from geosurf.models.choice import Settings, choose_network, choose_parts, choose_recipe, explicit_recipe, usual_recipe
from geosurf.models.covariates import CovariateTerm
from geosurf.models.digest import code_digest
from geosurf.models.hardware import uses_bf16
from geosurf.models.presets import preset
from geosurf.models.pretrained import take_backbone, with_backbone_of
from geosurf.models.processes import Processes
from geosurf.models.run import Run, prototype_sources
from geosurf.models.trained import TrainedModel
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.adjustment import Adjustment
from geosurf.stats.covariates import usual_covariates
from geosurf.storage import PathLike
from geosurf.tasks.base import Task, Values
from geosurf.tasks.targets import Targets
from geosurf.threads import serial_blas
from geosurf.training.calibration import calibrate, start_covariates
from geosurf.training.normalisation import learn_normalisation
from geosurf.training.scans import Scans
from geosurf.training.solve import solve


@serial_blas()
def fit_run(
    settings: dict[str, Any],
    cohort: Cohort,
    targets: Targets,
    *,
    start: Run | None,
    groups: Any,
    sample_weight: Any,
    validation: Any,
    checkpoint: PathLike | None,
    callbacks: Any,
    logger: Any,
    device: torch.device,
    progress: bool,
) -> Run:
    """Train the model that an estimator's ``settings`` describe. Its ``fit`` describes the other arguments."""
    processes = Processes.launched()
    if settings["random_state"] is None and processes.count > 1:
        raise InputError("Several processes need one random_state, or each would split the people differently.")
    seed = int(check_random_state(settings["random_state"]).randint(2**31))
    people, bf16 = people_of(cohort, groups), uses_bf16(settings["precision"], device)
    weights = _weights(cohort, sample_weight, targets)
    targets = targets.only(weights > 0)
    if start is not None:
        settings = with_backbone_of(start.model, settings, targets.task)
    elif settings["freeze"]:
        raise InputError("freeze keeps the backbone of init as it is, so it needs init (--init).")
    name, backbone, head = choose_parts(settings, targets.task, cohort.surface)
    recipe = choose_recipe(settings, backbone, head, usual_recipe(settings, backbone, head, targets.task, len(cohort)))
    rows, held = _parts(cohort, targets, people, validation, recipe.validation_fraction, seed)
    check_smoothed_alike(cohort, targets.known, targets[targets.known].strata, targets.name)
    task = targets.task.fit(targets.values[rows])
    cohort = _on_own_reference(cohort, rows) if start is None else start.model.cohort_of(cohort)
    recipe = choose_recipe(settings, backbone, head, usual_recipe(settings, backbone, head, task, len(rows)))

    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        net = choose_network(settings, task, cohort[rows])
        model = TrainedModel(
            net,
            cohort.features if start is None else start.model.features,
            task,
            simulated=cohort.simulated,
            provenance=cohort.provenance,
            settings=settings | {"model": name, "options": net.architecture.options, "recipe": asdict(recipe)},
            adjustment=_adjustment(settings, cohort[rows], task, targets.values[rows]),
            covariates=_covariates(settings, name, cohort[rows], task),
        )
        relative = torch.tensor(weights / weights[rows].mean(), dtype=torch.float32)
        terms = model.input_terms(cohort)
        training = Scans(model, cohort, rows, targets.values, torch.tensor(people), relative, terms, processes)
        learn_normalisation(training)
        if start is not None:
            take_backbone(net, start.model, freeze=settings["freeze"])
        model.learn_value_range(cohort[rows])
        model.control_norms = control_norms(model, cohort[rows], targets.values[rows])
        start_covariates(training)
        if net.head.is_solved:
            net.head.requires_grad_(False)
        if any(parameter.requires_grad for parameter in net.parameters()):
            from geosurf.training.fit import fit_network

            resume = None
            if checkpoint is not None:
                code = code_digest(type(net.backbone), type(net.head), type(task))
                inputs = model.settings, seed, processes.count, rows, held, targets.values, weights, code
                resume = Path(checkpoint), fingerprint(cohort, *inputs)
            scans = replace(training, bf16=bf16)
            history = fit_network(
                scans,
                replace(scans, rows=held),
                recipe,
                seed=seed,
                device=device,
                progress=progress,
                checkpoint=resume,
                callbacks=callbacks,
                logger=logger,
            )
        else:
            given = explicit_recipe(settings) | {"callbacks": callbacks, "logger": logger}
            if idle := [name for name, value in given.items() if value and "fraction" not in name]:
                warnings.warn(f"This model is solved without epochs, so {', '.join(idle)} has no effect.", stacklevel=3)
            history = solve(training, replace(training, rows=held), device)
        calibrate(training, replace(training, rows=held))
        net.requires_grad_(True)

    part = np.full(len(cohort), "unused", dtype=object)
    part[rows], part[held] = "train", "validation"
    run = Run(model, history, cohort.keys.assign(part=part), *prototype_sources(model, cohort))
    run = run.with_seen(cohort, part != "unused", task.observed(targets.values).get("observed"))
    if start is None:
        return run
    return replace(run.with_seen(start), init=None if isinstance(settings["init"], dict) else start)


def _adjustment(settings: Settings, training: Cohort, task: Task, values: Values) -> Adjustment | None:
    if not settings["adjust"]:
        return None
    return Adjustment.fit(
        training,
        settings["adjust"],
        controls=None if task.control is None else task.controls(values),
        targets=task.columns,
        kept=target_terms(task, values),
        method=settings["adjust_method"],
    )


def _on_own_reference(cohort: Cohort, rows: Rows) -> Cohort:
    """Shapes are measured against the mean of the training people alone, which the model keeps."""
    if cohort.has_shapes and (count := len(set(cohort.identity().persons[rows]))) < FEWEST_PEOPLE:
        raise InputError(f"A model keeps its people's mean shape, so it needs {FEWEST_PEOPLE} or more; got {count}.")
    return cohort.aligned(rows)


def _covariates(settings: Settings, name: str | None, training: Cohort, task: Task) -> CovariateTerm | None:
    if given := settings["covariates"]:
        names = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
        return CovariateTerm.of(training, names, task)
    if name and preset(name).usual_covariates:
        return CovariateTerm.of(training, usual_covariates(training, *task.columns), task, strict=False)
    return None


def _weights(cohort: Cohort, sample_weight: Any, targets: Targets) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(len(cohort))
    given = per_scan(cohort, sample_weight, "sample_weight")
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(targets.usable & ~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(f"{cohort.ids[bad[0]]}: the weight is {given[bad[0]]}, but must be a number of at least 0.")
    return np.nan_to_num(weights)


def _parts(
    cohort: Cohort, targets: Targets, people: Rows, validation: Any, fraction: float, seed: int
) -> tuple[Rows, Rows]:
    """The training rows and the validation rows."""
    known = targets.known
    if not len(known):
        raise InputError(f"{targets.name} has no values, so there is nothing to learn.")
    if validation is None:
        parts = holdout(cohort[known], targets[known].strata, [fraction], seed, people[known])
        train, held = (known[rows] for rows in parts)
    else:
        named = np.arange(len(cohort))[np.asarray(validation)] if len(validation) else known[:0]
        held = np.intersect1d(named, known)
        train = np.setdiff1d(known, held)
        if len(both := held[np.isin(people[held], people[train])]):
            raise InputError(
                f"{cohort.ids[both[0]]} would be in training and in validation. Keep a person's scans together."
            )
    targets.task.check(targets.values[train], cohort.identity().persons[train])
    if len(train) < FEWEST_PEOPLE:
        raise InputError(
            f"There are {len(train)} scans to train on. A model keeps their mean, which would give them away, so it "
            f"needs at least {FEWEST_PEOPLE} people. Add people."
        )
    return train, held
