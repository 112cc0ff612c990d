"""Time and peak memory of every feature, from the shell and from Python, on a small and a large simulated cohort.

python benchmarks/features.py [--people 100 1000] [--steps glm train ...] [--peers]

The maps are on fsaverage5. The default model needs no epochs, and a step that trains a network says how many it has.
The shell's figures include starting Python and writing the results, and its memory is the whole process's peak.
Python's are of the library's call once geosurf's modules are loaded, and its memory is the growth.
``--peers`` then runs the scripts that time single parts beside their peers, which takes half an hour on two cores.
"""

import argparse
import contextlib
import importlib
import os
import pkgutil
import re
import shlex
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
PRELUDE = (
    "import geosurf as gs; from geosurf.simulation.shapes import simulate_shapes; read = gs.Cohort.open; "
    "prepare = gs.Cohort.from_files; Space = gs.analysis.ExplanationSpace; Records = gs.analysis.Records; "
)
# What no command makes, and the Python that writes it. It is not timed.
INPUTS = {
    "beans": "simulate_shapes('beans', {CN} + {MCI}, {AD} + {FTD})",
    "lesions": "gs.simulation.draw_lesions(read('cohort')).save('lesions')",
    "followed": "people = read('cohort'); end = people.follow_up.groupby(people.id_column).last().loc[people.ids]; "
    "people.assign(time=end.months.values + 1, event=end.cdr.values > people.table.cdr.values).save('followed')",
    "one": "read('cohort')[0].save('one')",
    "others": "gs.simulate(dict(CN={CN}, MCI={MCI}, AD={AD}, FTD={FTD}), seed=1).cohort.save('others')",
    "suite.toml": "print('seeds = 1', '[tasks.AD]', 'cohort = \"cohort\"', 'target = \"diagnosis\"', "
    "'classes = [\"CN\", \"AD\"]', '[models]', 'xsit-mix = {{}}', sep='\\n', file=open('suite.toml', 'w'))",
}
# Each step's command, and the same in Python. A step comes after those whose --out it reads.
STEPS = {
    "simulate": (
        "simulate --cn {CN} --mci {MCI} --ad {AD} --ftd {FTD} --out study",
        "gs.simulate(dict(CN={CN}, MCI={MCI}, AD={AD}, FTD={FTD}))",
    ),
    "prepare, FreeSurfer folders": (
        "prepare study/participants.csv --subjects-dir study/subjects --visits study/visits.csv --out cohort",
        "prepare('study/participants.csv', subjects_dir='study/subjects', visits='study/visits.csv')",
    ),
    "prepare, meshes of 642 vertices": (
        "prepare beans/participants.csv --mesh shapes/{{id}}.ply --out aligned",
        "prepare('beans/participants.csv', meshes='shapes/{{id}}.ply')",
    ),
    "prepare, regional tables": (
        "prepare study/participants.csv --stats study/subjects/{{id}}/stats --out regional",
        "prepare('study/participants.csv', stats='study/subjects/{{id}}/stats')",
    ),
    "train, classes": (
        "train cohort --target diagnosis --classes CN,AD --out run",
        "gs.SurfaceClassifier(classes=['CN', 'AD']).fit(read('cohort'), 'diagnosis')",
    ),
    "train, with covariates and adjusted for site": (
        "train cohort --target diagnosis --classes CN,AD --covariates age,sex --adjust site --out adjusted",
        "gs.SurfaceClassifier(classes=['CN', 'AD'], covariates=['age', 'sex'], adjust=['site'])"
        ".fit(read('cohort'), 'diagnosis')",
    ),
    "train, subtypes": (
        "train cohort --target diagnosis --classes CN,ill=AD+FTD --out kinds",
        "gs.SurfaceClassifier(classes=dict(CN='CN', ill=['AD', 'FTD'])).fit(read('cohort'), 'diagnosis')"
        ".predict_subtype(read('others'))",
    ),
    "train, two numbers": (
        "train cohort --target age,mmse --out numbers",
        "gs.SurfaceRegressor().fit(read('cohort'), ['age', 'mmse'])",
    ),
    "train, survival": (
        "train followed --task survival --target time,event --out risks",
        "gs.SurfaceSurvival().fit(read('followed'), ['time', 'event'])",
    ),
    "train, vertex labels, 1 epoch": (
        "train lesions --target lesion --epochs 1 --out finder",
        "gs.SurfaceSegmenter(max_epochs=1).fit(read('lesions'), 'lesion')",
    ),
    "train, pretraining, 1 epoch": (
        "train others --task reconstruction --epochs 1 --out encoder",
        "gs.SurfaceEncoder(max_epochs=1).fit(read('others'))",
    ),
    "train, --init, 1 epoch": (
        "train cohort --init encoder --target diagnosis --classes CN,AD --epochs 1 --out tuned",
        "gs.SurfaceClassifier(init='encoder', classes=['CN', 'AD'], max_epochs=1).fit(read('cohort'), 'diagnosis')",
    ),
    "predict": ("predict run others --out all.csv", "gs.load('run').predict_proba(read('others'))"),
    "predict, one person": ("predict run one --out first.csv", "gs.load('run').predict_proba(read('one'))"),
    "evaluate": ("evaluate run others --out evaluation", "gs.evaluate('run', read('others'))"),
    "explain": ("explain run cohort --out explanations", "gs.load('run').explain(read('cohort'))"),
    "faithfulness, 4 scans": (
        "faithfulness run others --scans 4 --out faithful",
        "gs.attribution.faithfulness(gs.load('run'), read('others'), scans=4)",
    ),
    "glm": (
        "glm cohort 'diagnosis + age + sex' --test diagnosis[AD] --out difference",
        "gs.stats.glm(read('cohort'), 'diagnosis + age + sex', test='diagnosis[AD]')",
    ),
    "norms": (
        "norms cohort --out deviations",
        "people = read('cohort'); gs.stats.Norms().fit(people[people.table.diagnosis == 'CN']).transform(people)",
    ),
    "adapt": ("adapt run others --out adapted", "gs.load('run').adapt(read('others'))"),
    "export": ("export run --out model.pt2", "gs.load('run').export('again.pt2')"),
    "analyze, with its fold models": (
        "analyze cohort --run run --out analysis",
        "people = read('cohort'); folds = gs.CrossFit(gs.load('run')).fit(people); "
        "Space().fit(Records.from_cohort(people, relevance=folds))",
    ),
    "analyze, --reference": (
        "analyze others --reference analysis --out findings",
        "records = Records.from_cohort(read('others'), relevance=gs.CrossFit.load('analysis/crossfit')); "
        "list(Space.load('analysis').explain_all(records))",
    ),
    "report, both pages": (
        "report run cohort --analysis analysis --out reports",
        "gs.report.write_reports('run', read('cohort'), 'pages', analysis='analysis')",
    ),
    "benchmark, with its baselines": (
        "benchmark suite.toml --out compared",
        "gs.benchmark.run_suite('suite.toml', 'recompared')",
    ),
}
MAKERS = {command.split()[-1]: step for step, (command, _) in STEPS.items()}


def filled(text: str, people: int) -> str:
    return text.format(CN=people * 4 // 10, MCI=people // 5, AD=people * 3 // 10, FTD=people // 10)


def process(*arguments: str) -> tuple[float, float]:
    """Seconds and peak resident megabytes of a new Python process."""
    with tempfile.TemporaryFile("w+") as said:
        started = time.perf_counter()
        child = subprocess.Popen([sys.executable, *arguments], stdout=said, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            said.seek(0)
            sys.exit(f"Failed: {shlex.join(arguments)}\n{said.read()}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def make_inputs(code: str, people: int) -> None:
    """Make the files that ``code`` names and that the current folder lacks."""
    for name in re.findall(r"(?<=['\" ])[\w.]+(?=['\" /])", code.partition("--out")[0].partition(".save(")[0]):
        if name in INPUTS and not Path(name).exists() and code is not INPUTS[name]:
            make_inputs(INPUTS[name], people)
            process("-c", PRELUDE + filled(INPUTS[name], people))
        elif name in MAKERS and not Path(name).exists():
            in_shell(MAKERS[name], people)


def in_shell(step: str, people: int) -> tuple[float, float]:
    for code in STEPS[step]:
        make_inputs(code, people)
    return process("-m", "geosurf", *shlex.split(filled(STEPS[step][0], people)))


def in_python(step: str, people: int) -> tuple[float, float]:
    """Seconds and the growth of private memory."""
    import geosurf
    from geosurf.benchmark.usage import measured

    for module in pkgutil.walk_packages(geosurf.__path__, "geosurf."):
        if not module.name.endswith(("__main__", "pyg")):
            importlib.import_module(module.name)
    with measured() as usage, contextlib.redirect_stdout(sys.stderr):
        exec(PRELUDE + filled(STEPS[step][1], people), {})
    return usage["seconds"], usage["memory_mb"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--steps", nargs="+", default=[""], help="Only the steps whose names start with one of these.")
    parser.add_argument("--peers", action="store_true")
    given = parser.parse_args()
    if not (steps := [step for step in STEPS if step.startswith(tuple(given.steps))]):
        parser.error(f"The steps are: {'; '.join(STEPS)}.")
    for arguments in [("-c", "import geosurf"), ("-c", "import torch"), ("-m", "geosurf", "--help")]:
        name = " ".join(arguments[1:])
        print("`{}`: {:.2f} s, {:.0f} MB".format(name, *min(process(*arguments) for _ in range(2))), flush=True)
    cells = {}
    with tempfile.TemporaryDirectory() as scratch:
        # All processes first: a child's peak memory starts from its parent's size.
        for side, measure in (("Shell", in_shell), ("Python", in_python)):
            for people in given.people:
                (folder := Path(scratch, str(people))).mkdir(exist_ok=True)
                with contextlib.chdir(folder):
                    for step in steps:
                        cell = cells[f"{side}, {people:,}", step] = "{:.2f} s, {:,.0f} MB".format(
                            *measure(step, people)
                        )
                        print(f"{side}, {people:,}: {step}: {cell}", file=sys.stderr, flush=True)
    columns = list(dict.fromkeys(column for column, _ in cells))
    print("\n| Step |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for step in steps:
        print("|", re.sub(r"^\w+|--\w+", r"`\g<0>`", step), "|", " | ".join(cells[each, step] for each in columns), "|")
    for script in PEERS if given.peers else []:
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, *script.split()], cwd=Path(__file__).parent, check=True)


if __name__ == "__main__":
    main()
