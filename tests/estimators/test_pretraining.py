import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import geosurf as gs

QUIET = {"progress": False, "precision": "fp32"}


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 45, "AD": 45}, order=2, effect=2).cohort


@pytest.fixture(scope="module")
def encoder(cohort):
    return gs.SurfaceEncoder(max_epochs=60, **QUIET).fit(cohort[:60])


def weights(model):
    return torch.cat([value.flatten().float() for value in model.trained_.net.backbone.state_dict().values()])


def test_it_fills_in_new_people_but_cannot_see_what_is_hidden(cohort, encoder):
    assert encoder.score(cohort[60:]) > 0.2
    assert encoder.transform(cohort[60:]).shape == (30, 640)
    noise = np.random.default_rng(0).normal(size=(60, cohort.surface.n_vertices))
    blind = gs.SurfaceEncoder(max_epochs=20, surface=cohort.surface, **QUIET).fit(noise[:40])
    assert blind.score(noise[40:]) < 0.02


@pytest.mark.parametrize("settings", [{"model": "sit", "width": 8, "depth": 1}, {"backbone": "spherical"}])
def test_any_backbone_is_pretrained_and_freezing_keeps_all_of_it(cohort, settings):
    options = {"channels": [4, 4]} if "backbone" in settings else {}
    start = gs.SurfaceEncoder(max_epochs=2, validation_fraction=0.2, options=options, **settings, **QUIET)
    start.fit(cohort[:30])
    frozen = gs.SurfaceClassifier(init=start, head="linear", freeze=True, max_epochs=2, **QUIET).fit(
        cohort[30:], "diagnosis"
    )
    tuned = clone(frozen).set_params(freeze=False).fit(cohort[30:], "diagnosis")
    assert torch.equal(weights(frozen), weights(start))
    assert not torch.equal(weights(tuned), weights(start))
    assert (weights(tuned) - weights(start)).abs().median() < 0.001


def test_init_survives_clone_and_saving(cohort, encoder, tmp_path):
    model = gs.SurfaceClassifier(init=encoder, freeze=True, **QUIET)
    assert cross_val_score(model, cohort, cohort.column("diagnosis"), cv=gs.PersonSplit(2)).mean() > 0.7
    model.fit(cohort[60:], "diagnosis").save(tmp_path / "run")
    again = clone(gs.load(tmp_path / "run")).fit(cohort[60:], "diagnosis")
    np.testing.assert_allclose(again.predict_proba(cohort), model.predict_proba(cohort), atol=1e-6)
    with pytest.raises(gs.InputError, match="whole run folder"):
        clone(gs.load(tmp_path / "run" / "model")).fit(cohort, "diagnosis")
    with pytest.raises(gs.InputError, match="not fitted"):
        gs.SurfaceClassifier(init=gs.SurfaceEncoder()).fit(cohort, "diagnosis")
    with pytest.raises(gs.InputError, match="width=16"):
        gs.SurfaceClassifier(init=encoder, width=8).fit(cohort, "diagnosis")


def test_people_in_pretraining_count_as_seen(cohort, encoder, cli, tmp_path):
    with contextlib.chdir(tmp_path):
        cohort.save("cohort")
        encoder.save("encoder")
        words = ["train", "cohort", "--target", "diagnosis", "--epochs", "2", "--init"]
        assert "60 scans are of people in the pretraining" in cli(*words, "encoder", "--out", "run").out
        assert set(pd.read_csv("run/predictions.csv").iloc[:, 0]) <= set(cohort.ids[60:])
        assert "encoder" not in json.dumps(json.loads(Path("run/model/model.json").read_text())["settings"])
        assert "unknown" in cli(*words, "encoder/model", "--out", "blind").out
    tuned = gs.SurfaceClassifier(init=encoder, max_epochs=1, **QUIET).fit(cohort[60:80], "diagnosis")
    assert list(tuned.run_.saw(cohort)) == [True] * 80 + [False] * 10
    with pytest.raises(gs.InputError, match="pretraining has seen 60"):
        gs.CrossFit(tuned, 2).fit(cohort, "diagnosis")


def test_the_shell_cross_fits_by_pretraining_in_each_fold(cohort, cli, tmp_path):
    with contextlib.chdir(tmp_path):
        cohort.save("cohort")
        assert not cli("train", "cohort", "--task", "reconstruction", "--epochs", "3", "--option", "width=8").code
        words = ["train", "cohort", "--target", "diagnosis", "--freeze", "--init"]
        assert not cli(*words, "run", "--out", "tuned").code
        with pytest.warns(UserWarning, match="each fold repeats it"):
            assert not cli("analyze", "cohort", "--run", "tuned", "--folds", "2", "--bootstrap", "0").code
        folds, tuned = gs.CrossFit.load("analysis"), gs.load("tuned")
        for fold, run in enumerate(folds.runs_):
            assert np.array_equal(run.saw(cohort), folds.folds_ != fold)
            assert run.model.net.architecture == tuned.trained_.net.architecture
            assert run.model.settings["init"]["recipe"]["max_epochs"] == 3
        assert not cli("report", "tuned", "cohort", "--analysis", "analysis", "--person", cohort.ids[0]).code

        assert not cli(*words, "tuned", "--test-fraction", "0", "--out", "again").code
        assert "without --init" in cli("explain", "again", "cohort", "--cross-fit", "2").err
        blind = gs.SurfaceClassifier(init="run/model", freeze=True, **QUIET)
        with pytest.warns(UserWarning, match="pretraining is unknown"):
            gs.CrossFit(blind, 2).fit(cohort, "diagnosis")


def test_from_the_shell_and_in_a_benchmark(cohort, encoder, cli, tmp_path):
    with contextlib.chdir(tmp_path):
        cohort.save("cohort")
        assert "--init" in cli("train", "cohort", "--task", "reconstruction", "--epochs", "2", "--out", "run").out
        assert not cli("predict", "run", "cohort").code
        assert "--init" in cli("explain", "run", "cohort", "--out", "maps").err
        models = {"in each fold": {"init": {"max_epochs": 2}}, "leaky": {"init": "run"}, "sit": {}}
        tasks = {
            "AD": {"cohort": "cohort", "target": "diagnosis"},
            "filling": {"cohort": "cohort", "task": "reconstruction", "models": ["sit"]},
        }
        suite = {"seeds": 1, "deletion": 0, "defaults": {"max_epochs": 2}, "tasks": tasks, "models": models}
        results = gs.benchmark.run_suite(suite, "results")
    assert list(results.failures["model"]) == ["leaky"] and "init has seen" in results.failures["error"][0]
    assert {"in each fold", "sit"} <= set(results.summary["model"]) and "explained" in results.summary
