"""Fitting a trained model to a new site from a few of its controls, without touching its network."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.errors import some
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.stats.adaptation import adapt_adjustment, describe_controls
from geosurf.stats.covariates import Covariate, usual_covariates
from geosurf.stats.design import Design
from geosurf.stats.model import NormativeModel
from geosurf.stats.sample import Sample
from geosurf.tasks.base import Task, Values

_MOST_SCANS, _MOST_TARGETS = 300, 10
_TARGET = "encoded target"


def target_terms(task: Task, values: Values) -> NDArray[np.float64]:
    """[scans, K] the targets as a few numbers, NaN where they are missing. A target at each vertex gives none."""
    known = task.known(values)
    encoded = np.zeros((known.sum(), 0)) if task.per_vertex else task.encode(values[known]).numpy()
    encoded = encoded.reshape(len(encoded), int(np.prod(encoded.shape[1:])))
    terms = np.full((len(values), encoded.shape[1] * (encoded.shape[1] <= _MOST_TARGETS)), np.nan)
    terms[known] = encoded[:, : terms.shape[1]]
    return terms


def control_norms(model: TrainedModel, training: Cohort, values: Values) -> NormativeModel | None:
    """What the network's input is like in the training controls, once the model's normalisation is learnt."""
    rows = np.flatnonzero(model.task.controls(values))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_SCANS)).astype(int)]
    targets = _target_columns(model.task, values[rows])
    controls = training[rows].assign(**targets)
    adjusted = {"site", *(each.name for each in model.adjustment.covariates)} if model.adjustment else {"site"}
    names = [name for name in (*targets, *usual_covariates(controls, *model.task.columns)) if name not in adjusted]
    sample = replace(Sample.of(controls), read=lambda some: model.read(controls, some).numpy())
    return describe_controls(controls, sample, names, model.net.normalisation.mean.cpu().numpy())


def adapt_run(run: Run, data: Any, y: Any = None) -> Run:
    """A copy of the run for the site of the controls in ``data``, who count as seen. See ``SurfaceEstimator.adapt``."""
    model, task = run.model, run.model.task
    # Neither the site nor the size of the values is known to the model yet.
    cohort = replace(model, adjustment=None).cohort_of(data, check_values=False)
    reference = model.control_norms or _from_normalisation(model)
    if y is not None or (task.is_in(cohort) and cohort.table.filter(task.columns).notna().any(axis=None)):
        values = task.read(cohort, y)
        if task.control is not None and not (is_control := task.controls(values)).all():
            warnings.warn(
                f"Only the {is_control.sum():,} scans whose {task.name} is {task.control} are used to adapt.",
                stacklevel=3,
            )
            cohort, values = cohort[is_control], values[is_control]
        cohort = cohort.assign(**_target_columns(task, values))
    elif any(each.name.startswith(_TARGET) for each in reference.design.covariates):
        warnings.warn(
            f"These people have no {task.name}, so they are taken to be like the training people in it. If they are "
            "not, the difference is mistaken for the site's. Give it as a column (y=).",
            stacklevel=3,
        )
    sites = Covariate("site").column(cohort).dropna().unique()
    if len(sites) > 1 and not (model.adjustment and model.adjustment.design.site):
        warnings.warn(
            f"The model reads no site, so {some(sites)} are taken as one. Adapt a copy to each if they differ.",
            stacklevel=3,
        )
    sample = replace(Sample.of(cohort), read=lambda rows: model.read(cohort, rows, adjusted=False).numpy())
    adjustment = adapt_adjustment(model.adjustment, reference, cohort, sample)
    adapted = replace(model, net=copy.deepcopy(model.net), adjustment=adjustment)
    return replace(run, model=replace(adapted, covariates=copy.deepcopy(model.covariates))).with_seen(cohort)


def _target_columns(task: Task, values: Values) -> dict[str, NDArray[np.float64]]:
    """Where there is no control class, the target tells what to expect of a person's maps."""
    if task.control is not None:
        return {}
    terms = pd.DataFrame(target_terms(task, values))
    return {f"{_TARGET} {number + 1}": column.fillna(column.mean()).to_numpy() for number, column in terms.items()}


def _from_normalisation(model: TrainedModel) -> NormativeModel:
    """For a model of format 1, which stored the mean control and the SD of all the training people."""
    layer = model.net.normalisation
    mean, sd = layer.mean.cpu().numpy(), (layer.scale * layer.mask).cpu().numpy()
    return NormativeModel(Design(()), mean, np.zeros((0, *mean.shape), np.float32), sd)
