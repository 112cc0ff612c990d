"""Subtypes as features of the explanation space, which mean the same whichever fold's model gave them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.models.trained import TrainedModel
from geosurf.tables.regions import SUBTYPE, feature_name


def subtype_relevance(
    model: TrainedModel, folds: Sequence[TrainedModel], cohort: Cohort
) -> dict[str, NDArray[np.float64]]:
    """For each subtype of a class that has several, [scans] the evidence of ``model`` against it, per mm² of surface.

    Each of the ``folds`` finds subtypes of its own. Those of the one with the median number of them give the names, and
    ``model`` answers with its subtype whose map is most alike.
    """
    found = sorted((each.subtypes for each in folds if each.subtypes), key=lambda each: len(each.names))
    if not found or model.subtypes is None or not (usual := found[len(found) // 2]).split:
        return {}
    surface = model.net.surface
    scores = -model.subtype_scores(cohort)[:, usual.matching(model.subtypes)] / surface.vertex_areas[surface.mask].sum()
    return {str(feature_name(SUBTYPE + usual.names[each])): scores[:, each] for each in usual.split}
