"""The shares of a whole ``fit`` that go to reading scans and to projecting prototypes.

python benchmarks/shares.py [--order 6] [--scans 20] [xsit sit-net spiralnet gcn]

Each preset has its full size and its own recipe, and reads a stored, simulated cohort with three features.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import geosurf as gs
import geosurf.training.fit
from geosurf.heads.base import HEADS
from geosurf.models.presets import preset
from geosurf.models.trained import TrainedModel


def timed(function: Callable[..., Any], spent: Counter[str], name: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        spent[name] += time.perf_counter() - started
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["xsit", "sit-net", "spiralnet", "gcn"])
    parser.add_argument("--order", type=int, default=6)
    parser.add_argument("--scans", type=int, default=20)
    given = parser.parse_args()
    sizes = dict.fromkeys(["CN", "AD"], given.scans // 2)
    with tempfile.TemporaryDirectory() as scratch:
        gs.simulate(sizes, order=given.order, features=["thickness", "curv", "sulc"]).cohort.save(Path(scratch, "c"))
        cohort = gs.Cohort.open(Path(scratch, "c"))
        for model in given.models:
            spent: Counter[str] = Counter()
            head = HEADS.get(preset(model).head)
            clf = gs.SurfaceClassifier(model, recipe="published", patience=1000, progress=False)
            with (
                patch.object(TrainedModel, "read", timed(TrainedModel.read, spent, "reading")),
                patch.object(head, "before_scoring", timed(head.before_scoring, spent, "projection")),
            ):
                timed(clf.fit, spent, "fit")(cohort, "diagnosis")
            shares = (f"{name} {spent[name] / spent['fit']:5.1%}" for name in ("reading", "projection"))
            print(f"{model:11}{spent['fit']:6.1f} s", *shares, sep="   ", flush=True)


if __name__ == "__main__":
    main()
