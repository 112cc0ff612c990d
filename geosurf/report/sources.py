"""What figures and reports are made from: a run, an analysis and its fold models, given as objects or folders."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from geosurf.analysis.space import ExplanationSpace
from geosurf.analyze import stored_crossfit
from geosurf.anatomy.cortex import Cortex
from geosurf.data.cohort import Cohort
from geosurf.data.targets import select_classes
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.mesh.mesh import Mesh
from geosurf.models.run import as_run
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

RunLike = Any
"""A run's folder, its ``model/`` part, a fitted estimator or a :class:`Run`."""
AnalysisLike = ExplanationSpace | PathLike | None

UNITS = {"thickness": " (mm)", "curv": " (1/mm)"}
NEEDS_ANALYSIS = "an analysis, from `geosurf analyze COHORT --run RUN`"
NEEDS_CORTEX = "Pictures of the brain need a model on the fsaverage cortex."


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
    """A new person's FreeSurfer ``folder``, read as the run's training scans were.

    ``values`` are what the folder does not say, such as ``{"age": 72, "sex": "F"}``. Those that the model's adjustment
    or the ``analysis`` needs must be there.
    """
    model, space = as_run(run).model, as_analysis(analysis, None)[0]
    order = cortex_of(model.net.surface).order
    patient = Cohort.from_subject(
        folder, model.provenance, features=model.features, order=order, fwhm=fwhm, values=values
    )
    needed = [each.name for each in model.adjustment.covariates] if model.adjustment else []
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


def cortex_of(surface: Mesh) -> Cortex:
    if not isinstance(surface, Cortex):
        raise InputError(NEEDS_CORTEX)
    return surface


def one_scan(model: TrainedModel, scan: Any) -> Cohort:
    cohort = model.cohort_of(scan)
    if len(cohort) != 1:
        raise InputError(f"This figure is of one scan, such as cohort[0]; got {len(cohort):,}.")
    return cohort


def shown_feature(model: TrainedModel, feature: str | None = None) -> tuple[int, str, str]:
    """The channel, name and units of ``feature``: by default thickness, or else the model's first."""
    feature = feature or ("thickness" if "thickness" in model.features else model.features[0])
    if feature not in model.features:
        raise InputError(f"The model has no feature {feature!r}. It has: {', '.join(model.features)}.")
    return model.features.index(feature), feature, UNITS.get(feature, "")


def mean_person(model: TrainedModel) -> str:
    """What the model's normalisation holds, in words."""
    return "the mean person" if model.control is None else f"the mean {model.control}"


def observed(model: TrainedModel, cohort: Cohort) -> pd.Series:
    """Each scan's target as the model learned it: a merged class or a number. Missing where it has none."""
    given = cohort.table.get(model.target, pd.Series(None, cohort.table.index, object))
    if not model.classes:
        return pd.to_numeric(given, errors="coerce")
    labels = select_classes(given, model.settings.get("classes"), strict=False)
    return labels.where(labels.isin(model.classes))


def describe(model: TrainedModel) -> str:
    """The model in a few words."""
    parts, classes = model.net.architecture, f" ({', '.join(map(str, model.classes))})" if model.classes else ""
    return f"Model of {model.target}{classes}: {parts.backbone} + {parts.head}, on {', '.join(model.features)}."
