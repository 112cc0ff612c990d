"""Time and peak memory of every feature, from the shell and from Python, on a small and a large simulated cohort.

python benchmarks/features.py [--people 100 1000] [--peers]

The shell's times include starting Python; Python's are of the same steps once the libraries are loaded. ``--peers``
then runs the scripts that time single parts beside their peers, which takes about half an hour on two cores.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEERS = [
    "resampling.py",
    "layers.py",
    "convolutional.py",
    "sit.py",
    "attribution.py lrp",
    "attribution.py occlusion",
    "analysis.py",
    "reports.py figure",
]
SHELL = {
    "prepare": "prepare study/participants.csv --subjects-dir study/subjects --visits study/visits.csv --out cohort",
    "train": "train cohort --target diagnosis --classes CN,AD --out run",
    "predict": "predict run cohort --out predictions.csv",
    "explain": "explain run cohort --out explanations",
    "analyze": "analyze cohort --run run --out analysis",
    "report": "report run cohort --analysis analysis --out reports",
}
PYTHON = {
    "prepare": "cohort = gs.Cohort.from_files('study/participants.csv', subjects_dir='study/subjects', "
    "visits='study/visits.csv')",
    "train": "clf = gs.SurfaceClassifier(classes=['CN', 'AD']).fit(cohort, 'diagnosis')",
    "predict": "clf.predict_proba(cohort)",
    "explain": "clf.explain(cohort)",
    "analyze": "folds = gs.CrossFit(clf).fit(cohort); "
    "space = gs.analysis.ExplanationSpace().fit(gs.analysis.Records.from_cohort(cohort, relevance=folds))",
    "report": "gs.report.write_reports('run', cohort, 'again', analysis=space, crossfit=folds)",
}


def process(*arguments: str) -> tuple[float, float]:
    """Seconds and peak resident megabytes of a new Python process."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(arguments)}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def geosurf(command: str) -> tuple[float, float]:
    return process("-m", "geosurf", *command.split())


def start_up() -> None:
    process("-c", "import geosurf as gs; gs.Cohort.open('cohort')[0].save('one')")
    jobs = {
        "import geosurf": ["-c", "import geosurf"],
        "geosurf --help": ["-m", "geosurf", "--help"],
        "import torch": ["-c", "import torch"],
        "predict one patient": ["-m", "geosurf", "predict", "run", "one", "--out", "one.csv", "--overwrite"],
    }
    for name, arguments in jobs.items():
        print("{:22}{:6.2f} s {:6.0f} MB".format(name, *min(process(*arguments) for _ in range(3))), flush=True)


def in_python() -> dict[str, tuple[float, float]]:
    """Seconds and the growth of private memory."""
    import geosurf as gs
    from geosurf.benchmark.usage import measured

    for package in (gs, gs.analysis, gs.report):
        for name in package.__all__:
            getattr(package, name)
    names, found = {"gs": gs}, {}
    for step, code in PYTHON.items():
        with measured() as usage:
            exec(code, names)
        found[step] = usage["seconds"], usage["memory_mb"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--peers", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        shell = {}
        # All processes first: a child's peak memory starts from its parent's size.
        for people in given.people:
            (folder := Path(scratch, str(people))).mkdir()
            with contextlib.chdir(folder):
                geosurf(
                    f"simulate --cn {people * 4 // 10} --mci {people // 5} --ad {people * 3 // 10} --ftd {people // 10}"
                )
                shell[people] = {step: geosurf(command) for step, command in SHELL.items()}
                if len(shell) == 1:
                    start_up()
        for people in given.people:
            print(f"\n{people:,} people on fsaverage5: the shell, then Python")
            with contextlib.chdir(Path(scratch, str(people))):
                for step, python in in_python().items():
                    print(
                        "{:10}{:7.2f} s {:6.0f} MB {:9.2f} s {:6.0f} MB".format(step, *shell[people][step], *python),
                        flush=True,
                    )
    for script in PEERS if given.peers else []:
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, *script.split()], cwd=Path(__file__).parent, check=True)


if __name__ == "__main__":
    main()
