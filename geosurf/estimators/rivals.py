"""The simple rivals of a model, trained as it was."""

from contextlib import suppress

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.estimators.loading import estimator_for
from geosurf.models.trained import TrainedModel
from geosurf.tasks.targets import Targets


def fit_baseline(name: str, like: TrainedModel, cohort: Cohort, targets: Targets) -> TrainedModel:
    """The preset ``name``, fitted to the ``targets`` that are not withheld, adjusted as the model ``like`` is."""
    estimator = estimator_for(like.task.kind, model=name, adjust=like.settings.get("adjust"), progress=False)
    return estimator.set_params(device="cpu").fit(cohort, targets).trained_


def fit_baselines(like: TrainedModel, cohort: Cohort, targets: Targets) -> dict[str, TrainedModel]:
    """Those of the task's baselines that this cohort allows: one on regions needs an atlas, for example."""
    fitted = {}
    for name in like.task.baselines:
        with suppress(InputError):
            fitted[name] = fit_baseline(name, like, cohort, targets)
    return fitted
