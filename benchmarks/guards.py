"""What the checks on maps catch and what they cost, on the 180 real brains under GEOSURF_TEST_DATA.

python benchmarks/guards.py [--time]
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.data import smoothness
from geosurf.models.trained import TrainedModel


def refused(action: Callable[..., object], *arguments: object) -> bool:
    try:
        action(*arguments)
    except gs.InputError:
        return True
    return False


def catches(real: gs.Cohort, planted: pd.DataFrame, pattern: np.ndarray) -> None:
    maps, folds = real.read(), planted.fold.to_numpy()
    models = [gs.SurfaceRegressor(progress=False).fit(real[folds != fold], "AGE").trained_ for fold in range(5)]
    changes = {
        "as measured": maps,
        "very ill (simulated)": maps * 0.85 * (1 - 0.4 * pattern),
        "x 1000": maps * 1000,
        "x 1.5": maps * 1.5,
        "/ 1.5": maps / 1.5,
        "+ 0.5 mm": maps + 0.5,
        "- 0.5 mm": maps - 0.5,
    }
    for name, changed in changes.items():
        cohorts = sum(refused(model.cohort_of, changed[folds == fold]) for fold, model in enumerate(models))
        people = sum(refused(models[fold].cohort_of, changed[row, None]) for row, fold in enumerate(folds))
        print(f"{name}: refused {cohorts} of 5 held-out folds, and {people} of {len(real)} people on their own")
    half = (planted.label == "planted").to_numpy()
    others = {"planted thinning": maps * (1 - planted.severity.to_numpy()[:, None, None] * pattern)}
    for smoother, fwhm in (("heat", 5), ("freesurfer", 5), ("freesurfer", 7), ("freesurfer", 10)):
        others[f"{fwhm} mm more, {smoother}"] = gs.smooth(maps, real.surface, fwhm, smoother=smoother)
    for name, other in others.items():
        cohort = gs.Cohort.from_array(np.where(half[:, None, None], other, maps))
        parts = [np.flatnonzero(folds != fold) for fold in range(5)]
        count = sum(refused(smoothness.check_smoothed_alike, cohort, rows, half[rows], "class") for rows in parts)
        print(f"One class with {name}: refused {count} of 5 training sets")


def fastest(action: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * min(times)


def costs(real: gs.Cohort, data: Path) -> None:
    model, adult = gs.SurfaceClassifier(control="minor", progress=False), (real.column("ADULT") == "adult").to_numpy()
    fit = fastest(lambda: model.fit(real, "ADULT"))
    checks = fastest(lambda: smoothness.check_smoothed_alike(real, np.arange(len(real)), adult, "ADULT"))
    checks += fastest(lambda: model.trained_.learn_value_range(real))
    once = fastest(lambda: smoothness._probe.__wrapped__(real.surface))
    print(f"fit: {fit:.0f} ms, of which the checks take {checks:.0f} ms, and {once:.0f} ms more in a first fit")
    checked = fastest(lambda: model.predict(real))
    with patch.object(TrainedModel, "cohort_of", lambda _, cohort: cohort):
        print(f"predict: {checked:.0f} ms, and {fastest(lambda: model.predict(real)):.0f} ms without the checks")
    path = next((data / "subjects/cifti").glob("*.nii"))
    ours, theirs = fastest(lambda: gs.io.read_map(path)), fastest(lambda: nib.load(path).get_fdata())
    print(f"Reading a CIFTI file: {ours:.1f} ms, and with nibabel {theirs:.1f} ms")


if __name__ == "__main__":
    if "GEOSURF_TEST_DATA" not in os.environ:
        sys.exit("Set GEOSURF_TEST_DATA to the folder of real test data.")
    folder = Path(os.environ["GEOSURF_TEST_DATA"]).resolve() / "thickness"
    paths = {"thickness": folder / "maps/{id}_{hemi}2fsaverage5_20.mgh"}
    people = gs.Cohort.from_files(folder / "participants.csv", id="ID2", maps=paths, progress=False)
    if "--time" in sys.argv:
        costs(people, folder.parent)
    else:
        sides = [gs.io.read_map(folder / f"{side}.pattern.mgh") for side in ("lh", "rh")]
        catches(people, pd.read_csv(folder / "planted.csv"), np.concatenate(sides)[:, None])
