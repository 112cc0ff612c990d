"""Lightning's view of the processes and of signals, taken from ours so that the two can't disagree."""

import signal
import threading
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import ClusterEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from geosurf.models.processes import Processes


def placement(processes: Processes, device: torch.device) -> dict[str, Any]:
    """The arguments with which a ``Trainer`` runs on ``device`` and neither detects a cluster nor starts processes."""
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
    if processes.count == 1:
        strategy = SingleDeviceStrategy(device)
    else:
        # Lightning picks from this list by local rank. A task may see no GPU but its own, so all entries are that one.
        devices = [device] * max(processes.local_rank + 1, processes.count // processes.nodes)
        # A user's head may leave parameters unused, such as the class token's.
        strategy = DDPStrategy(parallel_devices=devices, find_unused_parameters=True)
    return {
        "accelerator": device.type,
        "strategy": strategy,
        "num_nodes": processes.nodes,
        "plugins": [_Environment(processes)],
        # Under SLURM, Lightning resumes from any hpc_ckpt_* file in this folder, which by default is the current one.
        "default_root_dir": "lightning_logs",
    }


class KeepTermination(Callback):
    """Gives SIGTERM back the meaning that it had before the fit. Lightning would exit with status 0, as on success."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)
            if trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)


class _Environment(ClusterEnvironment):
    def __init__(self, processes: Processes) -> None:
        self.processes = processes

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return self.processes.address[0]

    @property
    def main_port(self) -> int:
        return self.processes.address[1]

    @staticmethod
    def detect() -> bool:
        return True

    def world_size(self) -> int:
        return self.processes.count

    def global_rank(self) -> int:
        return self.processes.rank

    def local_rank(self) -> int:
        return self.processes.local_rank

    def node_rank(self) -> int:
        return self.processes.rank * self.processes.nodes // self.processes.count

    def set_world_size(self, size: int) -> None:
        """The launcher has fixed it."""

    def set_global_rank(self, rank: int) -> None:
        """The launcher has fixed it."""
