"""A decoder and a backbone from another installed package, used as ours are."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.heads.base import HEADS

PARTS = [
    "--backbone",
    "patch-means",
    "--head",
    "votes",
    "--option",
    "gain=3",
    "--epochs",
    10,
    "--learning-rate",
    0.02,
    "--test-fraction",
    0.2,
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has built and installed tests/plugin, with no network."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).parent / "plugin", folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch, fresh_start):
    """The package on the path for one test, in a folder that holds a cohort."""
    monkeypatch.delitem(sys.modules, "geosurf_election", raising=False)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    gs.simulate({"CN": 30, "AD": 30}, order=3, effect=4).cohort.save("cohort")


@pytest.fixture
def run(installed, cli):
    assert cli("train", "cohort", "--target", "diagnosis", *PARTS, "--out", "run").code == 0


def test_its_parts_are_listed_and_pass_the_checks(installed, cli):
    listing = cli("list").out
    assert "A linear vote from each place" in listing
    assert "patch-means" in listing
    gs.check_head("votes")
    gs.check_backbone("patch-means")


def test_it_trains_and_a_new_process_predicts_the_same(run):
    clf, cohort = gs.load("run"), gs.Cohort.open("cohort")
    assert clf.trained_.net.head.gain == 3
    assert roc_auc_score(cohort.column("diagnosis") == "AD", clf.predict_proba(cohort)[:, 0]) > 0.9
    subprocess.run([sys.executable, "-m", "geosurf", "predict", "run", "cohort", "--out", "new.csv"], check=True)
    np.testing.assert_allclose(pd.read_csv("new.csv")[["p_AD", "p_CN"]], clf.predict_proba(cohort), atol=1e-5)


def test_it_explains_by_its_evidence_and_by_lrp(run):
    clf, cohort = gs.load("run"), gs.Cohort.open("cohort")[:4]
    assert clf.explain(cohort).method == "evidence"
    for method in ("evidence", "lrp"):
        explanation = clf.explain(cohort, method=method)
        np.testing.assert_allclose(explanation.maps.sum(axis=1), explanation.output, atol=1e-4)


def test_its_model_is_found_by_name(installed, cli):
    assert cli("train", "cohort", "--target", "diagnosis", "--model", "election", "--out", "run").code == 0
    clf = gs.load("run")
    assert (clf.trained_.net.architecture.backbone, clf.trained_.net.head.gain) == ("patch-means", 2)
    assert len(clf.history_) == 3


def test_its_model_is_listed_before_any_use(installed):
    assert "election" in gs.list_models()


def test_a_model_that_fails_to_import_says_why_and_spares_the_others(installed, monkeypatch):
    monkeypatch.setitem(sys.modules, "geosurf_election", None)
    assert "xsit" in gs.list_models()
    with pytest.raises(gs.InputError, match=r"'election' \(geosurf_election\) fails to import"):
        gs.create_model("election", surface=gs.Cortex(2), in_channels=1, num_classes=2)


def test_it_enters_a_benchmark(installed, cli):
    Path("suite.toml").write_text(
        """
        seeds = 1
        tasks.ad = { cohort = "cohort", target = "diagnosis" }
        models.outsider = { backbone = "patch-means", head = "votes", max_epochs = 5 }
        """
    )
    result = cli("benchmark", "suite.toml", "--out", "results")
    assert result.code == 0, result.err
    assert "| outsider" in Path("results/results.md").read_text()


def test_without_the_package_its_model_says_what_is_missing(run, site, cli):
    sys.path.remove(str(site))
    del HEADS._classes["votes"]
    result = cli("predict", "run", "cohort")
    assert result.code != 0
    assert "no head named 'votes'" in result.err
    assert "install" in result.err
