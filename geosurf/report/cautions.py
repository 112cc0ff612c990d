"""What a reader must know about a model, or about one scan, before trusting a prediction."""

from weakref import WeakKeyDictionary

import pandas as pd

from geosurf.data.cohort import Cohort
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.report.page import Block, Text
from geosurf.stats.covariates import usual_covariates
from geosurf.tasks.targets import Targets

_CHECKED: WeakKeyDictionary[TrainedModel, str] = WeakKeyDictionary()


def caution_blocks(lines: list[str]) -> list[Block]:
    """The cautions of a first screen, under their heading."""
    return [Text(each, "caution", "What to be careful of" * (place == 0)) for place, each in enumerate(lines)]


def about_scores(model: TrainedModel, cohort: Cohort) -> list[str]:
    """How far a cohort's scores carry."""
    text = "The scores hold for people and scanners like those tested, and can be lower elsewhere."
    if model.classes and not model.task.per_vertex and not usual_covariates(cohort, *model.task.columns):
        text += " The table gives no age, sex or site to check, so the model may have learned one of those."
    return [text]


def about_model(run: Run, cohort: Cohort) -> list[str]:
    """The warning of confounding from training, or else from the training people in ``cohort``."""
    model, task = run.model, run.model.task
    unchecked = model.confounds is None and model not in _CHECKED and task.is_in(cohort)
    if unchecked and (rows := run.training_rows(cohort)) is not None:
        from geosurf.estimators.confounds import confound_warning, shareable

        values = task.read(cohort)
        targets = Targets(task, values, task.known(values))
        _CHECKED[model] = shareable(confound_warning(cohort, targets, rows, model.settings.get("adjust")))
    return list(filter(None, [model.confounds or _CHECKED.get(model)]))


def about_scan(model: TrainedModel, cohort: Cohort, scan: Cohort) -> list[str]:
    """What preparing the cohort had to say of this scan, and whether it is of a class that the model can't give."""
    person, *visit = scan.keys.iloc[0]
    labels = (f"{person}: ", *(f"{person} ({each}): " for each in visit))
    causes = [
        note.removeprefix(own) for note in cohort.notes.get("outliers", []) for own in labels if note.startswith(own)
    ]
    lines = [f"This scan is an outlier in its cohort ({cause.rstrip('.')}). Check its surfaces." for cause in causes]
    task = model.task
    if task.classes and not task.per_vertex and task.name in scan.table:
        given = scan.table[task.name].iloc[0]
        if pd.notna(given) and not task.known(task.read(scan))[0]:
            lines.append(
                f"The table gives this person's {task.name} as {given}, which the model does not know. It can only "
                f"answer {' or '.join(map(str, task.classes))}."
            )
    return lines
