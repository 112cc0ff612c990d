"""This process's place among those that torchrun or SLURM's srun started for one job.

Nothing else reads a launcher's variables: the device, the data's shares and Lightning all follow what is decided here.
"""

import os
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_separate: ContextVar[bool] = ContextVar("separate", default=False)


@dataclass(frozen=True)
class Processes:
    """The processes that train one network together. By default, this one alone."""

    rank: int = 0
    count: int = 1
    nodes: int = 1
    local_rank: int = 0
    """This process's number on its node, which picks its GPU."""
    duplicate: bool = False
    """Whether it only repeats the work of another process."""

    @classmethod
    def launched(cls) -> "Processes":
        """Read from the variables of torchrun, or else of srun."""
        env = os.environ
        if "TORCHELASTIC_RUN_ID" in env:
            count = int(env["WORLD_SIZE"])
            return cls(int(env["RANK"]), count, count // int(env["LOCAL_WORLD_SIZE"]), int(env.get("LOCAL_RANK", 0)))
        # Only srun sets the STEP variables: a batch script that reserves several tasks is itself one process.
        if "SLURM_STEP_NUM_TASKS" not in env:
            return cls()
        rank, local_rank = int(env["SLURM_PROCID"]), int(env.get("SLURM_LOCALID", 0))
        if _separate.get():
            return cls(local_rank=local_rank)
        if _in_interactive_shell():
            if rank:
                warnings.warn(
                    "Each task of this interactive SLURM job trains by itself, and only the first one writes. To share "
                    "the work, give srun the geosurf or python command itself, or use torchrun.",
                    stacklevel=1,
                )
            return cls(local_rank=local_rank, duplicate=rank > 0)
        return cls(rank, int(env["SLURM_STEP_NUM_TASKS"]), int(env.get("SLURM_STEP_NUM_NODES", 1)), local_rank)

    @property
    def writes(self) -> bool:
        """Whether this is the one process that writes results and speaks."""
        return self.rank == 0 and not self.duplicate

    @property
    def address(self) -> tuple[str, int]:
        """The host and port at which the processes meet: ``MASTER_ADDR`` and ``MASTER_PORT`` where those are set."""
        env = os.environ
        # A step may run on some of the job's nodes, and beside other steps of the same job.
        nodes = env.get("SLURM_STEP_NODELIST", "127.0.0.1") if self.nodes > 1 else "127.0.0.1"
        first = re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).split(",")[0]
        port = 15_000 + zlib.crc32(f"{env.get('SLURM_JOB_ID')}.{env.get('SLURM_STEP_ID')}".encode()) % 15_000
        return env.get("MASTER_ADDR", first), int(env.get("MASTER_PORT", port))


@contextmanager
def separate_tasks() -> Iterator[None]:
    """Inside the block each of srun's tasks has work of its own: it trains alone, on its own GPU, and writes."""
    token = _separate.set(True)
    try:
        yield
    finally:
        _separate.reset(token)


def _in_interactive_shell() -> bool:
    """A command typed into ``srun --pty bash`` inherits the variables of all the tasks, but runs only once."""
    env = os.environ
    interactive = "SLURM_PTY_PORT" in env or env.get("SLURM_JOB_NAME") in ("bash", "interactive")
    return interactive and env.get("SLURM_TASK_PID") != str(os.getpid())
