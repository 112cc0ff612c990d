"""DiffusionNet beside its published form, on a cortex that all scans share: a bare training step, and prediction.

python benchmarks/diffusionnet.py [--order 4] [--batch 8] [--width 128] [--depth 4] [--modes 128] [--precision fp32]

Both sides have the same operators and a linear layer on the mean over the vertices, and take the whole batch at once.
Ours leaves out the vertices of the medial wall.
They take turns, and each is given its best time. Computing the operators is not counted.
"""

import argparse
from functools import partial

import numpy as np
import torch
from layers import seconds
from published_diffusionnet import DiffusionNet
from torch import Tensor, nn

import geosurf as gs


class Mean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=1)


def step(net: nn.Module, x: Tensor, bf16: bool, optimizer: torch.optim.Optimizer | None) -> None:
    """One step of training, or without an optimizer one prediction."""
    training = optimizer is not None
    with torch.set_grad_enabled(training), torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
        outputs = net.train(training)(x)
    if optimizer is not None:
        nn.functional.cross_entropy(outputs.float(), torch.arange(len(x), device=x.device) % 2).backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"order": 4, "batch": 8, "width": 128, "depth": 4, "modes": 128, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--precision", nargs="+", default=["fp32", "bf16"])
    given = parser.parse_args()
    cortex, size = gs.Cortex(given.order), {name: getattr(given, name) for name in ("width", "depth", "modes")}
    peer = nn.Sequential(DiffusionNet(cortex, 3, **size), Mean(), nn.Linear(given.width, 2))
    ours = gs.create_model(backbone="diffusionnet", surface=cortex, in_channels=3, num_classes=2, pool="mean", **size)
    x = torch.randn(given.batch, cortex.n_vertices, 3)
    print(f"{torch.get_num_threads()} threads\nwork          peer s  ours s  faster")
    for precision in given.precision:
        for work in ("train", "predict"):
            optimizers = [torch.optim.AdamW(net.parameters()) if work == "train" else None for net in (peer, ours)]
            steps = [
                partial(step, net, x, precision == "bf16", own)
                for net, own in zip((peer, ours), optimizers, strict=True)
            ]
            theirs, own = np.min([[seconds(each) for each in steps] for _ in range(given.rounds)], axis=0)
            print(f"{precision} {work:8}{theirs:7.3f}{own:8.3f}{theirs / own:7.2f}×", flush=True)


if __name__ == "__main__":
    main()
