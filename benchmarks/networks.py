"""Trained networks with their defaults beside logistic regression, on the five folds of 180 real brains.

python benchmarks/networks.py [model ...]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import PredefinedSplit, cross_val_score

import geosurf as gs

DATA = Path(os.environ["GEOSURF_TEST_DATA"], "thickness")


def tasks() -> dict[str, tuple[np.ndarray, np.ndarray, PredefinedSplit]]:
    table = gs.io.read_table(DATA / "planted.csv", id="ID2")
    table = table.merge(gs.io.read_table(DATA / "participants.csv", id="ID2"), on="ID2")
    paths = {"thickness": f"{DATA}/maps/{{id}}_{{hemi}}2fsaverage5_20.mgh"}
    maps, folds = gs.Cohort.from_files(table, id="ID2", maps=paths, progress=False).read(), PredefinedSplit(table.fold)
    with np.load(DATA / "subtypes.npz") as planted:
        thinning = (planted["loadings"] @ planted["factors"])[..., None]
    return {
        "ADULT": (maps, (table.ADULT == "adult").to_numpy(int), folds),
        "subtypes": (maps - thinning, (table.label == "planted").to_numpy(int), folds),
    }


if __name__ == "__main__":
    every = tasks()
    for model in sys.argv[1:] or ["linear-vertices", "spiralnet", "sunet", "gcn", "sit"]:
        for name, (X, y, folds) in every.items():
            started, classifier = time.process_time(), gs.SurfaceClassifier(model, progress=False)
            auc = cross_val_score(classifier, X, y, cv=folds, scoring="roc_auc", error_score="raise").mean()
            print(f"{model}, {name}: AUC {auc:.3f}, {(time.process_time() - started) / 5:.1f} CPU s a fit", flush=True)
