"""The first thing in a person's report: the prediction, and how sure it is."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest

from geosurf.analysis.confidence import Calibrator
from geosurf.data.cohort import Cohort
from geosurf.models.trained import TrainedModel
from geosurf.report.cue import Cue
from geosurf.report.held_out import HeldOut, truth_numbers
from geosurf.report.page import Text, omitted, percent
from geosurf.report.sources import NEEDS_ANALYSIS

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

LEVEL = 0.9
FEWEST_ALIKE = 10
UNUSUAL = 0.9


def headline(model: TrainedModel, output: NDArray[np.float64]) -> Text:
    if not model.classes:
        return Text(f"Predicted {model.target}: {output[0]:.4g}", "headline")
    return Text(f"Predicted {model.target}: {model.classes[output.argmax()]}, {percent(output.max())}", "headline")


def uncertainty(model: TrainedModel, output: NDArray[np.float64], others: HeldOut | None) -> Text:
    """What the same model's predictions for held-out ``others``, one scan each, say of this one."""
    if others is None or len(others) < FEWEST_ALIKE:
        return omitted(
            f"How sure this is needs at least {FEWEST_ALIKE} held-out people: a whole run folder from `geosurf train`, "
            f"or {NEEDS_ANALYSIS}."
        )
    if not model.classes:
        errors = np.sort(np.abs(others.outputs[:, 0] - others.truth))
        reach = errors[int(np.ceil(LEVEL * (len(errors) + 1))) - 1]
        return Text(
            f"{LEVEL:.0%} interval: {output[0] - reach:.4g} to {output[0] + reach:.4g}, from the errors of "
            f"{len(others):,} held-out people."
        )
    best = int(output.argmax())
    calibrator = Calibrator.fit(pd.DataFrame(others.outputs), others.truth.astype(int), LEVEL)
    possible = calibrator.apply(output[None])[1][0]
    rivals = [str(model.classes[number]) for number in np.argsort(-output) if possible[number] and number != best]
    rest = f"{' and '.join(rivals)} can't be ruled out" if rivals else "it is the only one"
    shortlist = f"On a shortlist that holds the true class for {LEVEL:.0%} of people, {rest}."
    return Text(f"{_track_record(model, output, others)} {shortlist}")


def _track_record(model: TrainedModel, output: NDArray[np.float64], others: HeldOut) -> str:
    best = int(output.argmax())
    same, label = others[others.outputs.argmax(axis=1) == best], model.classes[best]
    if not len(same):
        return f"No held-out person was predicted {label}, so nothing says how often that is right."
    alike = np.argsort(np.abs(same.outputs[:, best] - output[best]), kind="stable")[: max(FEWEST_ALIKE, len(same) // 3)]
    given, right = same.outputs[alike, best], int((same.truth[alike] == best).sum())
    lower, upper = binomtest(right, len(alike)).proportion_ci()
    return (
        f"Of {len(alike):,} held-out people predicted {label} with the nearest probabilities ({percent(given.min())} "
        f"to {percent(given.max())}), it was right for {right:,} (95% interval {lower:.0%} to {upper:.0%})."
    )


def fit_cue(model: TrainedModel, crossfit: "CrossFit", without: Cohort | None = None) -> Cue:
    """The cue, measured on one scan of each person or family that was cross-fitted, but for that of ``without``."""
    truth, groups = truth_numbers(model, crossfit.observed_), crossfit.roster_.scans.group.to_numpy()
    own = np.array([], dtype=int) if without is None else crossfit.find(without)
    rows = np.flatnonzero(~np.isnan(truth) & ~np.isin(groups, groups[own[own >= 0]]))
    rows = rows[~pd.Index(groups[rows]).duplicated()]
    return Cue.fit(crossfit.relevance_.iloc[rows], crossfit.probabilities_[list(model.classes)].iloc[rows], truth[rows])


def departure(model: TrainedModel, output: NDArray[np.float64], scan: Cohort, crossfit: "CrossFit | None") -> Text:
    """How far the explanation departs from the usual one, but only where that has been seen to point to errors."""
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
