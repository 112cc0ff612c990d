"""The linear baselines as estimators of their own: on vertices, on regions, and on age, sex and site alone."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.classifier import SurfaceClassifier
from geosurf.estimators.regressor import SurfaceRegressor
from geosurf.explanation.explanation import Explanation
from geosurf.heads.penalised import coefficient_map

Inputs = Literal["vertices", "regions", "covariates"]


@dataclass(eq=False, repr=False)
class LinearBaseline(SurfaceEstimator):
    """The preset ``linear-<inputs>``."""

    model: str | None = field(default=None, kw_only=True)
    inputs: Inputs = "vertices"

    def settings(self) -> dict[str, Any]:
        if self.inputs not in get_args(Inputs):
            raise InputError(f"inputs is one of {', '.join(get_args(Inputs))}; got {self.inputs!r}.")
        return super().settings() | {"model": f"linear-{self.inputs}"}

    def coefficient_map(self, target: Any = None) -> NDArray[np.float64]:
        """[V] the weights of the standardised inputs, channels summed, with a region's spread over its vertices.

        They speak for the class ``target`` against the others, by default for the disease.
        """
        return self._against_others * coefficient_map(self.trained_.net.head, self.trained_.task.explained(target))

    def explain(self, X: Any, method: str | None = None, target: Any = None, **options: Any) -> Explanation:
        """Weight times standardised input, which adds up with the intercept to the log-odds or the predicted value."""
        found, factor = super().explain(X, method, target, **options), self._against_others
        channels = None if found.channels is None else factor * found.channels
        return replace(found, maps=factor * found.maps, output=factor * found.output, channels=channels)

    @property
    def _against_others(self) -> float:
        """The classes' logits sum to 0, so this factor gives one of them less the mean of the others."""
        count = len(self.trained_.classes)
        return count / (count - 1) if count else 1


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(LinearBaseline, SurfaceClassifier):
    """Logistic regression with balanced classes. :class:`SurfaceClassifier` describes the other parameters.

    Parameters
    ----------
    inputs
        ``vertices``; ``regions``, the maps' means in the cohort's atlas; or ``covariates``, those of age, sex and site
        that the cohort has. Each is standardised.
    C
        scikit-learn's inverse penalty for the maps: by default 0.01 on vertices and 0.1 on regions.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> gs.LinearClassifier("regions").fit(cohort, "diagnosis").coefficient_map().shape
    (324,)
    """

    task: str = field(default="classification", init=False)
    C: float | None = None

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.C is not None and self.inputs != "covariates":
            settings["options"] = {**(settings["options"] or {}), "C": self.C}
        return settings


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegressor(LinearBaseline, SurfaceRegressor):
    """Ridge regression, whose penalty is cross-validated among the training people.

    :class:`SurfaceEstimator` describes the other parameters. Predictions are [scans], in the target's units.

    Parameters
    ----------
    inputs
        ``vertices``; ``regions``, the maps' means in the cohort's atlas; or ``covariates``, those of age, sex and site
        that the cohort has. Each is standardised.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30}, order=2).cohort
    >>> gs.LinearRegressor().fit(cohort, "age").predict(cohort).shape
    (30,)
    """

    task: str = field(default="regression", init=False)
