"""What a person's report says of an explanation that is unlike the usual one of its class."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.models.trained import TrainedModel
from geosurf.report.cue import Cue
from geosurf.report.held_out import held_out_values
from geosurf.report.page import Text, omitted
from geosurf.report.sources import NEEDS_ANALYSIS

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

UNUSUAL = 0.9


def fit_cue(model: TrainedModel, crossfit: "CrossFit", without: Cohort | None = None) -> Cue:
    """The cue, measured on one scan of each person or family that was cross-fitted, but for that of ``without``."""
    truth, groups = held_out_values(model, crossfit.observed_), crossfit.roster_.scans.group.to_numpy()
    own = np.array([], dtype=int) if without is None else crossfit.find(without)
    rows = np.flatnonzero(~np.isnan(truth) & ~np.isin(groups, groups[own[own >= 0]]))
    rows = rows[~pd.Index(groups[rows]).duplicated()]
    return Cue.fit(crossfit.relevance_.iloc[rows], crossfit.probabilities_[list(model.classes)].iloc[rows], truth[rows])


def departure(
    model: TrainedModel, output: NDArray[np.float64], scan: Cohort, crossfit: "CrossFit | None"
) -> Text | None:
    """How far the explanation departs from the usual one, but only where that has been seen to point to errors."""
    if not model.classes:
        return None
    subject = "How far the explanation departs from the usual one, a proposed cue for a wrong prediction,"
    if crossfit is None:
        return omitted(f"{subject} needs {NEEDS_ANALYSIS}.")
    cue, best = fit_cue(model, crossfit, scan), int(output.argmax())
    if not cue.works:
        return omitted(f"{subject} is shown only where it works. {cue.verdict()}")
    if best not in cue.usual:
        return omitted(f"{subject} needs more held-out people who were rightly predicted {model.classes[best]}.")
    rank = cue.rank(crossfit.relevance(scan).to_numpy()[0], best)
    return Text(
        f"This explanation is {'unusual' if rank >= UNUSUAL else 'within the usual range'} for {model.classes[best]}: "
        f"{1 - rank:.0%} of right predictions depart as far from the usual pattern. A large departure is a cue "
        f"for a wrong prediction. {cue.verdict()}",
        "caution" if rank >= UNUSUAL else "plain",
    )
