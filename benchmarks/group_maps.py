"""The linear model at each vertex: its error rate on real brains, and its time and memory beside Workbench and MNE.

GEOSURF_TEST_DATA=... python benchmarks/group_maps.py errors | time | memory
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import geosurf as gs

MNE_PERMUTATIONS = 50


def real_brains() -> tuple[np.ndarray, pd.DataFrame]:
    folder = Path(os.environ["GEOSURF_TEST_DATA"], "thickness")
    table = pd.read_csv(folder / "participants.csv")
    paths = [[folder / f"maps/{id}_{side}2fsaverage5_20.mgh" for side in ("lh", "rh")] for id in table["ID2"]]
    return np.array([np.concatenate([gs.io.read_map(path) for path in both]) for both in paths], np.float32), table


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def errors(designs: int = 200) -> None:
    """Random groups that differ in age, which has a strong effect on these brains, and in nothing else."""
    (maps, table), random, found, correlations = real_brains(), np.random.default_rng(0), [], []
    for seed in range(designs):
        score = (table["AGE"] - table["AGE"].mean()) / table["AGE"].std() + 1.2 * random.normal(size=len(table))
        design = pd.DataFrame({"group": score > score.median(), "age": table["AGE"]})
        result = gs.stats.glm(maps, design, "group + age", permutations=199, random_state=seed, progress=False)
        found.append([(p <= 0.05).any() for p in (result.p_fwe, result.p_tfce, result.p_fdr)])
        correlations.append(design.corr().iloc[0, 1])
    print(f"{designs} null designs; group and age correlate at {np.mean(correlations):.2f}. Share with any finding:")
    print(dict(zip(("largest statistic", "TFCE", "FDR"), np.mean(found, axis=0).tolist(), strict=True)))
    print(f"The sampling error around 0.05 is ±{1.96 * np.sqrt(0.05 * 0.95 / designs):.3f}.")


def times(folder: Path) -> None:
    """1,000 permutations. Workbench gets the permuted t-maps ready made; MNE's time is scaled up from fewer."""
    import mne

    (maps, table), cortex, random = real_brains(), gs.Cortex(5), np.random.default_rng(0)
    first, *later = (seconds(lambda: gs.stats.glm(maps, table, "GROUP + AGE", progress=False)) for _ in range(4))
    print(f"geosurf, fits included: {np.median(later):.2f} s; the first call, with its imports, {first:.2f} s")

    scores = (maps - maps.mean(axis=0)) / maps.std(axis=0).clip(1e-6) * cortex.mask
    groups = random.permuted(np.tile(np.resize([-1.0, 1.0], len(maps)), (1000, 1)), axis=1) / np.sqrt(len(maps))
    t, total, worst = (groups @ scores).astype(np.float32), 0.0, 0.0
    for side, vertices in cortex.pieces.items():
        surface, given, enhanced = (folder / name for name in ("white.surf.gii", "t.func.gii", "tfce.func.gii"))
        gs.io.write_surface(cortex.piece(side), folder / f"{side}.{surface.name}")
        arrays = [nib.gifti.GiftiDataArray(each[vertices], encoding="GIFTI_ENCODING_B64BIN") for each in t]
        nib.GiftiImage(darrays=arrays).to_filename(given)
        command = ["wb_command", "-metric-tfce", folder / f"{side}.{surface.name}", given, enhanced]
        copying = ["wb_command", "-metric-merge", folder / "copy.func.gii", "-metric", given]
        whole, files = (seconds(lambda words=words: subprocess.run(words, check=True)) for words in (command, copying))
        print(f"  Workbench, {side}: {whole:.2f} s, of which reading and writing take about {files:.2f} s")
        theirs, total = np.array(nib.load(enhanced).agg_data()[:20]), total + whole - files
        worst = max(worst, np.abs(gs.stats.tfce(t[:20])[:, vertices] - theirs).max() / np.abs(theirs).max())
    print(f"Workbench, the enhancement alone: {total:.2f} s. The results differ by {worst:.0e} of the largest value")

    samples = [maps[table["GROUP"] == name][:, cortex.mask].astype(float) for name in ("Group1", "Group2")]
    options = {
        "threshold": {"start": 0, "step": 0.2},
        "stat_fun": mne.stats.ttest_ind_no_p,
        "adjacency": cortex.adjacency[cortex.mask][:, cortex.mask].tocoo(),
        "verbose": "error",
    }
    few, more = (
        seconds(lambda count=count: mne.stats.permutation_cluster_test(samples, n_permutations=count, **options))
        for count in (2, 2 + MNE_PERMUTATIONS)
    )
    print(f"MNE, in steps of 0.2: {1000 * (more - few) / MNE_PERMUTATIONS:.0f} s, from {MNE_PERMUTATIONS} permutations")


def memory(folder: Path, people: int = 2000) -> None:
    """The command's peak on fsaverage6, from a cohort of noise on disk."""
    cortex, random = gs.Cortex(6), np.random.default_rng(0)
    maps = np.lib.format.open_memmap(folder / "noise.npy", "w+", np.float32, (people, cortex.n_vertices, 1))
    for row in maps:
        row[:, 0] = (2.5 + 0.2 * random.standard_normal(cortex.n_vertices, np.float32)) * cortex.mask
    table = pd.DataFrame({"id": [f"p{each}" for each in range(people)], "age": random.uniform(20, 80, people)})
    table["ill"] = random.random(people) < 0.5
    gs.Cohort(table, maps, ["thickness"], cortex, id="id").save(folder / "cohort")
    for count in (100, 1000):
        command = [sys.executable, "-m", "geosurf", "glm", "cohort", "ill + age", "--out", f"glm{count}"]
        took = seconds(lambda: subprocess.run([*command, f"--permutations={count}"], cwd=folder, check=True))  # noqa: B023
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"{people:,} people, {count:,} permutations: {took:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"errors": lambda _: errors(), "time": times, "memory": memory}[sys.argv[1]](Path(name))
