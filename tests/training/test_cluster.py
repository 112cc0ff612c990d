import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CUDAAccelerator

import geosurf as gs
from geosurf.cli.app import main
from geosurf.models.processes import Processes
from geosurf.training.cluster import placement
from geosurf.training.module import SurfaceTraining

# 15 scans are 8 for one task and 7 for the other: two passes and one.
TASK = """
import os, numpy as np, geosurf as gs
from geosurf.backbones import sit
sit.scans_in_cache = lambda *_: 7
cohort = gs.simulate({"CN": 8, "AD": 7}, order=2).cohort
model = gs.SurfaceClassifier("sit", width=16, depth=1, max_epochs=2, batch_size=8, validation_fraction=0, device="cpu")
model.fit(cohort, "diagnosis").save("run")
assert model.trained_.net.backbone.scans_per_pass == 7
np.save(os.environ["SLURM_PROCID"], model.predict_proba(cohort))
"""


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 12, "AD": 12}, order=2).cohort


def fit(cohort):
    return gs.SurfaceClassifier("sit", width=16, depth=1, max_epochs=2).fit(cohort, "diagnosis").predict_proba(cohort)


def signal_in_second_epoch(monkeypatch, number):
    start = SurfaceTraining.on_train_epoch_start

    def signalled(self):
        if self.current_epoch == 1:
            signal.raise_signal(number)
        start(self)

    monkeypatch.setattr(SurfaceTraining, "on_train_epoch_start", signalled)


def test_two_tasks_of_srun_with_unequal_shares_end_with_one_model(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = {"SLURM_JOB_NAME": "train", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    tasks = [
        subprocess.Popen(
            [sys.executable, "-c", TASK],
            cwd=tmp_path,
            env=os.environ | job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
        )
        for rank in "01"
    ]
    try:
        assert [task.wait(300) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), np.load(tmp_path / "1.npy"))
    assert len(gs.load(tmp_path / "run").history_) == 2


@pytest.mark.parametrize(("name", "tasks"), [("bash", "2"), ("train", "1")])
def test_one_process_under_slurm_learns_what_it_learns_anywhere(cohort, tmp_path, monkeypatch, name, tasks):
    expected = fit(cohort)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("left by another program")
    for variable, value in {"JOB_NAME": name, "NTASKS": tasks, "STEP_NUM_TASKS": tasks, "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{variable}", value)
    np.testing.assert_array_equal(fit(cohort), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["hpc_ckpt_1.ckpt"]


@pytest.mark.parametrize(("processes", "index"), [(Processes(6, 7, 2, 2), 0), (Processes(local_rank=2), 0)])
def test_lightning_takes_our_rank_and_the_one_gpu_that_a_task_sees(monkeypatch, processes, index):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    trainer = Trainer(barebones=True, **placement(processes, torch.device("cuda", index)))
    assert (trainer.global_rank, trainer.world_size) == (processes.rank, processes.count)
    assert trainer.strategy.root_device == torch.device("cuda", index)


def test_sigterm_ends_a_command_as_a_failure_and_the_next_one_finishes(cohort, tmp_path, monkeypatch, capsys):
    cohort.save(tmp_path / "cohort")
    monkeypatch.chdir(tmp_path)
    words = ["train", "cohort", "--target", "diagnosis", "--model", "sit", "--width", "16", "--depth", "1"]
    with monkeypatch.context() as patch:
        signal_in_second_epoch(patch, signal.SIGTERM)
        with pytest.raises(SystemExit) as stopped:
            main([*words, "--epochs", "3"])
    assert stopped.value.code == 143 and "SIGTERM" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--epochs", "3"])
    assert len(gs.load("run").history_) == 3


def test_ctrl_c_in_a_fit_reaches_the_caller(cohort, monkeypatch):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal_in_second_epoch(monkeypatch, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit(cohort)
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
