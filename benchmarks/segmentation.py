"""The default segmenter beside its simple rival, on the five folds of the shared data or on simulated parcellations.

python benchmarks/segmentation.py lesions [FOLD …]        # needs GEOSURF_TEST_DATA
python benchmarks/segmentation.py other-lesions
python benchmarks/segmentation.py parcellation [WARP …]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import geosurf as gs
from geosurf.stats.overlap import dice_by_label

OTHER_LESIONS = {
    "small and deep": {"area": (150, 400), "depth": (0.4, 0.6)},
    "large and shallow": {"area": (1600, 4000), "depth": (0.1, 0.2)},
    "large and deep": {"area": (1600, 4000), "depth": (0.3, 0.5)},
}


def real_brains() -> tuple[gs.Cohort, Path]:
    folder = Path(os.environ["GEOSURF_TEST_DATA"], "thickness")
    maps = {"thickness": folder / "maps/{id}_{hemi}2fsaverage5_20.mgh"}
    return gs.Cohort.from_files(folder / "planted.csv", id="ID2", maps=maps, progress=False), folder


def compare(cohort: gs.Cohort, folds: np.ndarray, chosen: list[int]) -> pd.DataFrame:
    """Each model's scores over the held-out scans of the chosen folds together."""
    rows, mask = {}, cohort.surface.mask
    for model in ("z-map", "unet"):
        truth, outputs, seconds = [], [], []
        for fold in chosen:
            started = time.perf_counter()
            segmenter = gs.SurfaceSegmenter(model, progress=False).fit(cohort[folds != fold], "lesion")
            seconds.append(time.perf_counter() - started)
            truth.append(cohort[folds == fold].labels["lesion"].values)
            outputs.append(segmenter.outputs(cohort[folds == fold]))
            print(model, fold, segmenter.trained_.task.scores(truth[-1], outputs[-1]), flush=True)
        values, predicted = np.concatenate(truth), np.concatenate(outputs)
        ill = values.max(axis=1) > 0
        exact = average_precision_score(values[ill][:, mask].ravel(), predicted[ill][:, mask, 1].ravel())
        scores = segmenter.trained_.task.scores(values, predicted)
        rows[model] = {"by scikit-learn": exact, **scores, "seconds a fit": np.mean(seconds)}
    return pd.DataFrame(rows).round(3)


def lesions(*chosen: str) -> None:
    brains, folder = real_brains()
    with np.load(folder / "lesions.npz") as planted:
        cohort = gs.Cohort.from_array(brains.read()[..., 0] - planted["thinning"]).with_labels(
            "lesion", planted["mask"]
        )
    print(compare(cohort, brains.table["fold"].to_numpy(), [*map(int, chosen)] or [*range(5)]))


def other_lesions() -> None:
    """One fit on 120 brains with lesions of every kind, scored on the other 60 with each kind in turn."""
    brains, count = real_brains()[0], len(OTHER_LESIONS)
    training, new = brains[np.arange(len(brains)) % 3 > 0], brains[::3]
    parts = [
        gs.simulation.draw_lesions(training[number::count], share=0.75, fwhm=20, random_state=number, **kind)
        for number, kind in enumerate(OTHER_LESIONS.values())
    ]
    for model in ("z-map", "unet"):
        segmenter, rows = gs.SurfaceSegmenter(model, progress=False).fit(gs.Cohort.concat(parts), "lesion"), {}
        for name, kind in OTHER_LESIONS.items():
            cohort = gs.simulation.draw_lesions(new, share=1, fwhm=20, random_state=11, **kind)
            rows[name] = segmenter.trained_.task.scores(cohort.labels["lesion"].values, segmenter.outputs(cohort))
        print(model, pd.DataFrame(rows).dropna().round(3), sep="\n")


def parcellation(*warps: str) -> None:
    for warp in [*map(float, warps)] or [3.5, 7]:
        cohort = gs.simulation.warped_templates(60, warp=warp, random_state=11)
        started = time.perf_counter()
        segmenter = gs.SurfaceSegmenter(progress=False).fit(cohort[:40], "aparc")
        seconds, truth = time.perf_counter() - started, cohort[40:].labels["aparc"].values
        template = gs.simulation.warped_templates(1, warp=0).labels["aparc"].values.repeat(len(truth), axis=0)
        copied = np.nanmean(dice_by_label(truth, template, len(segmenter.classes_)))
        print(f"warp {warp}°: template {copied:.3f}, unet {segmenter.score(cohort[40:]):.3f} in {seconds:.0f} s")


if __name__ == "__main__":
    {"lesions": lesions, "other-lesions": other_lesions, "parcellation": parcellation}[sys.argv[1]](*sys.argv[2:])
