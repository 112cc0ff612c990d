"""The example's ordinal task, which nothing in the package knows of, through the commands."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.tasks.base import TASKS

EXAMPLE = Path(__file__).parents[2] / "examples" / "11_ordinal_task.py"
SUITE = """
seeds = 1
tasks.CDR = { cohort = "cohort", target = "cdr", task = "ordinal" }
models.xsit-local = {}
models.small = { backbone = "local", width = 8, max_epochs = 5 }
"""


def test_it_trains_saves_predicts_and_enters_a_benchmark(cli, tmp_path, monkeypatch):
    TASKS.names()
    monkeypatch.setattr(TASKS, "_classes", dict(TASKS._classes))
    cohort = gs.simulate({"CN": 40, "MCI": 30, "AD": 30}, order=2, effect=3).cohort
    with contextlib.chdir(tmp_path):
        cohort.save("cohort")
        Path("suite.toml").write_text(SUITE)
        for words in (
            "train cohort --target cdr --task ordinal --folds 3 --out run",
            "predict run/model cohort --out predictions.csv",
            "explain run cohort --out maps",
            "benchmark suite.toml --out results",
        ):
            outcome = cli("--import", EXAMPLE, *words.split())
            assert not outcome.code, outcome.err
        held_out, summary = pd.read_csv("run/predictions.csv"), pd.read_csv("results/summary.csv", index_col="model")
        np.testing.assert_allclose(pd.read_csv("predictions.csv").filter(like="p_").sum(axis=1), 1, atol=1e-4)
        assert not Path("results/failures.csv").exists()
    usual = cohort.column("cdr").value_counts(normalize=True).max()
    assert (held_out["prediction"] == held_out["observed"]).mean() > usual + 0.1
    assert summary.loc["xsit-local", "steps_off"] < summary.loc["linear-covariates", "steps_off"]
