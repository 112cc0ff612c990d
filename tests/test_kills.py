"""Long commands, killed without warning at random moments and run again, end like an unbroken run."""

import multiprocessing
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.cli.app import app

SUITE = """
seeds = 2
deletion = 0
tasks.AD = { cohort = "cohort", target = "diagnosis" }
models.xsit = { width = 8, depth = 1, max_epochs = 5 }
"""
COMMANDS = {
    "prepare": ("prepare study/participants.csv --subjects-dir study/subjects --order 3", "maps.npy"),
    "train": (
        "train cohort --target diagnosis --model xsit --width 8 --depth 1 --epochs 30",
        "model/weights.safetensors",
    ),
    "benchmark": ("benchmark suite.toml", "intervals.csv"),
}


@pytest.mark.skipif("forkserver" not in multiprocessing.get_all_start_methods(), reason="needs a fork server")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command_ends_like_an_unbroken_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = gs.simulate({"CN": 20, "AD": 20}, order=5 if name == "prepare" else 2)
    study.write("study") if name == "prepare" else study.cohort.save("cohort")
    Path("suite.toml").write_text(SUITE)
    # The server imports everything once, so that the kills fall into the work and not into the start-up.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["geosurf.benchmark.runner", "geosurf.data.preparation.pipeline", "torch._dynamo"])
    command, result = COMMANDS[name]

    def started(out):
        code = f"from geosurf.cli.app import main; main({[*command.split(), '--out', out]})"
        process = context.Process(target=exec, args=(code, {}))
        process.start()
        return process

    unbroken, since = started("unbroken"), time.monotonic()
    unbroken.join()
    assert unbroken.exitcode == 0
    killed = 0
    for moment in np.random.default_rng(0).uniform(0.1, 0.7, 3) * (time.monotonic() - since):
        process = started("broken")
        process.join(moment)
        process.kill()
        process.join()
        killed += process.exitcode < 0
    assert killed
    if name == "benchmark" or not Path("broken").exists():
        app([*command.split(), "--out", "broken"], standalone_mode=False)
    if result.endswith(".csv"):
        pd.testing.assert_frame_equal(pd.read_csv(Path("broken", result)), pd.read_csv(Path("unbroken", result)))
    else:
        assert Path("broken", result).read_bytes() == Path("unbroken", result).read_bytes()
    assert not list(Path().glob(".partial*"))
