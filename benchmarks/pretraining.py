"""Age from the real brains, with and without pretraining on the training people's maps. Run real_cohorts.py first."""

from pathlib import Path

import numpy as np
import pandas as pd

import geosurf as gs

FEW, SUBSETS = 40, 5


def main() -> None:
    real = gs.Cohort.open(Path(__file__).resolve().parents[1] / "build" / "cohorts" / "real")
    age, folds, rows = real.column("AGE").to_numpy(float), real.column("fold").to_numpy(), []
    for fold in range(5):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        encoder = gs.SurfaceEncoder(progress=False).fit(real[train])
        models = {
            "pretrained": {"init": encoder},
            "from scratch": {"model": "mixer"},
            "ridge": {"model": "linear-vertices"},
        }
        random = np.random.default_rng(fold)
        for people in [*(random.choice(train, FEW, replace=False) for _ in range(SUBSETS)), train]:
            for name, settings in models.items():
                model = gs.SurfaceRegressor(**settings, progress=False).fit(real[people], "AGE")
                error = np.abs(model.predict(real[test]) - age[test]).mean()
                rows.append({"fold": fold, "people": len(people), "model": name, "mae": error})
    errors = pd.DataFrame(rows).groupby(["people", "fold", "model"])["mae"].mean().unstack()
    print("MAE, years", errors.groupby("people").mean().round(2), sep="\n")
    print(
        "SE of the difference from pretrained",
        errors.sub(errors["pretrained"], axis=0).groupby("people").sem().round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main()
