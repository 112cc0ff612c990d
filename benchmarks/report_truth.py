"""Whether what a person's report says holds: its intervals on real brains, and how many controls get a finding.

python benchmarks/report_truth.py intervals   # the 90% interval of AGE, by band of age, on the 180 real brains
python benchmarks/report_truth.py findings    # findings among the key facts, in OASIS-1 and in simulated people
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.analysis import ExplanationSpace, Records
from geosurf.report.intervals import prediction_interval

DATA = Path(os.environ["GEOSURF_TEST_DATA"])


def intervals() -> None:
    """As after `train --folds 5`: each person's interval comes from the other 179 people's held-out errors."""
    maps = {"thickness": str(DATA / "thickness/maps/{id}_{hemi}2fsaverage5_20.mgh")}
    cohort = gs.Cohort.from_files(DATA / "thickness/participants.csv", id="ID2", maps=maps, progress=False)
    age, predicted = cohort.column("AGE").to_numpy(float), np.empty(len(cohort))
    for train, test in gs.PersonSplit(5).split(cohort, age):
        predicted[test] = gs.SurfaceRegressor(progress=False).fit(cohort[train], "AGE").predict(cohort[test])
    lower, upper = np.transpose(
        [prediction_interval(own, np.delete(predicted, n), np.delete(age, n)) for n, own in enumerate(predicted)]
    )
    errors = np.abs(predicted - age)
    people = pd.DataFrame({"covered": (lower <= age) & (age <= upper), "width": upper - lower, "error": errors})
    people["one width for all"] = errors <= np.quantile(errors, 0.9)
    for edges in ([0, 13, 18, 25, 60], [35, 60]):
        bands = people.groupby(pd.cut(age, edges, right=False), observed=True)
        print(bands.mean().round(2).assign(people=bands.size()))
    print(f"All: {people.covered.mean():.2f} covered; the lowest bound is {lower.min():.1f}")


def findings() -> None:
    def share(space: ExplanationSpace, people: Records) -> pd.DataFrame:
        found = [(each.beyond_chance, bool(each.sentences)) for each in space.explain_all(people)]
        return pd.DataFrame(found, people.scans.diagnosis, ["among the key facts", "by the paper's rule"])

    oasis = Records.from_table(DATA / "tables/oasis/oasis1_aseg.csv", columns={"etiv": "ICV"}, where="Age >= 60")
    oasis = oasis.scans.join(oasis.features).dropna(subset="diagnosis").drop_duplicates("id")
    fold, parts = np.random.default_rng(0).permutation(len(oasis)) % 5, []
    for part in range(5):
        space = ExplanationSpace(bootstrap=0).fit(oasis[fold != part])
        parts.append(share(space, Records.from_table(oasis[fold == part])))
    print("OASIS-1, held out:", pd.concat(parts).groupby(level=0).mean().round(2), sep="\n")

    sizes, parts = {"CN": 120, "MCI": 80, "AD": 80, "FTD": 40}, []
    for seed in range(3):
        reference, new = (gs.simulate(sizes, order=2, effect=1.5, seed=each).cohort for each in (seed, 100 + seed))
        parts.append(share(ExplanationSpace(bootstrap=0).fit(reference), Records.from_cohort(new)))
    print("Simulated, new people:", pd.concat(parts).groupby(level=0).mean().round(2), sep="\n")


if __name__ == "__main__":
    {"intervals": intervals, "findings": findings}[sys.argv[1]]()
