"""This process's place among those that torchrun or SLURM's srun started for one job."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    nodes: int = 1

    @classmethod
    def launched(cls) -> "Processes":
        env = os.environ
        if "TORCHELASTIC_RUN_ID" in env:
            count = int(env["WORLD_SIZE"])
            return cls(int(env["RANK"]), count, count // int(env["LOCAL_WORLD_SIZE"]))
        # Only srun sets the STEP variables: a batch script that reserves several tasks is itself one process.
        if "SLURM_STEP_NUM_TASKS" in env:
            return cls(int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"]))
        return cls()

    @property
    def writes(self) -> bool:
        """Whether this is the one process that writes results and speaks."""
        return self.rank == 0
