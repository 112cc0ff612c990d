import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score

import geosurf as gs
from geosurf.estimators.training_run import train_run
from geosurf.training import module


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 40, "AD": 20}, order=2, effect=2).cohort


def xsit(**settings):
    return gs.SurfaceClassifier("xsit", **{"width": 16, "depth": 1, "max_epochs": 12, **settings})


def test_training_stops_early_and_keeps_the_best_epoch(cohort):
    clf = gs.SurfaceClassifier(
        "sit", width=16, depth=1, max_epochs=200, patience=3, learning_rate=0.05, precision="fp32"
    )
    history = clf.fit(cohort, "diagnosis").history_
    kept = history[history["kept"]].iloc[0]
    assert len(history) == kept["epoch"] + 3 < 200
    held = cohort[(clf.split_["part"] == "validation").to_numpy()]
    score = balanced_accuracy_score(held.table["diagnosis"], clf.predict(held))
    assert score == pytest.approx(kept["validation_balanced_accuracy"])
    assert score == pytest.approx(history["validation_balanced_accuracy"].max())


def test_the_loss_is_class_weighted_cross_entropy(cohort, monkeypatch):
    seen, loss = [], gs.Head.loss
    monkeypatch.setattr(gs.Head, "loss", lambda head, *given: seen.append(given[2]) or loss(head, *given))
    head = xsit(max_epochs=1, validation_fraction=0).fit(cohort, "diagnosis").trained_.net.head
    torch.testing.assert_close(seen[0], torch.tensor([0.75, 1.5]))
    labels, p = torch.tensor([0, 0, 1]), torch.tensor([0.2, 0.6, 0.7])
    expected = torch.nn.functional.binary_cross_entropy(p, labels.float(), weight=seen[0][labels])
    torch.testing.assert_close(head.loss(torch.stack([1 - p, p], dim=1), torch.eye(2)[labels], seen[0]), expected)


def test_a_loss_that_turns_nan_leaves_the_earlier_run_whole(cohort, tmp_path):
    train_run(xsit(max_epochs=1), cohort, "diagnosis", tmp_path / "run")
    before = (tmp_path / "run/model/weights.safetensors").read_bytes()
    with pytest.raises(gs.GeosurfError, match=r"loss became nan.*learning rate"):
        train_run(xsit(learning_rate=1e20), cohort, "diagnosis", tmp_path / "run", overwrite=True)
    assert (tmp_path / "run/model/weights.safetensors").read_bytes() == before
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("stop", [3, 8, 20])
def test_an_interrupted_run_ends_like_an_unbroken_one(cohort, tmp_path, monkeypatch, stop):
    model = xsit(options={"dropout": 0.1}, augmentation={"noise": 0.3})
    unbroken = train_run(model, cohort, "diagnosis", tmp_path / "unbroken", folds=2)
    started, start = [], module.SurfaceTraining.on_train_epoch_start

    def interrupted(self):
        started.append(None)
        self.saved_at = -np.inf
        if len(started) == stop:
            raise InterruptedError
        start(self)

    monkeypatch.setattr(module.SurfaceTraining, "on_train_epoch_start", interrupted)
    with pytest.raises(gs.StoreError):
        train_run(model, cohort, "diagnosis", tmp_path / "run", folds=2)
    resumed = train_run(model, cohort, "diagnosis", tmp_path / "run", folds=2)
    assert len(started) <= 3 * 12 + 2
    assert resumed.predictions.equals(unbroken.predictions)
    np.testing.assert_array_equal(resumed.estimator.predict_proba(cohort), unbroken.estimator.predict_proba(cohort))


def test_two_processes_end_with_one_model(cohort, tmp_path):
    cohort.save(tmp_path / "cohort")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    worker = Path(__file__).with_name("two_processes.py")
    ended = subprocess.run([*launch, worker], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("Wrote") == 1
    for name in ("xsit", "sunet"):
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}0.npy"), np.load(tmp_path / f"{name}1.npy"))
    for rank in (0, 1):
        seen, part = np.load(tmp_path / f"seen{rank}.npy"), gs.load(tmp_path / "run").split_["part"]
        assert sorted(seen) == list(np.flatnonzero((part == "train") & (cohort.table["diagnosis"] == "AD")))
    clf = gs.load(tmp_path / "run")
    held = cohort[(part == "validation").to_numpy()]
    assert clf.score(held, "diagnosis") == pytest.approx(clf.history_["validation_balanced_accuracy"].max())
    found = clf.trained_.net.head.prototypes()
    tokens = clf.trained_.net.encode(torch.tensor(cohort.read())).local
    likeness = clf.trained_.net.head.similarity(tokens)
    assert likeness[found.row, found.token].mean() > likeness[cohort.table["diagnosis"] == "AD"].mean()
