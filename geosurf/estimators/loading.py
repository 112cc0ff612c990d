"""Finding the estimator of a task, and opening a saved one."""

from typing import Any

from geosurf.anatomy.cortex import Cortex
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.baselines import LinearClassifier, LinearRegressor
from geosurf.estimators.classifier import SurfaceClassifier
from geosurf.estimators.encoder import SurfaceEncoder
from geosurf.estimators.regressor import SurfaceRegressor
from geosurf.estimators.segmenter import SurfaceSegmenter
from geosurf.estimators.survival import SurfaceSurvival
from geosurf.models.presets import BASELINES, PRESETS
from geosurf.models.run import Run
from geosurf.storage import PathLike

_ESTIMATORS = {each.task: each for each in (SurfaceClassifier, SurfaceRegressor, SurfaceSurvival, SurfaceEncoder)}
_ESTIMATORS |= dict.fromkeys(["segmentation", "lesions"], SurfaceSegmenter)
_BASELINES = {each.task: each for each in (LinearClassifier, LinearRegressor)}


def estimator_for(kind: str, **settings: Any) -> SurfaceEstimator:
    """An estimator for the task registered as ``kind``: of the class that specialises in it, if there is one."""
    cls = (_BASELINES if "inputs" in settings else _ESTIMATORS).get(kind, SurfaceEstimator)
    estimator = cls(task=kind) if cls is SurfaceEstimator else cls()
    # The parameters of a user's own subclass, or of another task, mean nothing to this class.
    known = estimator.get_params(deep=False).keys() - {"task"}
    return estimator.set_params(**{name: value for name, value in settings.items() if name in known})


def restore(run: Run) -> SurfaceEstimator:
    """The fitted estimator around a run. Its parameters are those with which the run can be fitted again."""
    surface = run.model.net.surface
    own = None if isinstance(surface, Cortex) and surface.order >= 5 else surface
    estimator = estimator_for(run.model.task.kind, **run.model.settings, surface=own)
    if estimator.model not in (None, *PRESETS, *BASELINES):  # a registered model, whose settings say all that it stated
        estimator.model = None
    if run.init is not None:
        estimator.init = restore(run.init)
    estimator.run_ = run
    return estimator


def load(path: PathLike) -> Any:
    """Open a fitted estimator.

    Parameters
    ----------
    path
        A run's folder, or its shareable ``model/`` part alone.

    Returns
    -------
    SurfaceEstimator
        Of the class that suits its task, such as :class:`SurfaceClassifier`.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 10, "AD": 10}, order=2).cohort
    >>> gs.SurfaceClassifier().fit(cohort, "diagnosis").save("saved")
    >>> gs.load("saved/model").control_
    'CN'
    """
    return restore(Run.load(path))
