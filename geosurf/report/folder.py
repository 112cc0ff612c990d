"""A folder of reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import Run, as_run
from geosurf.progress import track
from geosurf.report.matching import check_current
from geosurf.report.page import file_name
from geosurf.report.person import person_report
from geosurf.report.sources import AnalysisLike, RunLike, as_analysis, read_patient, targets_in
from geosurf.report.tasks.base import pages_for
from geosurf.storage import PathLike, new_folder

if TYPE_CHECKING:
    from geosurf.estimators.crossfit import CrossFit

EXAMPLE_CANDIDATES = 16


def write_reports(
    run: RunLike,
    cohort: Cohort,
    out: PathLike,
    *,
    people: Sequence[str] | None = None,
    visit: str | None = None,
    analysis: AnalysisLike = None,
    crossfit: "CrossFit | None" = None,
    method: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write HTML reports into a new folder. This is ``geosurf report``.

    Parameters
    ----------
    run
        A run's folder, or a fitted estimator.
    cohort
        The people's scans.
    out, overwrite
        The folder to write, and whether it may replace an earlier result.
    people
        The ids to report on. Without them: the cohort's report, and one on a clear case among the held-out patients.
    visit
        The visit to report on, in place of the latest.
    analysis, crossfit
        An analysis's folder; or a fitted ``ExplanationSpace`` with the ``CrossFit`` that gave its relevance.
    method
        The explanation's method, such as ``lrp``.

    Returns
    -------
    list of pathlib.Path
        The files.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> [path.name for path in gs.report.write_reports(clf, cohort, "reports", people=["sim-0001"])]
    ['person-sim-0001.html']
    """
    with new_folder(out, overwrite=overwrite) as staging:
        run, (space, crossfit) = as_run(run), as_analysis(analysis, crossfit)
        check_current(run, cohort, space, crossfit)
        names = []
        if people is None and len(set(cohort.ids)) > 1:
            # The baselines import scikit-learn, which a person's report does without.
            from geosurf.report.cohort import cohort_report

            names.append("cohort.html")
            cohort_report(run, cohort, analysis=space, crossfit=crossfit, method=method).save(staging / names[-1])
        for id in track(list(dict.fromkeys(people or [_example(run, cohort)])), "Writing reports"):
            names.append(file_name(id, taken=names))
            report = person_report(run, cohort, id, visit=visit, analysis=space, crossfit=crossfit, method=method)
            report.save(staging / names[-1])
    return [Path(out) / name for name in names]


def report_on_folder(
    run: RunLike,
    source: Path,
    out: PathLike,
    *,
    values: Mapping[str, Any] | None = None,
    fwhm: float | None = None,
    everyone: bool = False,
    people: Sequence[str] | None = None,
    analysis: AnalysisLike = None,
    **options: Any,
) -> list[Path]:
    """:func:`write_reports` on a prepared cohort, or on the FreeSurfer folder that ``values`` and ``fwhm`` describe."""
    run, (space, crossfit) = as_run(run), as_analysis(analysis, None)
    if (source / "surf").is_dir():
        cohort = read_patient(run, source, values, analysis=space, fwhm=fwhm)
    elif values or fwhm is not None:
        raise InputError(f"--age, --sex and the like describe a FreeSurfer folder, but {source} has no surf/ in it.")
    else:
        cohort = Cohort.open(source)
    people = cohort.ids.tolist() if everyone else people
    return write_reports(run, cohort, out, people=people, analysis=space, crossfit=crossfit, **options)


def _example(run: Run, cohort: Cohort) -> str:
    """Of the first held-out patients of a kind that the model predicts, the task's best example."""
    model, task, merit = run.model, run.model.task, 2 * ~run.saw(cohort)
    if (values := targets_in(model, cohort)) is None:
        return str(cohort.ids[merit.argmax()])
    merit = merit + 4 * task.known(values) + (task.known(values) & ~task.controls(values))
    rows = np.flatnonzero(merit == merit.max())[:EXAMPLE_CANDIDATES]
    return str(cohort.ids[rows[pages_for(model).example(values[rows], model.predict(cohort[rows]))]])
