"""Survival planted on the real brains: the default model beside a Cox model on principal components.

Each person gets a severity from 0 to 10%, a thinning of that size smoothed like the maps, and a time to the event whose
hazard rises with the severity. About a third are censored. Run real_cohorts.py first.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from real_cohorts import smoothed_like_the_maps

import geosurf as gs

DRAWS = 10
MODELS = {
    "default": {},
    "Cox, 40 components": {"model": "cox-components"},
    "Cox, 40 components, penalty 1": {"model": "cox-components", "options": {"penalizer": 1.0}},
    "ridge on martingale residuals": {"model": "linear-vertices"},
}


def planted(real: gs.Cohort, pattern: np.ndarray, seed: int) -> gs.Cohort:
    random = np.random.default_rng(seed)
    severity = random.uniform(0, 0.1, len(real))
    lost = smoothed_like_the_maps(real.read()[..., 0] * np.outer(severity, pattern), real.surface)
    time, end = random.exponential(36 * np.exp(-50 * (severity - 0.05))), random.uniform(24, 120, len(real))
    table = real.table.assign(time=np.minimum(time, end), event=time <= end)
    return gs.Cohort(table, real.read() - lost.astype(np.float32)[..., None], real.features, real.surface, id="ID2")


def main() -> None:
    real = gs.Cohort.open(Path(__file__).resolve().parents[1] / "build" / "cohorts" / "real")
    data = Path(os.environ["GEOSURF_TEST_DATA"]) / "thickness"
    pattern = np.concatenate([gs.io.read_map(data / f"{side}.pattern.mgh") for side in ("lh", "rh")])
    rows = []
    for seed in range(DRAWS):
        cohort = planted(real, pattern, seed)
        for fold in range(5):
            test = (cohort.column("fold") == fold).to_numpy()
            for name, settings in MODELS.items():
                model = gs.SurfaceSurvival(**settings, progress=False).fit(cohort[~test], ["time", "event"])
                rows.append({"draw": seed, "model": name, "concordance": model.score(cohort[test])})
    draws = pd.DataFrame(rows).groupby(["draw", "model"])["concordance"].mean().unstack()
    behind = draws.rsub(draws["default"], axis=0)
    print(pd.DataFrame({"concordance": draws.mean(), "behind the default": behind.mean(), "SE": behind.sem()}).round(3))


if __name__ == "__main__":
    main()
