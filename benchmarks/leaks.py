"""Held-out AUC on random labels, in study designs that leak if rows are split by their ids alone. Chance is 0.5.

python benchmarks/leaks.py DATA               # each design, over ten shuffles
python benchmarks/leaks.py DATA --analysis    # the analysis with cross-fitted relevance, over 70 shuffles
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from identity import real_brains, rescans
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import geosurf as gs

PEOPLE, FOLDS = 60, 3


def designs(data: Path) -> Iterator[tuple[str, Any, gs.Mesh]]:
    """Two rows for each of ``PEOPLE`` people or families, which lie ``PEOPLE`` rows apart."""
    random, brains = np.random.default_rng(0), real_brains(data).at_order(4)
    maps, surface = brains.read(), brains.surface
    first, mean, number = maps[:PEOPLE], maps.mean(axis=0), np.tile(np.arange(PEOPLE), 2)
    twice = np.concatenate([first, rescans(maps, 0.4, random)[:PEOPLE]])
    # Twins share half of what makes them differ from the mean brain.
    twins = mean + (np.concatenate([first] * 2) + maps[PEOPLE:] - 2 * mean) / 2**0.5
    codes = [f"x{code}" for code in random.permutation(2 * PEOPLE)]

    def cohort(values: np.ndarray, ids: list[str], on: gs.Mesh = surface, **columns: Any) -> gs.Cohort:
        features = ["thickness"] if values.shape[2] == 1 else list("xyz")
        return gs.Cohort(pd.DataFrame({"scan": ids, **columns}), values.astype(np.float32), features, on, id="scan")

    visits = np.repeat(["bl", "m12"], PEOPLE)
    yield "scan ids beside a subject column", cohort(twice, codes, subject=number), surface
    yield "S1_bl, S1_m12", cohort(twice, [f"S{n}_{visit}" for n, visit in zip(number, visits, strict=True)]), surface
    yield "p1_1.long.p1", cohort(twice, [f"p{n}_{row // PEOPLE}.long.p{n}" for row, n in enumerate(number)]), surface
    yield "one scan under two ids", cohort(np.concatenate([first] * 2), codes), surface
    yield "twins beside Family_ID", cohort(twins, codes, Family_ID=number), surface
    yield "rescans under unrelated ids", cohort(twice, codes), surface
    yield "rescans in an array", twice, surface
    shapes = np.load(data / "hippocampus" / "left.npz")
    mesh, vertices = gs.Mesh(shapes["vertices"].mean(axis=0), shapes["faces"]), shapes["vertices"]
    again = np.concatenate([vertices[:PEOPLE], rescans(vertices, 0.3, random)[:PEOPLE]])
    yield "hippocampi under unrelated ids", cohort(again, codes, mesh), mesh


def held_out_auc(X: Any, surface: gs.Mesh, splitter: Any, seed: int) -> float:
    labels, scores = np.tile(np.random.default_rng(seed).permutation(PEOPLE) % 2, 2), np.empty(2 * PEOPLE)
    for train, test in splitter.split(X, labels):
        model = gs.SurfaceClassifier(surface=surface, progress=False).fit(X[train], labels[train])
        scores[test] = model.predict_proba(X[test])[:, 1]
    return roc_auc_score(labels, scores)


def mean(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


def splits(data: Path, shuffles: int) -> None:
    for name, X, surface in designs(data):
        ours = [held_out_auc(X, surface, gs.PersonSplit(FOLDS, seed), seed) for seed in range(shuffles)]
        by_row = held_out_auc(X, surface, StratifiedKFold(FOLDS, shuffle=True, random_state=0), 0)
        print(f"{name:34} {mean(ours)}   split by row: {by_row:.2f}", flush=True)


def analysis(data: Path, shuffles: int) -> None:
    brains, found = real_brains(data).at_order(3)[:120], {"nested": [], "relevance as a plain table": []}
    for seed in range(shuffles):
        labels = np.array(["CN", "AD"])[np.random.default_rng(seed).permutation(len(brains)) % 2]
        cohort = brains.assign(diagnosis=labels)
        crossfit = gs.CrossFit(gs.SurfaceClassifier(progress=False), random_state=seed).fit(cohort, "diagnosis")
        records = gs.analysis.Records.from_cohort(cohort, "diagnosis", relevance=crossfit)
        for scores, given in zip(found.values(), (records, replace(records, origin=None)), strict=True):
            reference = gs.analysis.ExplanationSpace(threshold=0, bootstrap=0, random_state=seed).fit(given).reference_
            scores.append(roc_auc_score(reference.people.diagnosis == "AD", reference.calibration.probabilities.AD))
    for name, scores in found.items():
        print(f"{name:28} {mean(scores)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--analysis", action="store_true")
    parser.add_argument("--shuffles", type=int)
    given = parser.parse_args()
    analysis(given.data, given.shuffles or 70) if given.analysis else splits(given.data, given.shuffles or 10)
