"""What figures and reports are made from: a run, an analysis and its fold models, given as objects or folders."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geosurf.analysis.space import ExplanationSpace
from geosurf.analyze import stored_crossfit
from geosurf.anatomy.cortex import Cortex
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.models.run import as_run
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike
from geosurf.tasks.base import Values

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

RunLike = Any
"""A run's folder, its ``model/`` part, a fitted estimator or a :class:`Run`."""
AnalysisLike = ExplanationSpace | PathLike | None

NEEDS_ANALYSIS = "an analysis, from `geosurf analyze COHORT --run RUN`"


def as_analysis(
    analysis: AnalysisLike, crossfit: "CrossFit | None"
) -> tuple[ExplanationSpace | None, "CrossFit | None"]:
    """The space, and the fold models: those given, or else those in the analysis's folder."""
    if not isinstance(analysis, str | os.PathLike):
        return analysis, crossfit
    return ExplanationSpace.load(analysis), crossfit or stored_crossfit(Path(analysis))


def read_patient(
    run: RunLike,
    folder: PathLike,
    values: Mapping[str, Any] | None = None,
    *,
    analysis: AnalysisLike = None,
    fwhm: float | None = None,
) -> Cohort:
    """Read a new person's FreeSurfer folder as a run's training scans were read.

    Parameters
    ----------
    run
        A run's folder, or a fitted estimator.
    folder
        The subject's folder, which holds ``surf/``.
    values
        What the folder does not say, such as ``{"age": 72, "sex": "F"}``. Those that the model needs must be there.
    analysis
        An analysis's folder or a fitted ``ExplanationSpace``, whose covariates must be among the values too.
    fwhm
        The training maps' smoothing in mm, where the run does not know it.

    Returns
    -------
    Cohort
        Of one scan.

    Examples
    --------
    >>> import geosurf as gs
    >>> _ = gs.simulate({"CN": 6, "AD": 6}).write("study")
    >>> cohort = gs.Cohort.from_files("study/participants.csv", subjects_dir="study/subjects", order=2)
    >>> clf = gs.LinearClassifier().fit(cohort, "diagnosis")
    >>> gs.report.read_patient(clf, "study/subjects/sim-0001", {"age": 72}).shape
    (1, 324, 1)
    """
    model, space = as_run(run).model, as_analysis(analysis, None)[0]
    if not isinstance(surface := model.net.surface, Cortex):
        raise InputError(
            f"This model works on {surface}, so it can't read a FreeSurfer folder. Prepare the person as the training "
            "cohort was, with `geosurf prepare`, and report on that folder."
        )
    patient = Cohort.from_subject(
        folder, model.provenance, features=model.features, order=surface.order, fwhm=fwhm, values=values
    )
    needed = model.adjustment.design.required if model.adjustment else []
    needed += [each.name for each in model.covariates.covariates] if model.covariates else []
    needed += space.covariates if space else []
    if lacking := [name for name in dict.fromkeys(needed) if not find_column(patient.table, name)]:
        flags = [
            f"--{name.replace('_', '-')}" if name in ("age", "sex", "field_strength") else f"--value {name}="
            for name in lacking
        ]
        raise InputError(
            f"To be compared with the cohort, {patient.ids[0]} needs {', '.join(lacking)}. Give {' '.join(flags)} "
            "(values=)."
        )
    return patient


def one_scan(model: TrainedModel, scan: Any) -> Cohort:
    cohort = model.cohort_of(scan)
    if len(cohort) != 1:
        raise InputError(f"This figure is of one scan, such as cohort[0]; got {len(cohort):,}.")
    return cohort


def targets_in(model: TrainedModel, cohort: Cohort) -> Values | None:
    """The cohort's targets as the model's task reads them, if it has them."""
    return model.task.read(cohort) if model.task.is_in(cohort) else None


def describe(model: TrainedModel) -> str:
    """The model in a few words."""
    inputs = f"the {model.net.surface.structure}'s {', '.join(model.features)}"
    if model.covariates and model.covariates.covariates:
        inputs += f", and {', '.join(each.name for each in model.covariates.covariates)}"
    target = f"{model.target} ({', '.join(map(str, model.classes))})" if model.classes else model.task.summary()
    return f"Model of {target}, from {inputs} ({model.name})."
