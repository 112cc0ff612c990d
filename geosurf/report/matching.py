"""Whether an analysis, and its fold models, belong with a run and a cohort: judged by content, not by name."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosurf.analysis.records import Records
from geosurf.analysis.space import ExplanationSpace
from geosurf.data.cohort import Cohort
from geosurf.data.roster import label_text
from geosurf.errors import InputError
from geosurf.models.recipe import Recipe
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.page import Text
from geosurf.report.sources import describe
from geosurf.tables.identity import find_people

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

_MOST_CONFIRMED = 5


def folds_of(run: Run, crossfit: "CrossFit | None") -> "CrossFit | None":
    """``crossfit``, if its models speak for the run: they are of its kind, and learned from its scans."""
    if crossfit is None or _kind(run.model) != _kind(crossfit.runs_[0].model):
        return None
    if run.split is None:
        return crossfit
    own = run.rosters[0]
    return crossfit if (own.rows_in(crossfit.roster_)[own.scans.seen] >= 0).all() else None


def other_model(run: Run, crossfit: "CrossFit | None", parts: str) -> list[Text]:
    """A caution if the analysis behind these ``parts`` of a report was made with another model."""
    if crossfit is None or folds_of(run, crossfit):
        return []
    other = describe(crossfit.runs_[0].model)
    return [Text(f"{parts} come from the analysis of another model, or of other settings or scans. {other}", "caution")]


def check_current(run: Run, cohort: Cohort, space: ExplanationSpace | None, crossfit: "CrossFit | None") -> None:
    """Refuse an analysis that was made from other labels than the run's or, where it does not say, the cohort's."""
    stale = _stale_in_folds(run, cohort, crossfit) if crossfit else []
    if not stale and space is not None:
        stale = _stale_in_reference(run.model, cohort, space, crossfit)
    if stale:
        who, was, now = stale[0]
        raise InputError(
            f"The analysis is out of date: it was made with other labels. {run.model.target} differs in {len(stale):,} "
            f"of its scans, such as {who}, which was {was} there and is {now} now. Make it again with `geosurf analyze "
            "COHORT --run RUN --overwrite`, or report without --analysis."
        )


def _stale_in_folds(run: Run, cohort: Cohort, crossfit: "CrossFit") -> list[tuple[str, str, str]]:
    """The id, the label that the fold models learned, and the present one, where these differ."""
    model, theirs = run.model, crossfit.runs_[0].model
    if (model.target, model.classes) != (theirs.target, theirs.classes) or crossfit.observed_.ndim > 1:
        return []
    then, now = label_text(crossfit.observed_), pd.Series(None, range(len(crossfit.keys_)), object)
    if model.task.is_in(cohort):
        rows = crossfit.rows_of(cohort)
        now[rows[rows >= 0]] = label_text(model.task.observed(model.task.read(cohort))["observed"]).to_numpy()[
            rows >= 0
        ]
    if run.split is not None:
        own = run.rosters[0]
        rows = own.rows_in(crossfit.roster_)
        known = (rows >= 0) & own.scans.label.notna().to_numpy()
        now[rows[known]] = own.scans.label.to_numpy()[known]
    # Copies of one scan can't be told apart, and neither can the visits of a run in format 1.
    people = crossfit.roster_.scans.person
    differs = then.notna() & now.notna() & (then != now) & (then.groupby(people).transform("nunique") == 1)
    return list(zip(crossfit.keys_.iloc[:, 0][differs], then[differs], now[differs], strict=True))


def _stale_in_reference(
    model: TrainedModel, cohort: Cohort, space: ExplanationSpace, crossfit: "CrossFit | None"
) -> list[tuple[str, str, str]]:
    """The same for the reference's diagnoses, unless these are another column's or other people's."""
    if not model.classes or model.target not in cohort.table:
        return []
    person = find_people(cohort.ids, space.ids_)
    rows, names = np.flatnonzero(person >= 0), set(label_text(model.classes))
    then = label_text(space.reference_.people.diagnosis.to_numpy()[person[rows]])

    def differs(column: pd.Series) -> pd.Series:
        now = label_text(column.to_numpy()[rows])
        return now.isin(names) & then.isin(names) & ~(now == then).groupby(person[rows]).transform("any")

    labels = cohort.table[model.target]
    stale = np.flatnonzero(differs(labels))
    if not len(stale) or any(label_text(column.to_numpy()[rows]).equals(then) for _, column in cohort.table.items()):
        return []
    relevance = crossfit if "relevance" in space.kinds else None
    for row in rows[stale[:_MOST_CONFIRMED]]:
        try:
            if space.explain(Records.from_cohort(cohort[row], relevance=relevance)).in_reference:
                return [(cohort.ids[rows[each]], then[each], labels[rows[each]]) for each in stale]
        except InputError:
            continue  # the report says so where it can't place a person
    return []


def _kind(model: TrainedModel) -> tuple[Any, ...]:
    training = [model.settings.get(name) for name in ("adjust", "covariates", *(each.name for each in fields(Recipe)))]
    return model.target, model.classes, model.features, model.net.architecture, training
