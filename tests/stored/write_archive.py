"""Store a tiny simulated cohort and models of it in today's formats, with the results that they give.

python tests/stored/write_archive.py tests/stored/models_N.tar.xz

Run it when a format's version rises. Archives of earlier versions stay as they are.
"""

import sys
import tarfile
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np

import geosurf as gs
from geosurf.backbones.base import BACKBONES

SMALL = {"width": 8, "depth": 1, "channels": [4, 4]}


def estimators(cohort):
    """Every backbone and every head at least once, and the options that change what is stored."""
    brief = {"max_epochs": 5, "learning_rate": 1e-2, "precision": "fp32", "progress": False}
    for backbone, head in zip(gs.list_backbones(), cycle(gs.list_heads())):
        options = {name: value for name, value in SMALL.items() if name in BACKBONES.options(backbone)}
        yield f"{backbone}.{head}", gs.SurfaceClassifier(backbone=backbone, head=head, options=options, **brief)
    yield "xsit", gs.SurfaceClassifier("xsit", width=8, depth=1, **brief)
    yield "adjusted", gs.SurfaceClassifier(adjust=["age", "sex"], progress=False)
    yield "regression", gs.SurfaceRegressor(progress=False)
    mesh = gs.Mesh(cohort.surface.vertices, cohort.surface.faces)
    yield "own-mesh", gs.SurfaceClassifier("spiralnet", options={"channels": [4, 4]}, surface=mesh, **brief)


def results(estimator, cohort):
    scans = cohort[::8] if isinstance(estimator.trained_.net.surface, gs.Cortex) else cohort[::8].read()
    return {"outputs": estimator.trained_.predict(scans), "maps": estimator.explain(scans).maps}


def write(folder):
    cohort = gs.simulate({"CN": 14, "AD": 10}, order=2, scans=2, seed=0).cohort
    cohort.save(folder / "cohort")
    expected = {"cohort.means": cohort.read().mean(axis=1)}
    for name, estimator in estimators(cohort):
        y = cohort.column("age" if name == "regression" else "diagnosis")
        estimator.fit(cohort.read() if estimator.surface else cohort, y, cohort.ids).save(folder / "runs" / name)
        expected |= {f"{name}.{key}": values for key, values in results(estimator, cohort).items()}
    folds = gs.CrossFit(gs.SurfaceClassifier(progress=False), n_splits=2).fit(cohort, "diagnosis")
    folds.save(folder / "crossfit")
    np.savez(folder / "expected.npz", **expected, relevance=folds.relevance_)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            archive.add(scratch, ".", filter=anonymous)
