"""Results as tables to open in a spreadsheet."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from geosurf.analysis.columns import stacked
from geosurf.analysis.reference import Reference
from geosurf.analysis.result import PersonResult
from geosurf.errors import InputError
from geosurf.io.tables import write_table
from geosurf.storage import PathLike, new_folder

DISCLAIMER = "Research software, not a medical device."


class UnexplainedError(InputError):
    """The people who could not be explained, with the ``reasons`` by id."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(str(InputError.listing([f"{id}: {reason}" for id, reason in reasons.items()])))
        self.reasons = reasons


def write_reference(folder: Path, reference: Reference, ids: pd.Series, left_out: pd.DataFrame) -> None:
    """The cohort's results, with its people's ids."""
    people = reference.people
    if reference.calibration:
        people = people.join(reference.calibration.probabilities.add_prefix("p_"))
    tables = {
        "people": people.set_index(ids),
        "w_scores": reference.w_scores.round(4).set_index(ids),
        "left_out": left_out,
        "selection": reference.selection,
        "comparison": reference.comparison,
        "clusters": reference.cluster_table,
    }
    for score, fitted in reference.trajectories.items():
        tables |= {f"{score}_slopes": fitted.slopes, f"{score}_curves": fitted.curves}
    if survival := reference.survival:
        tables |= {"survival": survival.curves, "conversion": survival.rates, "hazard_ratios": survival.hazard_ratios}
    if reference.calibration:
        tables |= {"reliability": reference.calibration.reliability, "coverage": reference.calibration.coverage}
    _write(folder, tables, reference.summary(), reference.simulated)


def write_people(results: Iterable[PersonResult], folder: PathLike, *, overwrite: bool = False) -> dict[str, str]:
    """Write what :meth:`ExplanationSpace.explain_all` says about some people, as one table for each part.

    Parameters
    ----------
    results
        Each person's result.
    folder, overwrite
        The folder to write, and whether it may replace an earlier result.

    Returns
    -------
    dict
        By id, why someone could not be explained, as ``left_out.csv`` says too. If nobody could, that is an error.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> gs.analysis.write_people(space.explain_all(cohort[:2]), "findings")
    {}
    """
    with new_folder(folder, overwrite=overwrite) as staging:
        people, left_out = {}, {}
        try:
            for result in results:
                people[result.id] = result
        except UnexplainedError as error:
            if not people:
                raise
            left_out = error.reasons
        rows = [
            {
                "id": id,
                "cluster": person.cluster,
                **(
                    {} if person.probabilities is None else {f"p_{name}": p for name, p in person.probabilities.items()}
                ),
                "conformal_set": "; ".join(person.conformal_set),
                "cautions": " ".join(person.cautions),
            }
            for id, person in people.items()
        ]
        tables = {"people": pd.DataFrame(rows)}
        if left_out:
            tables["left_out"] = pd.DataFrame(left_out.items(), columns=["id", "reason"])
        for part in ("w_scores", "findings", "neighbours", "neighbour_visits", "projection", "change"):
            if len(table := stacked(list(people), [person.columns(part) for person in people.values()])):
                tables[part] = table
        text = "\n\n".join(person.summary() for person in people.values())
        text += "".join(f"\n\n{id} is left out. {reason}" for id, reason in left_out.items())
        _write(staging, tables, text, any(person.simulated for person in people.values()))
    return left_out


def _write(folder: Path, tables: Mapping[str, pd.DataFrame], summary: str, simulated: bool) -> None:
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(table.assign(simulated=True) if simulated else table, folder / f"{name}.csv")
    (folder / "summary.txt").write_text(f"{summary}\n\n{DISCLAIMER}\n", encoding="utf-8")
