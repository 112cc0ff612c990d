"""Every attribution method on the planted task: one small model per family, explained on each of five held-out folds.

python benchmarks/real_cohorts.py
python benchmarks/faithfulness.py [--models spiral ...] [--methods lrp ...] [--keep build/faithfulness]

Mass and match are of all 90 held-out patients' maps together; the other figures are means over ``--scans`` patients
of each fold. The settings were chosen on another pattern, with other labels and another split. The learned models see
the maps at order 4, so that two cores can train them.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.attribution.patterns import read_pattern

SHORT = {"max_epochs": 15, "learning_rate": 4e-3, "validation_fraction": 0, "precision": "fp32"}
SPARSE = {"head": "sparse-linear", **SHORT}
MODELS: dict[str, dict[str, Any]] = {
    "xsit-mix": {"model": "xsit-mix"},
    "spiral": {"backbone": "spiral", "options": {"channels": [8, 8], "sparsity": 0.12}, **SPARSE},
    "gcn": {"backbone": "gcn", "options": {"channels": [8, 8], "sparsity": 0.07}, **SPARSE},
    "sit": {"backbone": "sit", "width": 16, "depth": 1, "options": {"grid": 1, "sparsity": 0.25}, **SPARSE},
    "spherical": {"backbone": "spherical", "options": {"channels": [4, 4, 8], "sparsity": 0.25}, **SPARSE},
    "xsit": {"model": "xsit", "width": 32, "depth": 1, "options": {"grid": 1}, **SHORT},
    "spiral+linear": {"model": "spiralnet", "options": {"channels": [8, 8]}, **SHORT},
    "spherical+linear": {"model": "sunet", "options": {"channels": [4, 4, 8]}, **SHORT},
    **{
        f"{name}+linear": {"model": name, "options": {"channels": [8, 8]}, **SHORT}
        for name in ("gcn", "chebnet", "monet")
    },
    "ms-sit+linear": {"model": "ms-sit", "width": 16, "depth": 1, **SHORT},
    "sit+linear": {"model": "sit", "width": 16, "depth": 1, "options": {"grid": 1}, **SHORT},
}


def fold_models(name: str, cohort: gs.Cohort, keep: Path) -> list[gs.SurfaceClassifier]:
    folders = [keep / f"{name}-{fold}" for fold in range(5)]
    for fold, folder in enumerate(folders):
        if not folder.exists():
            train = cohort[(cohort.table["fold"] != fold).to_numpy()]
            gs.SurfaceClassifier(**MODELS[name], progress=False).fit(train, "label").save(folder)
    return [gs.load(folder).set_params(progress=False) for folder in folders]


def measure(models: list[Any], patients: list[gs.Cohort], method: str, pattern: Any, scans: int) -> pd.Series:
    pairs = list(zip(models, patients, strict=True))
    maps = np.vstack([model.explain(held_out, method).maps for model, held_out in pairs])
    row = pd.concat([gs.attribution.faithfulness(*pair, [method], scans=scans).table for pair in pairs]).mean()
    return pd.Series({"mass": gs.attribution.mass(maps, pattern), "match": gs.attribution.match(maps, pattern), **row})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohort", default="build/cohorts/planted-smoothed")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--methods", nargs="+", default=gs.attribution.list_methods())
    parser.add_argument("--scans", type=int, default=2)
    parser.add_argument("--keep", type=Path, default=Path("build/faithfulness"), help="where the models are kept")
    given = parser.parse_args()
    planted = gs.Cohort.open(given.cohort)
    for name in given.models:
        cohort = planted if name == "xsit-mix" else planted.at_order(4)
        pattern = read_pattern(os.environ["GEOSURF_TEST_DATA"] + "/thickness/{hemi}.pattern.mgh", cohort.surface)
        models = fold_models(name, cohort, given.keep)
        tests = [cohort[(cohort.table["fold"] == fold).to_numpy()] for fold in range(5)]
        ill = [(test.table["label"] == "planted").to_numpy() for test in tests]
        auc = np.mean([roc_auc_score(ill[k], models[k].predict_proba(tests[k])[:, 1]) for k in range(5)])
        print(f"{name}: AUC {auc:.2f}", flush=True)
        for method in given.methods:
            try:
                row = measure(models, [tests[k][ill[k]] for k in range(5)], method, pattern, given.scans)
            except gs.InputError as error:
                print(f"  {method:21}{error}")
            else:
                print(f"  {method:21}" + "  ".join(f"{key} {value:.3f}" for key, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
