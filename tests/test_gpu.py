"""Whole fits on a GPU, which ``make gpu`` runs; and that command itself, on the CPU at a tiny size."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import geosurf as gs

ROOT = Path(__file__).parents[1]
DEVICE = os.environ.get("GEOSURF_TEST_DEVICE", "cuda" * torch.cuda.is_available())
on_device = pytest.mark.skipif(not DEVICE, reason="needs a CUDA GPU")
of_the_command = pytest.mark.skipif("GEOSURF_TEST_DEVICE" in os.environ, reason="the command is what runs this file")
SETTINGS = {"max_epochs": 2, "device": DEVICE, "progress": False, "random_state": 0}


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 20, "AD": 20}, order=3, effect=2).cohort


def moved_to_the_cpu(estimator, folder):
    assert estimator.trained_.device.type == torch.device(DEVICE).type
    estimator.save(folder / "run")
    return gs.load(folder / "run").set_params(device="cpu")


@on_device
@pytest.mark.filterwarnings("ignore:This model is solved without epochs")
@pytest.mark.parametrize("model", gs.list_models())
def test_a_classifier_from_the_gpu_predicts_and_explains_the_same_on_the_cpu(model, cohort, tmp_path):
    clf = gs.SurfaceClassifier(model, **SETTINGS).fit(cohort, "diagnosis")
    predicted, explained = clf.predict_proba(cohort), clf.explain(cohort[:2])
    on_cpu = moved_to_the_cpu(clf, tmp_path)
    np.testing.assert_allclose(on_cpu.predict_proba(cohort), predicted, atol=1e-3)
    again = on_cpu.explain(cohort[:2])
    np.testing.assert_allclose(again.output, explained.output, atol=1e-2)
    assert np.linalg.norm(again.maps - explained.maps) <= 0.05 * np.linalg.norm(again.maps)


@on_device
@pytest.mark.parametrize("model", ["spiralnet", "sit"])
def test_a_regressor_with_covariates_from_the_gpu(model, cohort, tmp_path):
    reg = gs.SurfaceRegressor(model, covariates=["sex"], **SETTINGS).fit(cohort, ["age", "mmse"])
    predicted = reg.predict(cohort)
    np.testing.assert_allclose(moved_to_the_cpu(reg, tmp_path).predict(cohort), predicted, rtol=1e-3)


@on_device
@pytest.mark.parametrize("model", gs.list_models(per_vertex=True))
def test_a_segmenter_from_the_gpu(model, cohort, tmp_path):
    maps = cohort.read(slice(0, 12))
    labels = (maps[..., 0] > np.median(maps[..., 0], axis=0)).astype(int)
    seg = gs.SurfaceSegmenter(model, surface=cohort.surface, **SETTINGS).fit(maps, labels)
    predicted = seg.predict_proba(maps)
    np.testing.assert_allclose(moved_to_the_cpu(seg, tmp_path).predict_proba(maps), predicted, atol=2e-3)


@of_the_command
def test_make_gpu_at_a_tiny_size(tmp_path):
    options = f"GPU_OPTIONS=--device cpu --tiny --out {tmp_path / 'gpu.txt'}"
    done = subprocess.run(["make", "gpu", f"GPU_PYTHON={sys.executable}", options], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    report = (tmp_path / "gpu.txt").read_text("utf-8")
    assert all(f"\n{name} " in report for name in [*gs.list_models(), *gs.list_models(per_vertex=True)])
    assert "no figures for a GPU" in report and "2 passed" in report and report.count("fp32 predict") == 9


@of_the_command
def test_a_disagreement_fails_the_command_and_the_other_jobs_still_run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    gpu, said = importlib.import_module("gpu"), []

    def unsteady(*arguments):
        net = built(*arguments)
        net.register_forward_hook(lambda net, maps, outputs: outputs * (1 + 0.1 * torch.rand(())))
        return net

    built = gpu.steps.built
    monkeypatch.setattr(gpu.steps, "built", unsteady)
    jobs = {
        "wrong": lambda: gpu.agreement("gcn", *gpu.steps.simulated(2, 2), gpu.TINY, torch.device("cpu")),
        "right": lambda: ["done"],
        "slow": gpu.stop,
        "late": lambda: ["never"],
    }
    assert gpu.run({"": jobs}, said.append) == ["wrong", "slow", "late"]
    assert "differ from the CPU's" in said[2] and said[3:] == ["done", "Out of time. Give more with --seconds."]
