"""benchmark_1.tar.xz holds a simulated cohort, a suite with a plug-in, and their results in format 1."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.benchmark import Results, Suite, run_suite
from geosurf.heads.base import HEADS

pytestmark = pytest.mark.filterwarnings("ignore:The fits of")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("benchmark_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    HEADS.names()
    monkeypatch.setattr(HEADS, "_classes", dict(HEADS._classes))


def test_it_gives_its_numbers_and_takes_another_model():
    stored, lines = pd.read_csv("out/summary.csv").drop(columns="simulated"), []
    pd.testing.assert_frame_equal(Results.load("out").summary[list(stored)], stored, check_dtype=False)
    models = Suite.read("suite.toml").models | {"more": {"model": "xsit-local"}}
    for _ in range(2):
        with pytest.warns(UserWarning, match="mine, xsit-local are an earlier release's"):
            results = run_suite(Suite.read("suite.toml", models=models), "out", log=lines.append)
    assert len(lines) == 1 and "more" in lines[0]
    assert list(results.summary["auc"][:-1]) == pytest.approx(list(stored["auc"]))


def test_a_model_gets_more_seeds_only_by_starting_again():
    with pytest.raises(gs.StoreError, match="--model mine --overwrite"):
        run_suite("suite.toml", "out", seeds=2)
    runs = run_suite("suite.toml", "out", seeds=2, models=["mine"], overwrite=True).summary.set_index("model")["runs"]
    assert (runs["mine"], runs["xsit-local"]) == (2, 1)


def test_changed_maps_are_noticed():
    np.save("cohort/maps.npy", np.load("cohort/maps.npy") * np.float32(1.01))
    with pytest.raises(gs.StoreError, match=r"another version"):
        run_suite("suite.toml", "out")
