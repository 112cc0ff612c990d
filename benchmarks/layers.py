"""Each mesh convolution beside its published form: forward and backward at ico6, 32 to 32 channels, batch 8.

python benchmarks/layers.py [spiral spherical gcn chebnet monet]
"""

import sys
import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch
from published_layers import convolution
from torch import nn
from torch.autograd.profiler import profile

import geosurf as gs

LAYERS = {
    "spiral": gs.nn.SpiralConv,
    "spherical": gs.nn.OneRingConv,
    "gcn": gs.nn.GCNConv,
    "chebnet": gs.nn.ChebConv,
    "monet": gs.nn.MoNetConv,
}
PRECISIONS = {
    "fp32": (torch.float32, torch.float32),
    "bf16, fp32 maps": (torch.float32, torch.bfloat16),
    "bf16, bf16 maps": (torch.bfloat16, torch.bfloat16),
}
"""The types of the input and of the output, which are the same on both sides."""


def step_of(layer: nn.Module, x: torch.Tensor, gradient: torch.Tensor) -> Callable[[], object]:
    """The gradients of the input and of every parameter, under autocast if the output's gradient is bf16."""

    def step() -> object:
        with torch.autocast("cpu", torch.bfloat16, enabled=gradient.dtype == torch.bfloat16):
            y = layer(x)
        return torch.autograd.grad(y, [x, *layer.parameters()], gradient)

    return step


def seconds(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def peak_megabytes(step: Callable[[], object]) -> float:
    """The most tensor memory that one step holds at a time, beyond what was there before it."""
    with profile(profile_memory=True) as run:
        step()
    events = [event for event in run.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))) / 1e6


def main() -> None:
    sphere, rows = gs.Icosphere(6), []
    for kind in sys.argv[1:] or LAYERS:
        layers = convolution(kind, sphere, 32, 32), LAYERS[kind](sphere, 32, 32)
        for name in PRECISIONS if kind in ("spiral", "spherical") else ["fp32"]:
            x, gradient = (torch.randn(8, sphere.n_vertices, 32).to(dtype) for dtype in PRECISIONS[name])
            steps = [step_of(layer, x.requires_grad_(), gradient) for layer in layers]
            # The first step builds tables, so they count towards memory but not towards time.
            their_peak, our_peak = map(peak_megabytes, steps)
            theirs, ours = np.min([[seconds(step) for step in steps] for _ in range(3)], axis=0)
            rows.append(
                f"{kind:10}{name:16}{theirs:7.3f}{ours:8.3f}{theirs / ours:7.1f}×"
                f"{their_peak:9.0f}{our_peak:9.0f}{our_peak / their_peak:7.0%}"
            )
    print(f"{torch.get_num_threads()} threads")
    print("layer     precision        peer s  ours s  faster  peer MB  ours MB  share", *rows, sep="\n")


if __name__ == "__main__":
    main()
