"""A cohort's norms, z-scores and calibration as a folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from geosurf.data.cohort import Cohort
from geosurf.data.targets import distinct_labels, find_control
from geosurf.errors import InputError, some
from geosurf.io import find_column, write_maps, write_table
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.progress import track
from geosurf.report.page import file_name
from geosurf.report.statistics import plot_deviation, plot_norm_calibration
from geosurf.stats.calibration import EXTREME, calibration_table, scored_features
from geosurf.stats.covariates import usual_covariates
from geosurf.stats.design import Design
from geosurf.stats.norms import Norms
from geosurf.stats.regional import is_table, regional_values
from geosurf.stats.sample import Rows
from geosurf.storage import PathLike, new_folder
from geosurf.tables.expressions import rows_where
from geosurf.tables.identity import find_people


@dataclass(frozen=True)
class Controls:
    """Who a cohort's controls are: a class of the column ``target``, or those for whom ``condition`` holds."""

    target: str | None = None
    control: str | None = None
    condition: str | None = None

    def among(self, cohort: Cohort) -> tuple[NDArray[np.bool_], str]:
        """[scans] who they are, and that in words. Without a column of diagnoses or of CDR, they are everyone."""
        if self.condition:
            return rows_where(self.condition, cohort.table).to_numpy(), f"those with {self.condition}"
        name = self.target or find_column(cohort.table, "diagnosis") or find_column(cohort.table, "cdr")
        if name is None and self.control is None:
            return np.ones(len(cohort), bool), "everyone, as the cohort has no diagnoses"
        labels = cohort.column(name or "diagnosis")
        if (control := find_control(labels, self.control)) is None:
            raise InputError(
                f"Which of {some(distinct_labels(labels), 8)} in {labels.name} are the controls? Say so with "
                "--control, or with a condition, as in --controls 'age > 0' for everyone."
            )
        return labels.isin([control]).to_numpy(), f"those whose {labels.name} is {control}"


def write_deviations(
    cohort: Cohort,
    out: PathLike,
    *,
    controls: Controls = Controls(),
    covariates: Sequence[str] | None = None,
    reference: PathLike | None = None,
    adapt: bool = False,
    regions: bool = False,
    people: Sequence[str] = (),
    overwrite: bool = False,
) -> str:
    """Fit norms to a cohort's controls, or take those in ``reference``; write everyone's scores; return a summary.

    The controls of new norms are scored by cross-validation, so that they compare fairly with everyone else.
    """
    if (adapt and not reference) or (reference and covariates):
        raise InputError("--adapt goes with --reference, whose norms have their covariates already.")
    named = find_people(people, cohort.ids)
    if (named < 0).any():
        raise InputError(
            f"The cohort has nobody called {some(np.array(people)[named < 0])}. It has {some(cohort.ids)}."
        )
    with new_folder(out, overwrite=overwrite) as staging:
        norms = Norms.load(reference) if reference else Norms()
        by_region = bool(norms.layout_.columns) if reference else regions or is_table(cohort)
        values = regional_values(cohort) if by_region else cohort
        known = [each.name for each in norms.model_.design.covariates] if reference else []
        names = known if reference else list(covariates or usual_covariates(cohort))
        is_control, who = _controls(cohort, controls, required=adapt or not reference)
        design = norms.model_.design if reference else Design.learn(cohort, names)
        is_control = is_control & Design(
            tuple(each for each in design.covariates if not adapt or each.role != "site")
        ).complete(cohort)
        own = values[is_control], cohort[is_control], names
        lines = [f"Controls: {is_control.sum():,} scans, {who}. Covariates: {', '.join(names) or 'none'}."]
        if adapt or not reference:
            (norms.adapt if adapt else norms.fit)(own[0], _covariates(*own))
            norms.save(staging / "norms")
        held_out = np.zeros(len(cohort), bool) if reference else is_control
        shape = len(cohort), *norms.model_.mean.shape
        z = np.empty(shape) if by_region else np.lib.format.open_memmap(staging / "z.npy", "w+", np.float32, shape)
        summary = np.full((len(cohort), 3), np.nan)
        for rows, part in track(_scored(norms, values, cohort, names, held_out), "Scoring"):
            z[rows], summary[rows] = part, _summary(part[:, norms.model_.sd > 0])
        keys = cohort.keys.assign(**{"simulated": True} if cohort.simulated else {})
        scans = keys.assign(control=is_control).join(pd.DataFrame(summary, columns=["mean_z", "below", "above"]))
        write_table(scans.round(4), staging / "scans.csv")
        table = pd.DataFrame(z[..., 0], columns=norms.layout_.columns) if by_region else None
        if table is not None:
            write_table(keys.join(table.round(4)), staging / "z.csv")
            write_table(keys.join((100 * special.ndtr(table)).round(2)), staging / "centiles.csv")
        if is_control.sum() >= FEWEST_PEOPLE and not adapt:
            calibration = calibration_table(seen := scored_features(z)[is_control], own[1])
            write_table(calibration.round(4), staging / "calibration.csv")
            plot_norm_calibration(seen, own[1]).savefig(staging / "calibration.png")
            shown = calibration[["scans", "mean", "sd"]].to_string(float_format="{:.2f}".format, max_rows=20)
            lines += [f"The controls' z-scores{'' if reference else ', held out'} (right are 0 and 1):", shown]
        others = scans[~is_control] if (~is_control).any() else scans
        example = (others["below"] + others["above"]).fillna(-1).idxmax()
        drawn = np.flatnonzero(np.isin(cohort.ids, cohort.ids[named])) if len(named) else [example]
        _write_people(
            staging / "people", norms, cohort, {row: z[row] if table is None else table.iloc[row] for row in drawn}
        )
        del z  # closes the file, which Windows can't move while it is mapped
    return "\n".join(lines)


def _controls(cohort: Cohort, controls: Controls, required: bool) -> tuple[NDArray[np.bool_], str]:
    """Newcomers who are only scored need have no controls among them, and are not taken for such."""
    if required or controls != Controls():
        return controls.among(cohort)
    name = find_column(cohort.table, "diagnosis")
    if name and find_control(cohort.table[name]) is not None:
        return controls.among(cohort)
    return np.zeros(len(cohort), bool), "as none are named"


def _covariates(values: Any, cohort: Cohort, names: Sequence[str]) -> Any:
    """What norms take beside ``values``: for a regional table, the cohort with just the columns ``names``."""
    if isinstance(values, Cohort):
        return names
    present = [name for name in names if find_column(cohort.table, name)]
    columns = {each.name: each.column(cohort).to_numpy() for each in Design.learn(cohort, present).covariates}
    return pd.DataFrame({"id": cohort.identity().persons, **columns}, index=values.index)


def _scored(
    norms: Norms, values: Any, cohort: Cohort, names: Sequence[str], held_out: NDArray[np.bool_]
) -> Iterator[tuple[Rows, NDArray[Any]]]:
    for members, score in ((held_out, norms.held_out_batches), (~held_out, norms.scored_batches)):
        if members.any():
            data = norms.layout_.measure(values[members], _covariates(values[members], cohort[members], names))
            yield from ((np.flatnonzero(members)[rows], part) for rows, part in score(data))


def _summary(z: NDArray[Any]) -> NDArray[Any]:
    """[rows, 3] the mean z, and the shares of features below and above the controls' usual range."""
    counts = (~np.isnan(z)).sum(axis=1, keepdims=True)
    sums = np.column_stack([np.nansum(z, axis=1), (z < -EXTREME).sum(axis=1), (z > EXTREME).sum(axis=1)])
    return sums / np.where(counts > 0, counts, np.nan)


def _write_people(folder: Path, norms: Norms, cohort: Cohort, scores: dict[Any, Any]) -> None:
    folder.mkdir()
    names: list[str] = []
    surface, features = norms.layout_.surface, norms.layout_.features or list(cohort.features)
    for row, z in track(list(scores.items()), "Drawing"):
        title = " ".join(map(str, cohort.keys.iloc[row]))
        names.append(file_name(title, taken=names))
        stem = folder / names[-1].removesuffix(".html")
        if surface is not None and not isinstance(z, pd.Series):
            write_maps(z, surface, f"{stem}_z", names=features)
            write_maps(100 * special.ndtr(z), surface, f"{stem}_centile", names=features)
            z = dict(zip(features, z.T, strict=True))
        plot_deviation(z, surface, title=title, simulated=cohort.simulated).savefig(f"{stem}.png")
