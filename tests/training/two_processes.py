"""What each process runs under torchrun in test_fit.py."""

import os

import numpy as np
import torch

import geosurf as gs
from geosurf.cli.app import app
from geosurf.heads import psp

rank, cohort = os.environ["RANK"], gs.Cohort.open("cohort")
project = psp.nearest_patches


def watched(examples, *rest):
    np.save(f"seen{rank}", torch.cat([rows for _, _, rows in examples]))
    return project(examples, *rest)


for name, size in {"xsit": {"width": 16, "depth": 1}, "sunet": {"channels": [8, 8]}}.items():
    clf = gs.SurfaceClassifier(name, options=size, max_epochs=3, batch_size=4, recipe="published", device="cpu").fit(
        cohort, "diagnosis"
    )
    np.save(f"{name}{rank}", clf.predict_proba(cohort))

psp.nearest_patches = watched
command = "train cohort --target diagnosis --model xsit --width 16 --depth 1 --epochs 6 --precision fp32 --device cpu"
command += " --recipe published"
app(command.split(), standalone_mode=False)
