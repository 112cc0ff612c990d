"""From files to an analysis and its findings: the analysis's tables, joined to the models that give them relevance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geosurf.analysis.folds import Origin
from geosurf.analysis.records import Records
from geosurf.analysis.space import ExplanationSpace
from geosurf.analysis.tables import write_people
from geosurf.errors import InputError
from geosurf.storage import check_free
from geosurf.tables.identity import rows_by_key

if TYPE_CHECKING:
    from geosurf.data.cohort import Cohort
    from geosurf.estimators.crossfit import CrossFit


@dataclass(frozen=True)
class Inputs:
    """The files that an analysis reads. The options are those of :meth:`Records.from_table`."""

    source: Path
    """A table with a row per scan, or a prepared cohort."""
    relevance: Path | None = None
    """A table of relevance, or a folder from ``geosurf explain --cross-fit``."""
    regions: Sequence[Path] = ()
    follow_up: Path | None = None
    columns: Mapping[str, str] | None = None
    where: str | None = None

    def cohort(self) -> "Cohort | None":
        """The source, if it is a prepared cohort."""
        if not self.source.is_dir():
            return None
        from geosurf.data.cohort import Cohort

        return Cohort.open(self.source)

    def crossfit(self) -> "CrossFit | None":
        """The fold models that made ``relevance``, if they lie with it."""
        path = self.relevance
        return None if path is None else stored_crossfit(path.parent if path.name == "relevance.csv" else path)

    def records(self, cohort: "Cohort | None", target: str | None, relevance: Any = None) -> Records:
        """The records, with ``relevance`` where no file gives it."""
        if self.relevance:
            relevance = self.relevance / "relevance.csv" if self.relevance.is_dir() else self.relevance
        options = {name: getattr(self, name) for name in ("regions", "follow_up", "columns", "where")}
        if cohort is None:
            return Records.from_table(self.source, target, relevance=relevance, **options)
        return Records.from_cohort(cohort, target, relevance=relevance, **options)


def fit_analysis(
    inputs: Inputs,
    out: Path,
    *,
    target: str | None = None,
    run: Path | None = None,
    folds: int = 5,
    method: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **settings: Any,
) -> ExplanationSpace:
    """Fit an :class:`ExplanationSpace` with these ``settings``, and write it to ``out``.

    With a ``run``, its model is cross-fitted over ``folds`` to give the relevance, and an interrupted call resumes.
    """
    check_free(out, overwrite=overwrite)
    cohort = inputs.cohort()
    if run is None:
        records, stored = inputs.records(cohort, target), inputs.crossfit()
        if cohort is not None and stored is not None:
            _check_made_from(stored, cohort, inputs)
            records = replace(records, origin=Origin(cohort, stored))
        space = ExplanationSpace(**settings).fit(records)
        space.save(out, overwrite=overwrite, crossfit=stored)
        return space
    if cohort is None:
        raise InputError(f"--run needs the maps of a prepared cohort, and {inputs.source} is a table. Use --relevance.")

    from geosurf.estimators.crossfit import CrossFit
    from geosurf.estimators.explaining import cross_fitted
    from geosurf.estimators.loading import load

    estimator = load(run).set_params(device=device)
    model = estimator.trained_
    if model.classes and target in (None, model.target):
        target = model.target
        if model.control is None:
            estimator.set_params(control=settings.get("control"))
        elif settings.get("control") is None:
            settings["control"] = str(model.control)
    space = ExplanationSpace(**settings)
    space.check(inputs.records(cohort, target))
    crossfit = CrossFit(estimator, folds, method, random_state=space.settings.random_state)
    with cross_fitted(crossfit, cohort, out, overwrite=overwrite) as staging:
        records = inputs.records(cohort, target, crossfit.relevance_.assign(held_out=True))
        space.fit(replace(records, origin=Origin(cohort, crossfit))).write_into(staging, crossfit)
    return space


def apply_analysis(
    inputs: Inputs, reference: Path, out: Path, *, target: str | None = None, overwrite: bool = False
) -> str:
    """Explain everyone with the analysis in the folder ``reference``, write their tables, and return a summary."""
    check_free(out, overwrite=overwrite)
    cohort, space = inputs.cohort(), ExplanationSpace.load(reference)
    crossfit = None if cohort is None or inputs.relevance else stored_crossfit(reference)
    people = inputs.records(cohort, target, crossfit)
    left_out = write_people(space.explain_all(people), out, overwrite=overwrite)
    lines = [f"Note: {note}" for note in people.notes]
    if left_out:
        lines += ["Left out, as left_out.csv lists:", *(f"  {id}: {why}" for id, why in [*left_out.items()][:20])]
    count = len(set(people.ids) - set(left_out))
    lines.append(space.explain(people).summary() if len(people.ids) == 1 else f"Explained {count:,} people.")
    return "\n".join(lines)


def stored_crossfit(folder: Path) -> "CrossFit | None":
    """The fold models that a folder of explanations or an analysis keeps, if any."""
    if not (folder / "crossfit").is_dir():
        return None
    from geosurf.estimators.crossfit import CrossFit

    return CrossFit.load(folder / "crossfit")


def _check_made_from(crossfit: "CrossFit", cohort: "Cohort", inputs: Inputs) -> None:
    """Relevance is joined by id, so the scans and labels behind those ids must still be the same."""
    listed, task = rows_by_key(cohort.keys, crossfit.keys_), crossfit.runs_[0].model.task
    changed = {"maps": (listed >= 0) & (crossfit.rows_of(cohort) < 0)}
    if task.is_in(cohort):
        now, then = task.read(cohort), crossfit.targets_[listed]
        equal = np.isclose(now, then, equal_nan=True).reshape(len(cohort), -1).all(axis=1)
        changed["labels"] = (listed >= 0) & task.known(now) & task.known(then) & ~equal
    for what, rows in changed.items():
        if rows.any():
            raise InputError(
                f"{inputs.relevance} is out of date, or of another study: it was made from other {what} in "
                f"{rows.sum():,} of the scans of {inputs.source}, such as {cohort.ids[rows][0]}. Use --run instead."
            )
