"""Opening a saved estimator."""

from geosurf.anatomy.cortex import Cortex
from geosurf.estimators.classifier import SurfaceClassifier
from geosurf.estimators.regressor import SurfaceRegressor
from geosurf.models.run import Run
from geosurf.storage import PathLike


def load(path: PathLike) -> SurfaceClassifier | SurfaceRegressor:
    """The fitted estimator in a run's folder, or in its shareable ``model/`` part alone."""
    run = Run.load(path)
    surface = run.model.net.surface
    kind = SurfaceClassifier if run.model.classes else SurfaceRegressor
    estimator = kind(
        **run.model.settings, surface=None if isinstance(surface, Cortex) and surface.order >= 5 else surface
    )
    estimator.run_ = run
    return estimator
