"""train, predict and list."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosurf as gs


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = gs.simulate({"CN": 20, "MCI": 10, "AD": 12, "FTD": 4}, order=2, effect=3, scans=2).cohort
    cohort.save("cohort")
    return cohort


def test_train_then_predict(cli, cohort):
    trained = cli("train", "cohort", "--target", "Diagnosis", "--classes", "cn, AD=AD+MCI", "--out", "run")
    assert trained.code == 0
    assert "Simulated" in trained.out
    assert "Next: geosurf" in trained.out
    split, held = pd.read_csv("run/split.csv"), pd.read_csv("run/predictions.csv")
    assert split.groupby("participant_id")["part"].nunique().max() == 1
    assert set(split["part"][cohort.table["diagnosis"] == "FTD"]) == {"unused"}
    assert list(held["participant_id"]) == list(split["participant_id"][split["part"] == "test"])
    predicted = cli("predict", "run", "cohort", "--out", "predictions.csv")
    assert "was trained on" in predicted.out
    table = pd.read_csv("predictions.csv")
    assert list(table["participant_id"]) == list(cohort.ids)
    np.testing.assert_allclose(table["p_AD"], gs.load("run").predict_proba(cohort)[:, 0], atol=1e-6)
    assert "already exists" in cli("predict", "run", "cohort", "--out", "predictions.csv").err


def test_a_model_of_under_five_people_is_not_called_shareable(cli, cohort):
    for people, shareable in ((4, False), (5, True)):
        cohort[: 2 * people].save(few := f"cohort{people}")
        said = cli("train", few, "--target", "age", "--task", "regression", "--test-fraction", "0", "--overwrite")
        assert said.code == 0 and ("can be shared" in said.out) == shareable


def test_a_number_is_regressed_and_folds_score_everyone(cli, cohort, tmp_path):
    assert "MAE" in cli("train", "cohort", "--target", "age", "--folds", "2").out
    held, metrics = pd.read_csv("run/predictions.csv"), json.loads((tmp_path / "run/metrics.json").read_text())
    np.testing.assert_allclose(held["observed"], cohort.table["age"])
    assert metrics["mae"] == pytest.approx((held["prediction"] - held["observed"]).abs().mean())
    assert set(pd.read_csv("run/split.csv")["part"]) == {"train"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "nothing"], "nothing"),
        (["--target", "diagnosis", "--classes", "CN"], "only one class"),
        (["--target", "diagnosis", "--model", "xsit"], "psp-contrastive"),
        (["--target", "diagnosis", "--model", "best"], "Choose from"),
        (["--target", "diagnosis", "--test-fraction", "1"], "leave people to train on"),
        (["--target", "diagnosis", "--model", "sit", "--augment", "spin=3"], "spin"),
        (["--target", "diagnosis", "--device", "cuda:99"], "no device"),
    ],
)
def test_bad_input_gives_a_message_and_writes_nothing(cli, cohort, tmp_path, arguments, message):
    failed = cli("train", "cohort", *arguments)
    assert failed.code == 1
    assert message in failed.err
    assert [path.name for path in tmp_path.iterdir()] == ["cohort"]


def test_list_shows_everything_registered(cli):
    first_words = {line.split()[0] for line in cli("list").out.splitlines() if line}
    assert first_words >= {*gs.list_models(), *gs.list_backbones(), *gs.list_heads()}


def test_xsit_from_real_files_to_explanations(cli, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = real_data / "thickness"
    maps = f"thickness={folder}/maps/{{id}}_{{hemi}}2fsaverage5_20.mgh"
    assert cli("prepare", folder / "participants.csv", "--id", "ID2", "--map", maps, "--out", "cohort").code == 0
    small = ["--model", "xsit", "--width", "32", "--depth", "1", "--epochs", "15", "--test-fraction", "0.33"]
    assert cli("train", "cohort", "--target", "ADULT", "--control", "minor", *small).code == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["auc"] > 0.75
    assert cli("predict", "run", "cohort").code == 0
    assert list(pd.read_csv("predictions.csv")) == ["ID2", "prediction", "p_minor", "p_adult", "seen_in_training"]
    assert cli("explain", "run", "cohort", "--out", "explanations").code == 0
    assert list((tmp_path / "explanations").glob("*.png"))


def changed(cohort, **columns):
    cohort.table = cohort.table.assign(**columns)
    cohort.save("cohort", overwrite=True)


@pytest.mark.parametrize("kind", [int, float, bool, "Int64"])
def test_a_target_of_zeros_and_ones(cli, cohort, kind):
    changed(cohort, ill=(cohort.table["diagnosis"] != "CN").astype(kind))
    assert "balanced accuracy" in cli("train", "cohort", "--target", "ill").out
    assert gs.load("run").control_ == 0
    assert cli("explain", "run", "cohort", "--no-each-scan").code == 0


def test_ages_in_ranges_are_categories(cli, cohort):
    changed(cohort, age=np.where(cohort.table["diagnosis"] == "CN", "61-70", "71+"))
    assert "mainly through age" in cli("train", "cohort", "--target", "diagnosis", "--classes", "CN,AD").out


def test_an_unreadable_age_does_not_cost_the_run(cli, cohort):
    changed(cohort, age=cohort.table["age"].astype(str).mask(cohort.table["diagnosis"] == "AD", "old"))
    trained = cli("train", "cohort", "--target", "diagnosis", "--classes", "CN,AD")
    assert trained.code == 0
    assert "could not be checked" in trained.out
    assert cli("report", "run", "cohort").code == 0
    page = Path("reports/cohort.html").read_text("utf-8")
    assert "could not be trained" in page
    assert not [person for person in set(cohort.ids) if person in page]


def test_an_unknown_control_is_asked_for_before_explaining(cli, cohort):
    changed(cohort, group=np.where(cohort.table["diagnosis"] == "CN", "Well", "Ill"))
    assert "--control" in cli("train", "cohort", "--target", "group").out
    assert "--control" in cli("explain", "run", "cohort").err
    relevance = gs.load("run").explain(cohort, target="Ill").relevance().sum(axis=1)
    assert relevance[cohort.table["group"] == "Ill"].mean() < relevance[cohort.table["group"] == "Well"].mean()


def test_a_head_in_a_script_is_imported_on_request(cohort):
    Path("mine.py").write_text(
        "import geosurf as gs\nfrom geosurf.heads.psp_ridge import RidgePSPHead\n"
        "@gs.register_head('mine')\nclass Mine(RidgePSPHead): ...\n"
    )
    command = [sys.executable, "-m", "geosurf"]
    train = ["--import", "mine.py", "train", "cohort", "--target", "diagnosis", "--head", "mine"]
    subprocess.run([*command, *train], check=True)
    assert "--import" in subprocess.run([*command, "predict", "run", "cohort"], capture_output=True, text=True).stderr


def test_a_number_is_explained_in_thirds(cli, cohort):
    assert cli("train", "cohort", "--target", "age").code == cli("explain", "run", "cohort", "--no-each-scan").code == 0
    assert len(list(Path("explanations/group").glob("age*_lh.mgh"))) == 3


def test_next_leads_somewhere_for_classes_without_a_control(cli, cohort):
    cohort.assign(hand=np.where(cohort.table["diagnosis"] == "CN", "left", "right")).save("hands")
    trained = cli("train", "hands", "--target", "hand", "--out", "run")
    assert cli(*shlex.split(trained.out.split("Next: geosurf ")[1].splitlines()[0])).code == 0
    assert Path("reports/cohort.html").exists()
