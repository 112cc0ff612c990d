"""Does an explanation unlike the usual one point to a wrong prediction, as X-SiT's section 3.4 proposes?

python benchmarks/cue.py [xsit]   # five-fold cross-fitting of the default model, or of a small X-SiT

The real tasks need GEOSURF_TEST_DATA.
"""

import os
import sys
import tempfile
from pathlib import Path

from real_cohorts import build

import geosurf as gs


def measure(name: str, cohort: gs.Cohort, target: str, model: gs.SurfaceClassifier) -> None:
    crossfit = gs.CrossFit(model).fit(cohort, target)
    truth = crossfit.probabilities_.columns.get_indexer(crossfit.observed_)
    cue = gs.report.Cue.fit(crossfit.relevance_, crossfit.probabilities_, truth)
    print(
        f"{name}: {cue.errors} of {cue.people} wrong; AUC of the departure {cue.auc:.2f} (p = {cue.p:.2g}), of a low "
        f"probability {cue.probability_auc:.2f}; {'shown' if cue.works else 'not shown'}",
        flush=True,
    )


if __name__ == "__main__":
    small = {"model": "xsit", "width": 32, "depth": 1, "max_epochs": 20} if sys.argv[1:] == ["xsit"] else {}
    measure("simulated AD", gs.simulate({"CN": 120, "AD": 80}).cohort, "diagnosis", gs.SurfaceClassifier(**small))
    with tempfile.TemporaryDirectory() as folder:
        build(Path(os.environ["GEOSURF_TEST_DATA"]).resolve() / "thickness", Path(folder))
        for name, target, control in (
            ("planted-smoothed", "label", None),
            ("mixed-smoothed", "label", None),
            ("real", "ADULT", "minor"),
        ):
            cohort = gs.Cohort.open(Path(folder) / name)
            measure(f"{name} {target}", cohort, target, gs.SurfaceClassifier(control=control, **small))
