"""Who the likeness of maps joins, on real and simulated people, and what that costs.

python benchmarks/identity.py DATA                    # wrongly joined people, and rescans found
python benchmarks/identity.py FOLDER --people 10000   # its share of prepare and train, on noise that is kept in FOLDER
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.data.roster import Roster
from geosurf.data.splits import people_of


def named(maps: np.ndarray, surface: gs.Mesh, prefix: str = "x") -> gs.Cohort:
    table = pd.DataFrame({"id": [f"{prefix}{row}" for row in range(len(maps))]})
    return gs.Cohort(table, np.asarray(maps, np.float32), list("abc"[: maps.shape[2]]), surface, id="id")


def rescans(maps: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Noise as smooth as the maps, at ``share`` of the differences between people."""
    mixing = random.normal(size=(len(maps),) * 2) * share / len(maps) ** 0.5
    return maps + np.tensordot(mixing, maps - maps.mean(axis=0), 1)


def real_brains(data: Path) -> gs.Cohort:
    maps = {"thickness": str(data / "thickness" / "maps" / "{id}_{hemi}2fsaverage5_20.mgh")}
    return gs.Cohort.from_files(data / "thickness" / "participants.csv", maps=maps, progress=False, jobs=1)


def cohorts(data: Path) -> Iterator[tuple[str, np.ndarray, gs.Mesh]]:
    brains, folder = real_brains(data), data / "thickness"
    maps, subtypes = brains.read(), np.load(folder / "subtypes.npz")
    pattern = np.concatenate([np.ravel(gs.io.read_map(folder / f"{side}.pattern.mgh")) for side in ("lh", "rh")])
    losses = {
        "real brains": 0 * maps[..., 0],
        "planted": maps[..., 0] * pd.read_csv(folder / "planted.csv").severity.to_numpy()[:, None] * pattern,
        "mixed": maps[..., 0] * np.load(folder / "mixed.npz")["thinning"],
        "subtypes": subtypes["loadings"] @ subtypes["factors"],
        "lesions": np.load(folder / "lesions.npz")["thinning"],
    }
    for name, loss in losses.items():
        yield name, maps - loss[..., None], brains.surface
    shapes = np.load(data / "hippocampus" / "left.npz")
    yield "hippocampi", shapes["vertices"], gs.Mesh(shapes["vertices"].mean(axis=0), shapes["faces"])
    for order, effect in ((2, 1), (2, 4), (3, 2), (5, 1)):
        cohort = gs.simulate(order=order, effect=effect).cohort
        yield f"simulated, order {order}, effect {effect}", cohort.read(), cohort.surface


def accuracy(data: Path) -> None:
    random, rows = np.random.default_rng(0), []
    for name, maps, surface in cohorts(data):
        count, row = len(maps), {"cohort": name, "people": len(maps)}
        subsets = [random.permutation(count)[:size] for size in (count, *[12, 24, 36, 55] * 5)]
        row["wrongly joined"] = sum(len(some) - len(set(people_of(named(maps[some], surface)))) for some in subsets)
        known = np.arange(count) % 5 > 0
        roster = Roster.of(named(maps[known], surface))
        row["held out, but taken for seen"] = roster.saw(named(maps[~known], surface))[1].sum()
        for share in (0.3, 0.6):
            again = rescans(maps, share, random)
            groups = people_of(named(np.concatenate([maps, again]), surface))
            row[f"joined at noise {share}"] = np.mean(groups[:count] == groups[count:])
            row[f"seen at noise {share}"] = roster.saw(named(again[known], surface, "y"))[1].mean()
        rows.append(row)
    print(pd.DataFrame(rows).round(2).to_string(index=False))
    for name in ("oasis/oasis1_ants_thickness.csv", "oasis/oasis1_aseg.csv", "aomic/lh.aparc.thickness.tsv"):
        cohort = gs.Cohort.from_files(data / "tables" / name, progress=False)
        groups = people_of(cohort.assign(**{column: range(len(cohort)) for column in cohort.table}))
        joined = [set(cohort.ids[groups == group].tolist()) for group in np.flatnonzero(np.bincount(groups) > 1)]
        found, rescanned = sum(len(ids) == 1 for ids in joined), len(cohort) - len(set(cohort.ids))
        print(
            f"{name}, ids hidden: {found} of {rescanned} rescans found; also", [ids for ids in joined if len(ids) > 1]
        )


def cost(folder: Path, people: int) -> None:
    from geosurf.estimators.training_run import train_run

    table = pd.DataFrame({"id": [f"p{row}" for row in range(people)], "diagnosis": np.resize(["CN", "AD"], people)})
    folder.mkdir(exist_ok=True)
    for row, side in np.ndindex(people, 2):
        if not (path := folder / f"p{row}.{'lr'[side]}h.mgh").exists():
            gs.io.write_map(np.random.default_rng([row, side]).random(10_242, np.float32) + 2, path)
    spent, depth = [], []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(*arguments: Any, **options: Any) -> Any:
            depth.append(time.perf_counter())
            result, started = function(*arguments, **options), depth.pop()
            spent.extend([] if depth else [time.perf_counter() - started])
            return result

        return wrapped

    gs.Cohort.identity, Roster.of, Roster.write_into = map(timed, (gs.Cohort.identity, Roster.of, Roster.write_into))
    with tempfile.TemporaryDirectory() as scratch:
        out, maps = Path(scratch, "cohort"), {"thickness": str(folder / "{id}.{hemi}.mgh")}
        options = {"maps": maps, "out": out, "template_check": False, "progress": False}
        model = gs.SurfaceClassifier(progress=False)
        steps = {
            "prepare": lambda: gs.Cohort.from_files(table, **options).summary(),
            "train": lambda: train_run(model, gs.Cohort.open(out), "diagnosis", Path(scratch, "run")),
        }
        for name, step in steps.items():
            spent.clear()
            started = time.perf_counter()
            step()
            seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            if name == "prepare":  # a command also starts Python and imports what it needs
                started = time.perf_counter()
                subprocess.run([sys.executable, "-c", "import geosurf.data.preparation.pipeline"], check=True)
                print(f"starting it: {time.perf_counter() - started:.2f} s")
            share = sum(spent) / (seconds - sum(spent))
            print(
                f"{name}: {sum(spent):.2f} s of {seconds:.2f} s, adding {share:.1%}; {peak:.2f} GB so far", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--people", type=int)
    given = parser.parse_args()
    cost(given.data, given.people) if given.people else accuracy(given.data)
