"""What a reader must know about a model, or about one scan, before trusting a prediction."""

from weakref import WeakKeyDictionary

from geosurf.data.cohort import Cohort
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.tasks.targets import Targets

_CHECKED: WeakKeyDictionary[TrainedModel, str] = WeakKeyDictionary()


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
    """What preparing the cohort had to say of this scan."""
    person, *visit = scan.keys.iloc[0]
    labels = (f"{person}: ", *(f"{person} ({each}): " for each in visit))
    causes = [
        note.removeprefix(own) for note in cohort.notes.get("outliers", []) for own in labels if note.startswith(own)
    ]
    return [f"This scan is an outlier in its cohort ({cause}). Check its surfaces." for cause in causes]
