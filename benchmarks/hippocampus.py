"""Shapes as input, on real disease: the left hippocampus of 277 people with and without temporal lobe epilepsy.

Writes each as a mesh file in a random pose, prepares build/cohorts/hippocampus for suites/hippocampus.toml, and
measures what a suite can't: whether poses and numbering matter, and whether a planted dent is found.

    python benchmarks/hippocampus.py [model ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_score

import geosurf as gs
from geosurf.simulation.shapes import dent_pattern, displaced, write_posed

DATA = Path(os.environ["GEOSURF_TEST_DATA"], "hippocampus")
TABLE, LEFT = pd.read_csv(DATA / "participants.csv"), dict(np.load(DATA / "left.npz"))
DENTS = [(0.07, 0.02), (0.1, 0.02), (0.15, 0.02)]
"""Each dent's SD and depth, as shares of the root of the surface's area, which is about 45 mm."""


def prepared(table: pd.DataFrame, shapes: np.ndarray, faces: np.ndarray, seed: int) -> gs.Cohort:
    with tempfile.TemporaryDirectory() as folder:
        write_posed(shapes, faces, table.id, Path(folder), seed)
        return gs.Cohort.from_files(table, meshes=f"{folder}/{{id}}.ply", structure="hippocampus", progress=False)


def fits(cohort: gs.Cohort, model: str | None, seed: int = 0) -> list[tuple[gs.SurfaceClassifier, np.ndarray]]:
    """For each of the table's folds, a model of the other four and the fold's rows."""
    folds = PredefinedSplit(cohort.table.fold).split()
    classifier = {"control": "control", "random_state": seed, "progress": False}
    return [(gs.SurfaceClassifier(model, **classifier).fit(cohort[train], "group"), test) for train, test in folds]


def probabilities(fitted: list[tuple[gs.SurfaceClassifier, np.ndarray]], cohort: gs.Cohort) -> np.ndarray:
    found = np.empty(len(cohort))
    for each, test in fitted:
        found[test] = each.prediction_table(cohort[test]).filter(like="p_").drop(columns="p_control").iloc[:, 0]
    return found


def auc(cohort: gs.Cohort, found: np.ndarray) -> float:
    """The mean over folds."""
    folds = cohort.table.assign(found=found).groupby("fold")
    return np.mean([roc_auc_score(fold.group != "control", fold.found) for _, fold in folds])


def match(maps: np.ndarray, pattern: np.ndarray) -> float:
    return np.corrcoef(maps, pattern)[0, 1]


def dents(model: str | None, places: int = 4) -> None:
    """Half of the controls get a dent, at several places in turn. Explanations are of held-out people."""
    random, controls = np.random.default_rng(0), (TABLE.group == "control").to_numpy()
    own = [gs.Mesh(points, LEFT["faces"]) for points in LEFT["vertices"][controls]]
    mean = gs.Mesh(LEFT["vertices"][controls].mean(axis=0), LEFT["faces"])
    for width, depth in DENTS:
        results = []
        for centre in random.choice(mean.n_vertices, places):
            pattern, dented = dent_pattern(mean, centre, width), random.permutation(len(own)) % 2 == 1
            depths = dented * random.uniform(0.5, 1.5, len(own)) * depth * np.sqrt(mean.vertex_areas.sum())
            shapes = np.array([displaced(mesh, -each * pattern) for mesh, each in zip(own, depths, strict=True)])
            table = TABLE[controls].assign(group=np.where(dented, "dented", "control"))
            cohort = prepared(table, shapes, mean.faces, seed=0)
            fitted, outward = fits(cohort, model), cohort.read()[..., 0]
            maps = np.vstack([each.explain(cohort[test[dented[test]]]).maps for each, test in fitted])
            t = np.abs(outward[dented].mean(axis=0) - outward[~dented].mean(axis=0)) / outward.std(axis=0)
            found = auc(cohort, probabilities(fitted, cohort))
            results.append((found, match(np.abs(maps).mean(axis=0), pattern), match(t, pattern)))
        (found, ours, rival), least = np.mean(results, axis=0), np.min(results, axis=0)[1]
        print(f"  dent of SD {width}: AUC {found:.3f}, match {ours:.2f} (least {least:.2f}); a t-map's {rival:.2f}")


def main(models: list[str | None]) -> None:
    everyone = prepared(TABLE, LEFT["vertices"], LEFT["faces"], seed=0)
    everyone.save("build/cohorts/hippocampus", overwrite=True)
    rows, old = (TABLE.group != "contralateral").to_numpy(), np.random.default_rng(0).permutation(1002)
    cohort, moved = everyone[rows], prepared(TABLE[rows], LEFT["vertices"][rows], LEFT["faces"], seed=1)
    renumbered = prepared(TABLE[rows], LEFT["vertices"][rows][:, old], old.argsort()[LEFT["faces"]], seed=2)
    folds = PredefinedSplit(cohort.table.fold)
    volume = cross_val_score(LogisticRegression(), cohort.regions, cohort.table.group, cv=folds, scoring="roc_auc")
    print(f"The volume alone: AUC {volume.mean():.3f}")
    for model in models:
        fitted = fits(cohort, model)
        found = probabilities(fitted, cohort)
        print(f"{model or 'The default model'}: AUC {auc(cohort, found):.4f}")
        print(f"  in other poses, probabilities change by {np.abs(probabilities(fitted, moved) - found).max():.0e}")
        for name, other, seed in (("another seed", cohort, 1), ("renumbered vertices", renumbered, 0)):
            print(f"  with {name}: AUC {auc(other, probabilities(fits(other, model, seed), other)):.3f}")
        if model in (None, "xsit-mix", "xsit-local"):
            dents(model)


if __name__ == "__main__":
    main(sys.argv[1:] or [None])
