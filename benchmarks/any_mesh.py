"""Time patches on large meshes, and the commands from 277 real mesh files to both reports."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

import geosurf as gs
from geosurf.simulation.shapes import write_posed

COMMANDS = [
    "prepare participants.csv --mesh shapes/{id}.ply --structure hippocampus --out cohort",
    "train cohort --target group --classes control,ipsilateral --out run",
    "report run cohort --out reports",
]


def patches() -> None:
    """On a hilly sheet whose vertices lie, and are numbered, at random."""
    gs.create_model("xsit", surface=gs.Icosphere(1).replace(), in_channels=1, num_classes=2)
    for count in (10_000, 40_000, 160_000, 640_000):
        flat = np.random.default_rng(0).random((count, 2))
        sheet, times = gs.Mesh(np.c_[flat, np.sin(9 * flat).prod(axis=1) / 5], Delaunay(flat).simplices), []
        for model in ("xsit", "ms-sit", "xsit-local") if count == 160_000 else ():
            mesh, started = sheet.replace(), time.perf_counter()
            gs.create_model(model, surface=mesh, in_channels=1, num_classes=2)
            times.append(f"all of {model} {time.perf_counter() - started:.2f} s")
        for levels in (4, 2):
            mesh, started = sheet.replace(), time.perf_counter()
            found = len(mesh.patches(mesh.finest_grid - levels))
            times.append(f"{found:,} patches {time.perf_counter() - started:.2f} s")
        print(f"{count:,} vertices: {'; '.join(times)}", flush=True)


def commands(data: Path) -> None:
    table, left = pd.read_csv(data / "participants.csv"), np.load(data / "left.npz")
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "participants.csv"), index=False)
        write_posed(left["vertices"], left["faces"], table.id, Path(folder, "shapes"), seed=0)
        for command in COMMANDS:
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "geosurf", *command.split()], cwd=folder, check=True, capture_output=True
            )
            print(f"geosurf {command.split()[0]}: {time.perf_counter() - started:.1f} s", flush=True)


if __name__ == "__main__":
    patches()
    commands(Path(os.environ["GEOSURF_TEST_DATA"], "hippocampus"))
