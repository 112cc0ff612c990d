"""From files to an analysis and its findings: the analysis's tables, joined to the models that give them relevance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geosurf.analysis.records import Records
from geosurf.analysis.space import ExplanationSpace
from geosurf.analysis.tables import write_people
from geosurf.errors import InputError
from geosurf.storage import check_free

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

    def records(self, cohort: "Cohort | None", target: str | None, relevance: Any = None) -> Records:
        """The records, with ``relevance`` where no file gives it."""
        if self.relevance:
            relevance = self.relevance / "relevance.csv" if self.relevance.is_dir() else self.relevance
        options: dict[str, Any] = {"regions": self.regions, "follow_up": self.follow_up, "columns": self.columns}
        options["where"] = self.where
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
        space = ExplanationSpace(**settings).fit(inputs.records(cohort, target))
        space.save(out, overwrite=overwrite, crossfit=inputs.relevance and stored_crossfit(inputs.relevance))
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
        space.fit(records).write_into(staging, crossfit)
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
