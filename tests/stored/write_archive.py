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
from geosurf.simulation.shapes import simulate_shapes

SMALL = {"width": 8, "depth": 1, "channels": [4, 4]}


def estimators(cohort):
    """Every backbone and every head at least once, and the options that change what is stored."""
    brief = {"max_epochs": 5, "learning_rate": 1e-2, "precision": "fp32", "progress": False}
    for backbone, head in zip(gs.list_backbones(), cycle(gs.list_heads())):
        options = {name: value for name, value in SMALL.items() if name in BACKBONES.options(backbone)}
        yield f"{backbone}.{head}", gs.SurfaceClassifier(backbone=backbone, head=head, options=options, **brief)
    yield "linear", gs.SurfaceClassifier("xsit-local", progress=False)
    yield "xsit", gs.SurfaceClassifier("xsit", width=8, depth=1, **brief)
    yield "adjusted", gs.SurfaceClassifier(adjust=["age", "sex"], progress=False)
    yield "regression", gs.SurfaceRegressor(progress=False)
    mesh = gs.Mesh(cohort.surface.vertices, cohort.surface.faces)
    yield "own-mesh", gs.SurfaceClassifier("spiralnet", options={"channels": [4, 4]}, surface=mesh, **brief)


def results(estimator, cohort):
    scans = cohort[::8] if isinstance(estimator.trained_.net.surface, gs.Cortex) else cohort[::8].read()
    return {"outputs": estimator.trained_.predict(scans), "maps": estimator.explain(scans).maps}


def other_kinds(cohort, scratch):
    """The other tasks and surfaces: a name, a fitted estimator, and some scans for it."""
    quiet = {"precision": "fp32", "progress": False}
    timed = cohort.assign(time=2 * cohort.column("mmse"), event=cohort.column("mmse") < 29)
    yield "survival", gs.SurfaceSurvival(covariates=["age", "sex"], **quiet).fit(timed, ["time", "event"]), timed
    yield "several", gs.SurfaceRegressor(**quiet).fit(cohort, ["age", "mmse"]), cohort
    encoder = gs.SurfaceEncoder(max_epochs=3, options={"rank": 2, "width": 4}, **quiet).fit(cohort)
    yield "encoder", encoder, cohort
    yield "tuned", gs.SurfaceClassifier(init=encoder, freeze=True, **quiet).fit(cohort, "diagnosis"), cohort
    baseline = gs.LinearClassifier("regions", **quiet).fit(cohort, "diagnosis")
    yield "adapted", baseline.adapt(cohort[cohort.column("diagnosis") == "CN"]), cohort
    lesions = gs.simulation.draw_lesions(gs.simulate({"CN": 16}, order=3).cohort)
    yield "lesions", gs.SurfaceSegmenter(max_epochs=2, **quiet).fit(lesions, "lesion"), lesions
    shapes = gs.Cohort.from_files(simulate_shapes(scratch, 8, 8), meshes="shapes/{id}.ply", progress=False)
    yield "shapes", gs.SurfaceClassifier(**quiet).fit(shapes, "group"), shapes
    table = gs.Cohort.from_files(cohort.table.join(cohort.regions), progress=False)
    yield "table", gs.SurfaceClassifier(**quiet).fit(table, "diagnosis"), table


def statistics(folder, cohort):
    """What the stored norms and the stored analysis say of some scans."""
    person = gs.analysis.ExplanationSpace.load(folder / "analysis").explain(cohort[:1])
    z = gs.stats.Norms.load(folder / "norms").transform(cohort[::8])
    return {"z": z, "w_scores": person.w_scores.volume.dropna(), "probabilities": person.probabilities}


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
    with tempfile.TemporaryDirectory() as scratch:
        for name, estimator, scans in other_kinds(cohort, Path(scratch, "shapes")):
            estimator.save(folder / "kinds" / name / "run")
            scans[::8].save(folder / "kinds" / name / "cohort")
            expected[f"{name}.predicted"] = estimator.outputs(scans[::8])
    gs.stats.Norms().fit(cohort[cohort.column("diagnosis") == "CN"], ["age"]).save(folder / "norms")
    larger = gs.simulate({"CN": 20, "AD": 12}, order=2, seed=1).cohort
    gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(larger).save(folder / "analysis")
    expected |= statistics(folder, cohort)
    np.savez(folder / "expected.npz", **expected, relevance=folds.relevance_)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            archive.add(scratch, ".", filter=anonymous)
