import os

import pytest
import torch

from geosurf.models.hardware import choose_device
from geosurf.models.processes import Processes, separate_tasks

STEP = {"SLURM_STEP_NUM_TASKS": 8, "SLURM_STEP_NUM_NODES": 2, "SLURM_PROCID": 5, "SLURM_LOCALID": 1}
FIRST = STEP | {"SLURM_PROCID": 0, "SLURM_LOCALID": 0}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": 6, "LOCAL_WORLD_SIZE": 2, "RANK": 3, "LOCAL_RANK": 1}


@pytest.fixture
def launch(monkeypatch):
    def launched(variables):
        monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
        return Processes.launched()

    return launched


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_NTASKS": 8, "SLURM_PROCID": 5}, Processes()),
        (STEP, Processes(5, 8, 2, 1)),
        (FIRST | TORCHRUN, Processes(3, 6, 3, 1)),
        (FIRST | {"SLURM_JOB_NAME": "bash"}, Processes()),
        (FIRST | {"SLURM_JOB_NAME": "interactive", "SLURM_TASK_PID": os.getppid()}, Processes()),
        (FIRST | {"SLURM_JOB_NAME": "zsh", "SLURM_PTY_PORT": 40000}, Processes()),
        (STEP | {"SLURM_JOB_NAME": "interactive", "SLURM_TASK_PID": os.getpid()}, Processes(5, 8, 2, 1)),
    ],
)
def test_only_processes_that_were_all_started_work_together(launch, variables, expected):
    assert launch(variables) == expected


def test_a_second_task_of_an_interactive_job_works_alone_and_leaves_the_writing_to_the_first(launch):
    with pytest.warns(UserWarning, match="by itself"):
        processes = launch(STEP | {"SLURM_JOB_NAME": "bash"})
    assert (processes.rank, processes.count, processes.writes) == (0, 1, False)


def test_separate_tasks_each_write_and_keep_their_gpu(launch):
    with separate_tasks():
        assert launch(STEP) == Processes(local_rank=1)
    assert not Processes.launched().writes


@pytest.mark.parametrize(
    ("visible", "asked", "index"), [(4, "auto", 3), (1, "auto", 0), (4, "cuda", 3), (4, "cuda:1", 1)]
)
def test_each_task_gets_a_gpu_that_it_sees(launch, monkeypatch, visible, asked, index):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    launch(STEP | {"SLURM_LOCALID": 3})
    assert choose_device(asked) == torch.device("cuda", index)


@pytest.mark.parametrize(
    ("nodes", "first"), [("n[07-09,12]", "n07"), ("a[3],b[1-2]", "a3"), ("r[1-2]n[4-5],x", "r1n4")]
)
def test_tasks_meet_on_the_first_node_of_their_step(launch, nodes, first):
    assert launch(STEP | {"SLURM_STEP_NODELIST": nodes}).address[0] == first


def test_two_steps_of_one_job_meet_at_different_ports(launch):
    ports = {launch(STEP | {"SLURM_JOB_ID": 71, "SLURM_STEP_ID": step}).address[1] for step in range(8)}
    assert len(ports) == 8
