"""Time and private memory of preparing many people at order 6 with three features, and of one epoch on them.

python benchmarks/large_cohort.py 2500 10000            # 1 MB of disk a person, in the temporary folder
python benchmarks/large_cohort.py 2500 10000 --epoch
python benchmarks/large_cohort.py 40 --native           # through each person's sphere.reg

People are links to twenty made-up brains, so input files come from the system's cache and not from a disk.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import psutil
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.anatomy.templates import template

FEATURES, BRAINS = ("thickness", "curv", "sulc"), 20
EPOCH = """
import sys, geosurf as gs
model = gs.SurfaceClassifier(model="sit", options={"width": 16, "depth": 1, "grid": 1}, max_epochs=1, random_state=0)
model.fit(gs.Cohort.open(sys.argv[1]), "diagnosis")
"""


def write_brains(folder: Path, *, native: bool) -> None:
    rng, order = np.random.default_rng(0), 7 if native else 6
    sphere = gs.Icosphere(order)
    turned = gs.Mesh(100 * sphere.vertices @ Rotation.random(rng=rng).as_matrix(), sphere.faces)
    onto_native = gs.Resampler(sphere, turned) if native else None
    for brain in range(BRAINS):
        (surf := folder / f"brain{brain}" / "surf").mkdir(parents=True)
        for name in FEATURES:
            mean = template(name, order)
            sides = (mean * rng.normal(1, 0.05, len(mean)) * gs.Cortex(order).mask).reshape(2, -1)
            for hemi, values in zip(("lh", "rh"), sides, strict=True):
                if onto_native:
                    gs.io.write_map(onto_native(values, values != 0, fill=0), surf / f"{hemi}.{name}")
                    nib.freesurfer.write_geometry(surf / f"{hemi}.sphere.reg", turned.vertices, turned.faces)
                else:
                    gs.io.write_map(values, surf / f"{hemi}.{name}.fwhm0.fsaverage6.mgh")


def report(title: str, people: int, *arguments: object) -> None:
    """Run Python, and sample the memory that belongs to it and its children alone (USS)."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(part.memory_full_info().uss for part in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{title} failed")
    print(
        f"{title:8} {people:7,} people {seconds:7.1f} s {1000 * seconds / people:7.1f} ms each {peak / 1e6:6.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int, nargs="+")
    parser.add_argument("--epoch", action="store_true")
    parser.add_argument("--native", action="store_true")
    parser.add_argument("--jobs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_brains(folder, native=options.native)
        (subjects := folder / "subjects").mkdir()
        for person in range(max(options.people)):
            (subjects / f"sub-{person}").symlink_to(folder / f"brain{person % BRAINS}")
        for people in options.people:
            rows = (f"sub-{person},{('CN', 'AD')[person % 2]}\n" for person in range(people))
            (table := folder / "people.csv").write_text("id,diagnosis\n" + "".join(rows))
            with tempfile.TemporaryDirectory(dir=folder) as out:
                jobs = ["--jobs", options.jobs] if options.jobs else []
                report(
                    "prepare",
                    people,
                    "-m",
                    "geosurf",
                    "prepare",
                    table,
                    "--subjects-dir",
                    subjects,
                    "--out",
                    f"{out}/cohort",
                    *jobs,
                )
                if options.epoch:
                    report("epoch", people, "-c", EPOCH, f"{out}/cohort")


if __name__ == "__main__":
    main()
