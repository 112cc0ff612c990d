"""Whether a cohort's ids are those of a run in format 1, judged by what that run holds of its people.

A comparison gives None where too little can be compared.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.roster import Roster
from geosurf.models.trained import TrainedModel
from geosurf.tables.identity import find_people, rows_by_key

_FEWEST_SOURCES, _FEWEST_PREDICTIONS, _MOST = 3, 4, 64


def roster_of(split: pd.DataFrame, predictions: pd.DataFrame | None, prototypes: pd.DataFrame | None) -> Roster:
    """The ids of such a run, with the labels that its predictions and prototypes give away."""
    keys, labels = split.drop(columns="part"), np.full(len(split), None, dtype=object)
    if prototypes is not None:
        sources = prototypes.iloc[:, -keys.shape[1] :].join(prototypes["label"]).drop_duplicates()
        rows = rows_by_key(sources.iloc[:, :-1], keys)
        labels[rows[rows >= 0]] = sources["label"][rows >= 0]
    if predictions is not None:
        rows = rows_by_key(predictions[list(keys)], keys)
        labels[rows[rows >= 0]] = predictions["observed"][rows >= 0]
    return Roster.of_ids(split.iloc[:, 0], split["part"].isin(["train", "validation"]), labels)


def prototypes_agree(
    model: TrainedModel, prototypes: pd.DataFrame | None, maps: NDArray[np.float32] | None, n_keys: int, cohort: Cohort
) -> bool | None:
    """Whether the people whom the prototypes were taken from have those patches in ``cohort``."""
    if prototypes is None or maps is None:
        return None
    rows = find_people(prototypes.iloc[:, -n_keys], cohort.ids)
    if len(sources := np.unique(rows[rows >= 0])[:_MOST]) < _FEWEST_SOURCES:
        return None
    cohort, usual = model.cohort_of(cohort), model.net.normalisation.mean.cpu().numpy()
    vertices, pairs = model.net.backbone.layout.vertices[prototypes.patch.to_numpy()], []
    for source in sources:
        at, given = vertices[rows == source], model.read(cohort, [source])[0].numpy()
        pairs.append(np.stack([maps[rows == source], given[at]]) - usual[at])
    return _concordance(*np.concatenate(pairs, axis=1)) > 0.5


def predictions_agree(
    model: TrainedModel, predictions: pd.DataFrame | None, keys: list[str], cohort: Cohort
) -> bool | None:
    """Whether the model says of the held-out ids in ``cohort`` what it said of them after training."""
    if predictions is None:
        return None
    rows = rows_by_key(predictions[keys], cohort.keys)
    if len(found := np.flatnonzero(rows >= 0)[:_MOST]) < _FEWEST_PREDICTIONS:
        return None
    column = f"p_{model.classes[-1]}" if model.classes else "prediction"
    stored, again = predictions[column].to_numpy()[found], model.predict(cohort[rows[found]])[:, -1]
    # After cross-validation the stored predictions are other models', which this one's only resemble.
    return _concordance(stored - stored.mean(), again - stored.mean()) > (0.1 if predictions["fold"].any() else 0.9)


def _concordance(ours: NDArray[np.floating], theirs: NDArray[np.floating]) -> float:
    """1 for equal values, and about 0 for unrelated ones."""
    known = np.isfinite(ours)
    return 1 - float(np.square(ours - theirs)[known].sum() / max(np.sum(ours[known] ** 2 + theirs[known] ** 2), 1e-30))
