"""Each mesh convolution beside its published form: forward and backward at ico6, 32 to 32 channels, batch 8.

python benchmarks/layers.py [spiral spherical gcn chebnet monet]
python benchmarks/layers.py --sizes SEED     # spiral and one-ring convolutions in fp32, at sizes drawn at random
"""

import sys
import time
import tracemalloc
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
    tracemalloc.start()  # large results lie in NumPy's memory, which torch's profiler does not see
    with profile(profile_memory=True) as run:
        step()
        arrays = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    events = [event for event in run.kineto_results.events() if event.name() == "[memory]"]
    tensors = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    return (tensors + arrays) / 1e6


def other_sizes(seed: int) -> None:
    """24 to 40 channels at batch 6, and five random sizes with 2 to 10 scans and 12 to 80 channels."""
    sphere, drawn = gs.Icosphere(6), np.random.default_rng(seed).integers([12, 12, 2], [81, 81, 11], (5, 3))
    print(f"{torch.get_num_threads()} threads\nlayer       in  out  batch  peer s  ours s  faster")
    for narrow, wide, batch in [(24, 40, 6), *drawn.tolist()]:
        x, gradient = (torch.randn(batch, sphere.n_vertices, channels) for channels in (narrow, wide))
        for kind in ("spiral", "spherical"):
            layers = convolution(kind, sphere, narrow, wide), LAYERS[kind](sphere, narrow, wide)
            steps = [step_of(layer, x.requires_grad_(), gradient) for layer in layers]
            steps[1]()
            theirs, ours = np.min([[seconds(step) for step in steps] for _ in range(3)], axis=0)
            print(f"{kind:10}{narrow:4}{wide:5}{batch:7}{theirs:8.3f}{ours:8.3f}{theirs / ours:7.1f}×")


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
    other_sizes(int(sys.argv[2])) if sys.argv[1:2] == ["--sizes"] else main()
