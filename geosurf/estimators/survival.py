"""Predicting the time to an event from surface maps."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from geosurf.estimators.base import SurfaceEstimator
from geosurf.tasks.survival import Survival


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceSurvival(SurfaceEstimator):
    """A surface network for the time to an event, with censoring. :class:`SurfaceEstimator` describes the parameters.

    ``y`` is the names of two columns, the time and then the event (1 or yes; 0 or no for censoring), or a table with
    the columns ``time`` and ``event``. ``predict`` gives the log of the hazard ratio to the average training person, so
    higher is sooner. ``score`` is Harrell's concordance.

    Parameters
    ----------
    model, backbone, head, options
        A preset, or parts by name, and their options. The head must do regression.
    adjust, covariates
        Columns whose effects are taken out of the maps; columns that are inputs beside them.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> cohort = cohort.assign(months=2 * cohort.column("mmse"), converted=cohort.column("mmse") < 29)
    >>> model = gs.SurfaceSurvival().fit(cohort, ["months", "converted"])
    >>> model.predict_survival_function(cohort[:3], times=[24, 48]).shape
    (2, 3)
    """

    task: str = field(default="survival", init=False)

    def predict_survival_function(self, X: Any, times: Any = None) -> pd.DataFrame:
        """The probability that the event has not yet come, from a Cox model on held-out predictions.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].
        times
            In the units of the time column. By default, even steps as far as five training people were followed.

        Returns
        -------
        pandas.DataFrame
            [times, scans], as lifelines gives it. It is NaN beyond that follow-up.
        """
        task = self.trained_.task
        assert isinstance(task, Survival)
        return task.curves(self.outputs(X), times)
