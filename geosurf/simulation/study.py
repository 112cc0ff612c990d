"""A whole simulated study, with its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import cortex
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.mesh.icosphere import MAX_ORDER, vertex_count
from geosurf.simulation.brains import BASE, FEATURES, draw_maps, from_order, soft_regions
from geosurf.simulation.diseases import THINNING, own_patterns, planted_regions, typical_loss
from geosurf.simulation.files import prepare_arguments, write_study, write_truth
from geosurf.simulation.people import (
    CONVERSION_RATES,
    DIAGNOSES,
    VISIT_MONTHS,
    draw_follow_up,
    draw_people,
    planted_slopes,
)
from geosurf.simulation.volumes import SUBCORTICAL, draw_regions
from geosurf.storage import PathLike, new_folder

DEFAULT_SIZES = {"CN": 120, "MCI": 80, "AD": 80, "FTD": 40}
MAX_SCANS, MAX_BYTES = 100_000, 8 * 2**30
PROGRESSION_A_YEAR = 0.12


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated study: what a researcher would have, and the truth that they would not.

    Attributes
    ----------
    cohort
        The scans, with their table and regional measures.
    follow_up
        A row per visit, baseline included: participant_id, visit, months, mmse, cdr.
    truth
        A row per row of the cohort: its keys, group (stable or converter), disease (AD, FTD or none) and severity.
    patterns
        For AD and FTD, [V] the share of thickness that the average patient of severity 1 has lost.
    planted_regions
        For AD and FTD, the regions that lose at least 10% of their thickness or change by 15% of their volume.
    slopes
        MMSE points a year, by baseline diagnosis (rows) and group (columns).
    conversion_rates
        For each group, the share of those still at their baseline CDR of 0 or 0.5 whose CDR rises each year.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 3, "AD": 2}, order=2)
    >>> set(study.truth["group"]) <= {"stable", "converter"}
    True
    >>> arguments_of_prepare = study.write("study")
    """

    cohort: Cohort
    follow_up: pd.DataFrame
    truth: pd.DataFrame
    patterns: Mapping[str, NDArray[np.float32]]
    planted_regions: Mapping[str, tuple[str, ...]]
    slopes: pd.DataFrame
    conversion_rates: Mapping[str, float]

    def write(self, folder: PathLike, *, overwrite: bool = False, progress: bool = False) -> list[str]:
        """Write the study as the files that users have, and return the arguments that ``geosurf prepare`` needs."""
        with new_folder(folder, overwrite=overwrite) as staging:
            write_study(self.cohort, self.follow_up, staging, progress)
            planted = {
                "planted_regions": self.planted_regions,
                "mmse_slopes": self.slopes.to_dict("index"),
                "conversion_rates": self.conversion_rates,
            }
            write_truth(self.truth, self.patterns, planted, staging / "truth")
        return prepare_arguments(self.cohort, Path(folder))


def simulate(
    sizes: Mapping[str, int] | None = None,
    *,
    order: int = 5,
    features: Sequence[str] = ("thickness",),
    seed: int = 0,
    scans: int = 1,
    effect: float = 1.0,
    site_effect: float = 0.015,
    confounding: float = 0.0,
) -> Simulation:
    """Simulate a dementia study on fsaverage anatomy, whose truth is known.

    Parameters
    ----------
    sizes
        The people of each diagnosis, from CN, MCI, AD and FTD: ``{"CN": 60, "AD": 40}``. By default 120, 80, 80 and 40.
    order
        Of the icosphere, 2 to 7.
    features
        From thickness (mm), curv and sulc. Disease changes thickness alone.
    seed
        A seed gives the same people at every order and with any features.
    scans
        Of each person, a year apart; up to 7.
    effect
        Multiplies all atrophy: 0 plants nothing, 2 makes an easy task.
    site_effect
        How much the three sites differ, as a share of thickness.
    confounding
        The share of people whose site follows from their diagnosis: patients at one site, controls at the others.

    Returns
    -------
    Simulation
        Its ``cohort`` has maps [scans, V, features], a table, and regional volumes, thickness and areas.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 6, "AD": 4}, order=3)
    >>> study.cohort.shape, study.patterns["AD"].shape
    ((10, 1284, 1), (1284,))
    """
    sizes = dict(DEFAULT_SIZES if sizes is None else sizes)
    features = (features,) if isinstance(features, str) else tuple(features)
    _check(sizes, order, features, seed, scans, effect, site_effect, confounding)
    of_maps, *others = np.random.SeedSequence(seed).spawn(5)
    of_people, of_visits, of_disease, of_regions = map(np.random.default_rng, others)

    people = draw_people({name: sizes[name] for name in DIAGNOSES if name in sizes}, effect, confounding, of_people)
    follow_up = draw_follow_up(people, 12 * (scans - 1), of_visits)
    rows = people.merge(follow_up[follow_up.months.isin(12 * np.arange(scans))], on="participant_id")
    rows["age"] = (rows.age + rows.months / 12).round(1)
    rows["severity"] *= 1 + PROGRESSION_A_YEAR * rows.months / 12

    cortical = cortex(BASE).atlas.names
    regions = (*cortical, *SUBCORTICAL)
    loss = np.repeat(own_patterns(people, regions, of_disease), scans, axis=0) * rows.severity.to_numpy()[:, None]
    thinning, shrinkage = np.hsplit(loss, [len(cortical)])
    maps, thickness = draw_maps(rows, thinning, features, order, site_effect, of_maps)

    keys = ["participant_id", "visit", "months"] if scans > 1 else ["participant_id"]
    known = [*keys, "diagnosis", "age", "sex", "site", "field_strength", "etiv", "mmse", "cdr"]
    surface = cortex(order)
    cohort = Cohort(
        rows[known].assign(simulated=True),
        maps,
        features,
        surface,
        id="participant_id",
        visit="visit" if scans > 1 else None,
        regions=draw_regions(rows, thickness, shrinkage, of_regions),
        follow_up=follow_up,
        simulated=True,
    )
    truth = rows[[*keys, "group", "disease", "severity"]].assign(disease=rows.disease.where(rows.severity > 0, "none"))
    patterns = {
        name: from_order(soft_regions() @ typical_loss(name, cortical).astype(np.float32), BASE, order) * surface.mask
        for name in THINNING
    }
    planted = {name: planted_regions(name, regions) for name in THINNING}
    return Simulation(cohort, follow_up, truth, patterns, planted, planted_slopes(), dict(CONVERSION_RATES))


def _check(
    sizes: Mapping[str, int],
    order: int,
    features: Sequence[str],
    seed: int,
    scans: int,
    effect: float,
    site_effect: float,
    confounding: float,
) -> None:
    problems = [
        f"There is no simulated {what} {name!r}. Choose from {', '.join(known)}."
        for what, names, known in (("diagnosis", sizes, DIAGNOSES), ("feature", features, FEATURES))
        for name in names
        if name not in known
    ]
    if not features or len(set(features)) < len(features):
        problems.append(f"Name at least one feature, and each once; got {list(features)}.")
    whole = [(f"The number of {name}", size, 0, MAX_SCANS) for name, size in sizes.items()]
    whole += [("order", order, 2, MAX_ORDER), ("scans", scans, 1, VISIT_MONTHS[-1] // 12 + 1), ("seed", seed, 0, 2**63)]
    for name, value, low, high in whole:
        if not isinstance(value, Integral) or not low <= value <= high:
            problems.append(f"{name} must be a whole number from {low} to {high:,}; got {value!r}.")
    for name, share, most in (
        ("effect", effect, 4),
        ("site_effect", site_effect, 0.2),
        ("confounding", confounding, 1),
    ):
        if not 0 <= share <= most:
            problems.append(f"{name} must lie between 0 and {most}; got {share!r}.")
    if problems:
        raise InputError.listing(problems)
    total = sum(sizes.values()) * scans
    size = total * 2 * vertex_count(order) * len(features) * 4
    if not 0 < total <= MAX_SCANS or size > MAX_BYTES:
        raise InputError(
            f"A simulation holds 1 to {MAX_SCANS:,} scans and at most {MAX_BYTES / 2**30:.0f} GiB of maps; this one "
            f"has {total:,} scans and {size / 2**30:.1f} GiB. Change the number of people, the order or the features."
        )
