"""Who is in a simulated study, and how their cognition goes on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd


class Diagnosis(NamedTuple):
    """Ages, sexes, MMSE and converter shares follow tables 1 and 3 of the explanation-space paper."""

    age: float
    female: float
    mmse: float
    mmse_sd: float
    converters: float
    # The rest is assumed.
    disease: str
    stable_severity: float
    converter_severity: float
    mmse_slope: float
    cdr: tuple[float, float]


DIAGNOSES = {
    "CN": Diagnosis(70.2, 0.57, 29.0, 0.7, 0.14, "AD", 0.0, 0.6, 0.0, (0, 0)),
    "MCI": Diagnosis(72.8, 0.45, 27.4, 1.6, 0.45, "AD", 0.1, 0.9, -0.25, (0.5, 0.5)),
    "AD": Diagnosis(74.1, 0.51, 22.2, 3.4, 0.88, "AD", 0.35, 1.1, -1.2, (0.5, 1)),
    "FTD": Diagnosis(63.4, 0.42, 23.6, 3.8, 0.84, "FTD", 0.35, 1.1, -1.4, (0.5, 1)),
}
AGE_SD = 7.6
SITES = ("site-a", "site-b", "site-c")
VISIT_MONTHS = np.array([0, 6, 12, 24, 36, 48, 60, 72])

# The paper's results for its two clusters: MMSE points a year, and the share who convert each year.
GROUP_SLOPES = {"stable": -0.02, "converter": -0.54}
CONVERSION_RATES = {"stable": 0.033, "converter": 0.10}

CDR_STAGES = np.array([0, 0.5, 1, 2, 3])
YEARS_PER_LATER_STAGE = {"stable": 8, "converter": 3.5}
YEARS_TO_DROP_OUT = 10


def planted_slopes() -> pd.DataFrame:
    """MMSE points a year for each baseline diagnosis (rows) and group (columns)."""
    by_diagnosis = pd.Series({name: diagnosis.mmse_slope for name, diagnosis in DIAGNOSES.items()})
    return pd.DataFrame({group: by_diagnosis + slope for group, slope in GROUP_SLOPES.items()}).rename_axis("diagnosis")


def draw_people(sizes: Mapping[str, int], effect: float, confounding: float, rng: np.random.Generator) -> pd.DataFrame:
    """One row per person at baseline, hidden truth included, in an order that says nothing about diagnosis."""
    diagnosis = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    kind = pd.DataFrame([DIAGNOSES[name] for name in diagnosis])
    count = len(kind)
    female, converter = rng.random(count) < kind.female, rng.random(count) < kind.converters
    severity = np.where(converter, kind.converter_severity, kind.stable_severity) * rng.gamma(16, 1 / 16, count)
    site_of_diagnosis = np.where(diagnosis == "CN", rng.choice(SITES[1:], count), SITES[0])
    return pd.DataFrame(
        {
            "participant_id": [f"sim-{number:04d}" for number in range(1, count + 1)],
            "diagnosis": diagnosis.astype(object),
            "age": rng.normal(kind.age, AGE_SD).clip(45, 95).round(1),
            "sex": np.where(female, "F", "M").astype(object),
            "site": np.where(rng.random(count) < confounding, site_of_diagnosis, rng.choice(SITES, count)).astype(
                object
            ),
            "field_strength": rng.choice([1.5, 3.0], count, p=[0.3, 0.7]),
            "etiv": rng.normal(np.where(female, 1.40e6, 1.60e6), 1.2e5).round(),
            "group": np.where(converter, "converter", "stable").astype(object),
            "disease": kind.disease,
            "severity": effect * severity,
        }
    )


def draw_follow_up(people: pd.DataFrame, stay_months: int, rng: np.random.Generator) -> pd.DataFrame:
    """MMSE and global CDR at each visit. People drop out at random, but not before ``stay_months``."""
    kind = pd.DataFrame([DIAGNOSES[name] for name in people.diagnosis])
    count, years = len(people), VISIT_MONTHS / 12

    baseline = rng.normal(kind.mmse - 0.7 * ((people.group == "converter") - kind.converters), kind.mmse_sd)
    slope = (kind.mmse_slope + people.group.map(GROUP_SLOPES)).to_numpy()
    mmse = baseline.clip(14, 29.5)[:, None] + slope[:, None] * years + rng.normal(0, 0.8, (count, len(years)))

    first_cdr = np.where(rng.random(count) < 0.4, *np.array(kind.cdr.tolist()).T)
    waits = rng.exponential(people.group.map(YEARS_PER_LATER_STAGE).to_numpy()[:, None], (count, len(CDR_STAGES)))
    hazard = -np.log1p(-people.group.map(CONVERSION_RATES).to_numpy())
    waits[:, 0] = np.where(first_cdr < 1, rng.exponential(1 / hazard), waits[:, 0])
    steps = (waits.cumsum(axis=1)[:, None, :] < years[:, None]).sum(axis=2)
    stage = np.minimum(np.searchsorted(CDR_STAGES, first_cdr)[:, None] + steps, len(CDR_STAGES) - 1)

    last_month = np.maximum(12 * rng.exponential(YEARS_TO_DROP_OUT, count), stay_months)
    person, visit = np.nonzero(last_month[:, None] >= VISIT_MONTHS)
    return pd.DataFrame(
        {
            "participant_id": people.participant_id.to_numpy()[person],
            "visit": [f"m{month:02d}" for month in VISIT_MONTHS[visit]],
            "months": VISIT_MONTHS[visit],
            "mmse": mmse.clip(0, 30).round().astype(int)[person, visit],
            "cdr": CDR_STAGES[stage][person, visit],
        }
    )
