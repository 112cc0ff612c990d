"""Pretraining a backbone on maps without labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from geosurf.estimators.base import SurfaceEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceEncoder(TransformerMixin, SurfaceEstimator):
    """A backbone that learns to fill in hidden patches. :class:`SurfaceEstimator` describes the parameters.

    ``fit`` needs no labels. Any estimator then takes it as ``init=``, and its people count as seen by that one.
    ``score`` is the share of the hidden patches' variance that it explains, and ``predict`` each scan's error.

    Parameters
    ----------
    model, backbone, width, depth, options
        The network to pretrain, by default the preset ``mixer``.
    max_epochs, batch_size, learning_rate
        Each replaces the recipe's own.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> encoder = gs.SurfaceEncoder(max_epochs=2).fit(cohort[:30])
    >>> encoder.transform(cohort[30:]).shape
    (10, 640)
    >>> clf = gs.SurfaceClassifier(init=encoder, max_epochs=2).fit(cohort[:30], "diagnosis")
    """

    task: str = field(default="reconstruction", init=False)

    @torch.no_grad()
    def transform(self, X: Any) -> NDArray[np.float32]:
        """[subjects, features] each scan's tokens in a row."""
        model = self._placed()
        tokens = [model.net.eval().encode(batch).local.cpu() for batch in model.batches(model.cohort_of(X))]
        return torch.cat(tokens).flatten(1).numpy()
