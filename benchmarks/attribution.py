"""What attribution costs: LRP beside a training step, occlusion beside Captum's, and memory beside the cohort's size.

python benchmarks/attribution.py lrp|occlusion|memory [--order 5] [--scans 8] [spiralnet sit ...]

Networks are untrained presets on random maps with 3 channels. Each time is of a whole ``gs.attribute`` call, with the
copying and checking of the network.
"""

import argparse
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import torch
from captum.attr import FeatureAblation

import geosurf as gs


def seconds(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def lrp(net: gs.SurfaceModel, x: torch.Tensor) -> str:
    optimiser = torch.optim.AdamW(net.parameters(), lr=1e-5)
    targets = torch.eye(2)[torch.arange(len(x)) % 2]

    def step() -> None:
        optimiser.zero_grad()
        net.head.loss(net(x), targets, torch.ones(2)).backward()
        optimiser.step()

    training, methods = seconds(step, 4), dict.fromkeys(["lrp", net.backbone.attribution])
    costs = [f"{method} {seconds(partial(gs.attribute, net, x, method), 4) / training:.1f} steps" for method in methods]
    return "   ".join([f"fp32 training step {training:6.2f} s", *costs])


def occlusion(net: gs.SurfaceModel, x: torch.Tensor) -> str:
    regions = torch.tensor(net.surface.atlas.labels + 1)[None, :, None]
    net.eval()(x)
    theirs = seconds(lambda: FeatureAblation(net).attribute(x, target=1, feature_mask=regions), 1)
    ours = seconds(lambda: gs.attribute(net, x, "occlusion"), 1)
    return f"FeatureAblation {theirs:6.2f} s   occlusion {ours:6.2f} s   {theirs / ours:.1f}× as fast"


def memory(order: int) -> None:
    """The peak private memory of ``geosurf explain --method lrp``, which writes every scan's maps."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (300, 3000):
            cohort = gs.simulate({"CN": count // 2, "AD": count // 2}, order=order, seed=0).cohort
            cohort.save(folder / "cohort", overwrite=True)
            if not (folder / "run").exists():
                gs.SurfaceClassifier().fit(cohort, "diagnosis").save(folder / "run")
            command = ["geosurf", "explain", "run", "cohort", "--method", "lrp", "--format", "mgh", "--overwrite"]
            process, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL), 0
            while process.poll() is None:
                usage = process.memory_info()
                peak = max(peak, usage.rss - usage.shared)
                psutil.wait_procs([process], timeout=0.02)
            print(f"{count:5} scans   {peak / 2**20:.0f} MB   exit status {process.returncode}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["lrp", "occlusion", "memory"])
    parser.add_argument("models", nargs="*", default=["spiralnet", "sunet", "gcn", "chebnet", "monet", "sit", "ms-sit"])
    parser.add_argument("--order", type=int, default=5)
    parser.add_argument("--scans", type=int, default=8)
    given = parser.parse_intermixed_args()
    if given.what == "memory":
        return memory(given.order)
    cortex = gs.Cortex(given.order)
    x = torch.randn(given.scans, cortex.n_vertices, 3)
    for model in given.models:
        net = gs.create_model(model, surface=cortex, in_channels=3, num_classes=2)
        print(f"{model:11}{(lrp if given.what == 'lrp' else occlusion)(net, x)}", flush=True)
    return None


if __name__ == "__main__":
    main()
