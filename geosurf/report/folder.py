"""A folder of reports."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import Run, as_run
from geosurf.progress import track
from geosurf.report.matching import check_current
from geosurf.report.person import person_report
from geosurf.report.sources import AnalysisLike, RunLike, as_analysis, observed, read_patient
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
    """Write a report on each of ``people``, and return the files.

    Without ``people``, these are the cohort's report and one example, on a clear case among the held-out patients.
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


def file_name(id: str, taken: Sequence[str] = ()) -> str:
    """A name that stays inside its folder, and that no other id has even where letter case does not count."""
    plain = re.sub(r"[^\w-]", "_", str(id), flags=re.ASCII)[:80]
    if plain != str(id) or f"person-{plain}.html".casefold() in map(str.casefold, taken):
        plain += "." + hashlib.sha256(str(id).encode()).hexdigest()[:8]
    return f"person-{plain}.html"


def _example(run: Run, cohort: Cohort) -> str:
    """Of the first held-out patients, the surest right prediction; for a number, the one with the median error."""
    model, labels = run.model, observed(run.model, cohort)
    merit = 2 * ~run.saw(cohort) + (labels.notna() & ~labels.isin([model.control])).to_numpy()
    rows = np.flatnonzero(merit == merit.max())[:EXAMPLE_CANDIDATES]
    predicted = model.predict(cohort[rows])
    if not model.classes:
        errors = np.abs(predicted[:, 0] - labels.to_numpy(float, na_value=np.nan)[rows])
        return str(cohort.ids[rows[np.argsort(errors)[len(rows) // 2]]])
    own = labels.to_numpy()[rows, None] == np.array(model.classes, dtype=object)
    return str(cohort.ids[rows[(predicted * own).sum(axis=1).argmax()]])
