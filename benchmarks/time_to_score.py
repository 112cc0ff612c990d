"""How long full-size xsit takes to reach its best validation score, beside a whole fit of the default model.

python benchmarks/real_cohorts.py && python benchmarks/time_to_score.py

Each fold of the real brains serves in turn as the 36 validation people of both models. xsit's score is the best of its
validated epochs on those people, which flatters it; the default model never sees them.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import geosurf as gs

COHORTS = Path(__file__).resolve().parents[1] / "build" / "cohorts"
TASKS = {"planted": ("planted-smoothed", "label", None), "ADULT": ("real", "ADULT", "minor")}


def race(cohort: gs.Cohort, target: str, control: str | None, held: np.ndarray) -> dict[str, float]:
    xsit = gs.SurfaceClassifier("xsit", recipe="published", control=control, progress=False)
    history = xsit.fit(cohort, target, validation=np.flatnonzero(held)).history_
    first_best = history["validation_balanced_accuracy"].idxmax()
    started = time.perf_counter()
    local = gs.SurfaceClassifier(control=control, progress=False).fit(cohort[~held], target)
    seconds = time.perf_counter() - started
    return {
        "xsit score": history["validation_balanced_accuracy"].max(),
        "xsit seconds": history["seconds"].cumsum()[first_best],
        "the default model score": local.score(cohort[held], target),
        "the default model seconds": seconds,
    }


def main() -> None:
    for task, (name, target, control) in TASKS.items():
        cohort = gs.Cohort.open(COHORTS / name)
        folds = cohort.column("fold").to_numpy()
        table = pd.DataFrame([race(cohort, target, control, folds == fold) for fold in np.unique(folds)])
        table.loc["mean"] = table.mean()
        print(f"\n{task}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
