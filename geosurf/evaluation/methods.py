"""The methods paragraph: what was done, sentence by sentence, from the record of doing it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geosurf import __version__
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.errors import listed
from geosurf.evaluation.trial import Trial
from geosurf.stats.scores import Array


def model_sentences(trial: Trial) -> list[str]:
    """The maps, the model and its training."""
    run, model = trial.run, trial.run.model
    parts, surface = model.net.architecture, model.net.surface
    made = model.provenance.get("features", {})
    widths = {name: made.get(name, {}).get("fwhm") for name in model.features}
    features = [f"{name} (smoothed to {width:g} mm FWHM)" if width else name for name, width in widths.items()]
    said = ["The data are simulated."] * (model.simulated or trial.cohort.simulated)
    said.append(
        f"A model with the backbone '{parts.backbone}' and the head '{parts.head}' (geosurf {__version__}) predicted "
        f"{model.task.summary()} from {listed(features)} "
        + (
            f"in {surface}, as tables gave them."
            if isinstance(surface, RegionSurface)
            else f"at {surface.n_vertices:,} vertices."
        )
    )
    if model.settings.get("trained_elsewhere"):
        said.append("It was trained outside geosurf, by a procedure that is not recorded here.")
    if adjusted := model.settings.get("adjust"):
        said.append(f"The effects of {listed(adjusted)}, estimated in the training data, were taken out of the maps.")
    if model.covariates is not None:
        said.append(f"It also took {listed([each.name for each in model.covariates.covariates])} as inputs.")
    if run.split is not None and trial.folds is None:
        counts, people = run.split["part"].value_counts(), run.rosters[0].scans.person
        trained = _scans(counts["train"], people[run.split["part"].to_numpy() == "train"].nunique())
        further = f"; {counts['validation']:,} further scans served for validation" if "validation" in counts else ""
        said.append(f"It was trained on {trained}{further}.")
    if further_scans := sum(each.scans.seen.sum() for each in run.rosters[run.split is not None :]):
        said.append(f"Pretraining or adaptation to a site used {further_scans:,} scans.")
    return said


def sample_sentences(trial: Trial, left_out: Mapping[str, int]) -> list[str]:
    """Who was scored, and who was not."""
    scored = _scans(len(trial.rows), len(set(trial.cohort.identity().persons[trial.rows])))
    if trial.folds is not None:
        said = [
            f"It was scored on {scored} by {len(np.unique(trial.folds))}-fold cross-validation, each fold by a model "
            "trained without it; the saved model was then trained on everyone."
        ]
    else:
        said = [f"It was scored on {scored}."]
    if left_out:
        causes = [f"{_plural(count, 'scan')} {why}" for why, count in left_out.items()]
        said.append(f"The evaluation left out {listed(causes)}.")
    if trial.folds is not None:
        return said
    if not trial.run.knows_everyone:
        return [*said, "Whether the model had seen any of these people could not be checked, for lack of its record."]
    if not all(each.can_compare(trial.cohort) for each in trial.run.rosters):
        return [*said, "No scored person was found among those whom the model had seen, who are known by id alone."]
    return [*said, "No scored person matched anyone whom the model had seen, by the maps, id or family."]


def statistics_sentences(
    trial: Trial, scores: pd.DataFrame, groups: pd.DataFrame, comparison: pd.DataFrame, shares: Array | None, draws: int
) -> list[str]:
    """The intervals, the tests and the probabilities."""
    task, persons = trial.targets.task, len(set(trial.cohort.identity().persons[trial.rows]))
    units = "people" if persons == len(set(trial.people)) else "people, with relatives drawn together"
    each_scan = " Each scan counts once." * (persons < len(trial.rows))
    said = [f"Intervals are 95% percentile intervals from {draws:,} bootstrap resamples of {units}.{each_scan}"]
    if len(groups):
        said.append(f"Scores were also computed by {listed(groups.by.unique())}.")
    if "within_site_auc" in scores.index:
        said.append("The AUC within sites counts only pairs of scans from one site.")
    if "brier" in scores.index and shares is None:
        said.append("Probabilities assume equally common classes, and calibration weighted the classes equally.")
    elif shares is not None:
        stated = listed([f"{label} {100 * share:.3g}%" for label, share in zip(task.classes, shares, strict=True)])
        said.append(f"Probabilities were converted by Bayes' rule from equally common classes to {stated}.")
        if "brier" in scores.index:
            said.append(
                "Calibration and predictive values weighted the classes to these shares; the predicted class, and so "
                "every other score, stayed that for equally common classes."
            )
    for source, rivals in comparison.groupby("trained_on", sort=False).rival:
        said.append(f"It was compared with {listed(rivals.unique())}, trained on {source}.")
    if len(comparison):
        said.append(
            "Differences were tested by a two-sided paired bootstrap, on the scans held out from both models, without "
            "correction for multiple comparisons."
        )
    return said


def gap_sentence(gaps: pd.DataFrame, control: Any) -> str:
    """How the age gap was corrected, if it could be."""
    if gaps.corrected_age_gap.isna().all():
        return "The age gap is predicted less true age; too few people were scored to correct its bias."
    return (
        "The age gap, predicted less true age, was corrected by a line in age that was fitted for each person to the "
        f"other scored {'people' if control is None else f'controls ({control})'}; all scores use the uncorrected "
        "predictions."
    )


def _scans(scans: int, people: int) -> str:
    return f"{_plural(scans, 'scan')} of {people:,} {'person' if people == 1 else 'people'}"


def _plural(count: int, word: str) -> str:
    return f"{count:,} {word}{'' if count == 1 else 's'}"
