"""The speed of a four-view ico6 figure beside nilearn's plot_surf, and the speed and size of a person's report.

python benchmarks/reports.py figure   # each in a new process: the first figure, imports apart, and a later one
python benchmarks/reports.py person   # a simulated cohort on fsaverage6, the default model and its analysis
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import numpy as np

import geosurf as gs


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def with_geosurf(values: np.ndarray) -> Callable[[], None]:
    plot = gs.report.plot_surface
    return lambda: plot(values, units="mm").savefig(BytesIO(), format="png")


def with_nilearn(values: np.ndarray) -> Callable[[], None]:
    """The same four views and colour bar, at the same size. Loading the mesh is left out of its time."""
    from matplotlib.figure import Figure
    from nilearn.plotting import plot_surf

    points, faces = np.split(gs.Cortex(6).geometry("inflated").vertices, 2), gs.Icosphere(6).faces

    def draw() -> None:
        figure = Figure(figsize=(9, 2.4), dpi=150)
        views = [(0, "left", "lateral"), (0, "left", "medial"), (1, "right", "medial"), (1, "right", "lateral")]
        for place, (side, hemisphere, view) in enumerate(views, 1):
            axes = figure.add_subplot(1, 4, place, projection="3d")
            mesh, own = (points[side].copy(), faces), np.split(values, 2)[side]
            plot_surf(mesh, own, hemi=hemisphere, view=view, axes=axes, figure=figure, colorbar=place == 4)
        figure.savefig(BytesIO(), format="png")

    return draw


def one_library(name: str) -> None:
    values, made = np.random.default_rng(0).normal(2.5, 0.3, 81_924), []
    imports = seconds(lambda: made.append({"geosurf": with_geosurf, "nilearn": with_nilearn}[name](values)))
    print(imports, seconds(made[0]), seconds(made[0]))


def figure() -> None:
    ours, theirs = (
        np.array(subprocess.check_output([sys.executable, __file__, name], text=True).split(), dtype=float)
        for name in ("geosurf", "nilearn")
    )
    for words, parts in (("first figure with imports", [0, 1]), ("first figure", [1]), ("later figure", [2])):
        mine, peer = ours[parts].sum(), theirs[parts].sum()
        print(f"{words}, to PNG: geosurf {mine:.2f} s, nilearn {peer:.2f} s, {peer / mine:.1f}x")


def person() -> None:
    cohort = gs.simulate({"CN": 60, "MCI": 20, "AD": 40, "FTD": 20}, order=6, effect=1.5).cohort
    model = gs.SurfaceClassifier(classes=["CN", "AD", "FTD"]).fit(cohort, "diagnosis")
    crossfit = gs.CrossFit(model, n_splits=3).fit(cohort)
    space = gs.analysis.ExplanationSpace(bootstrap=0).fit(gs.analysis.Records.from_cohort(cohort, relevance=crossfit))
    write = gs.report.person_report
    with tempfile.TemporaryDirectory() as folder:
        for id in cohort.ids[cohort.table.diagnosis == "AD"][:4]:
            file = Path(folder) / f"{id}.html"
            took = seconds(
                lambda id=id, file=file: write(model, cohort, id, analysis=space, crossfit=crossfit).save(file)
            )
            print(f"simulated {id}: {took:.2f} s, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    (job,) = sys.argv[1:]
    {"figure": figure, "person": person}.get(job, lambda: one_library(job))()
