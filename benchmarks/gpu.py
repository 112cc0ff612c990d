"""Everything that needs a GPU, in one run on simulated data. It downloads nothing. ``make gpu`` runs it.

python benchmarks/gpu.py [--device cuda] [--tiny] [--seconds 450] [--out build/gpu.txt]

1. Every preset gives the CPU's outputs and gradients on the device.
2. The tests of tests/test_gpu.py: fitting, explaining and saving on the device.
3. Training and prediction beside the peers at the papers' sizes, with memory (see steps.py).

A part that fails is reported, and the others still run. So is what was not reached within ``--seconds``. Either makes
the exit status 1. ``--device cpu --tiny`` tries the command itself where there is no GPU.
"""

import argparse
import copy
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import steps
import torch
from torch import Tensor

import geosurf as gs
from geosurf.models.hardware import choose_device, uses_bf16

ROOT = Path(__file__).resolve().parents[1]
TINY = {"width": 8, "depth": 1, "channels": [4, 4], "modes": 6}
# Relative errors. A gradient jumps where rounding takes a ReLU's input across zero, or changes the nearest patch.
MOST_ERROR = {"outputs": 1e-3, "gradients": 2e-2}

Job = Callable[[], Iterable[str]]


class OutOfTime(BaseException):
    """Not an ``Exception``, so that no library takes it for an error of its own."""


def agreement(model: str, surface: gs.Mesh, x: Tensor, options: dict[str, Any], device: torch.device) -> Iterator[str]:
    """The same weights on the CPU and on ``device``, in fp32."""
    net, found = steps.built(model, surface, options).eval(), []
    with torch.no_grad():
        for each in net.parameters():  # some start at zero, and would hide the layers before them
            each.add_(0.02 * torch.randn_like(each))
        if not list(net.parameters()) or net.head.is_solved:
            net = fitted(model, surface).eval()
    for place in (torch.device("cpu"), device):
        own, maps = copy.deepcopy(net).to(place), x.to(place, copy=True).requires_grad_()
        outputs = own(maps)
        weights = [each for each in own.parameters() if each.requires_grad]
        gradients = torch.autograd.grad(outputs[..., 1].sin().sum(), [maps, *weights], materialize_grads=True)
        found.append([outputs.detach().cpu(), torch.cat([each.flatten().cpu() for each in gradients])])
    errors = {name: float((b - a).norm() / a.norm()) for name, a, b in zip(MOST_ERROR, *found, strict=True)}
    yield f"{model:16}{errors['outputs']:9.1e}{errors['gradients']:11.1e}"
    if beyond := [name for name, error in errors.items() if not error <= MOST_ERROR[name]]:
        raise AssertionError(f"the {' and '.join(beyond)} differ from the CPU's")


def fitted(model: str, surface: gs.Cortex) -> gs.SurfaceModel:
    """A network that is solved gives zeros until it is fitted. This one takes standardised maps."""
    maps = steps.simulated(surface.order, 24)[1].numpy()
    clf = gs.SurfaceClassifier(model, surface=surface, device="cpu", progress=False, random_state=0)
    with torch.enable_grad():
        return clf.fit(maps, [0] * 12 + [1] * 12).trained_.net


def tests(device: torch.device, tiny: bool) -> Iterator[str]:
    chosen = ["-k", "spiralnet"] * tiny
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "tests/test_gpu.py"]
    environment = os.environ | {"GEOSURF_TEST_DEVICE": str(device)}
    done = subprocess.run([*command, *chosen], cwd=ROOT, env=environment, capture_output=True, text=True)
    lines = (done.stdout + done.stderr * bool(done.returncode)).splitlines()
    yield from lines if done.returncode else lines[-1:]
    if done.returncode:
        raise AssertionError(f"pytest ended with status {done.returncode}")


def plan(device: torch.device, tiny: bool) -> dict[str, dict[str, Job]]:
    """The jobs by name, under each part's heading."""
    options, (order, batch, rounds) = (TINY, (2, 2, 1)) if tiny else ({}, (6, 8, 10))
    small, large = steps.simulated(min(order, 4), 2), steps.simulated(order, batch)
    precisions = ["fp32", "bf16"][: 1 + uses_bf16("auto", device)]

    def speed(model: str) -> Iterator[str]:
        return steps.compare(steps.built(model, large[0], options), model, large[1].to(device), precisions, rounds)

    presets = [*gs.list_models(), *gs.list_models(per_vertex=True)]
    return {
        f"Relative difference from the CPU\n{'preset':16}{'outputs':>9}{'gradients':>11}": {
            f"agreement of {model}": partial(agreement, model, *small, options, device) for model in presets
        },
        "Tests": {"the tests": partial(tests, device, tiny)},
        f"Beside the peers, on {large[0]} in batches of {batch}\n{steps.HEADER}": {
            f"speed of {model}": partial(speed, model) for model in steps.WITH_PEERS
        },
    }


def run(parts: dict[str, dict[str, Job]], say: Callable[[str], None]) -> list[str]:
    """Do the jobs, and return the names of those that failed or were not reached."""
    unfinished = [name for jobs in parts.values() for name in jobs]
    try:
        for heading, jobs in parts.items():
            say(f"\n{heading}")
            for name, job in jobs.items():
                try:
                    for line in job():
                        say(line)
                except Exception as error:  # such as running out of memory: the other jobs are still worth having
                    say(f"FAILED, {name}: {type(error).__name__}: {error}")
                else:
                    unfinished.remove(name)
    except OutOfTime:
        say("Out of time. Give more with --seconds.")
    return unfinished


def stop(*_: Any) -> None:
    raise OutOfTime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--seconds", type=int, default=450)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu.txt")
    given, started = parser.parse_args(), time.monotonic()
    try:
        device = choose_device(given.device)
    except gs.InputError as error:
        sys.exit(f"{error} To try this command without a GPU: make gpu GPU_OPTIONS='--device cpu --tiny'")
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    torch.backends.cudnn.allow_tf32 = False  # so that fp32 is fp32 on both sides
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "The CPU: these are no figures for a GPU"
    parts = plan(device, given.tiny)
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with given.out.open("w", encoding="utf-8") as report:

        def say(line: str) -> None:
            for stream in (sys.stdout, report):
                print(line, file=stream, flush=True)

        say(f"{name}. torch {torch.__version__}, geosurf {gs.__version__}, simulated data.")
        signal.signal(signal.SIGALRM, stop)
        signal.alarm(max(given.seconds - int(time.monotonic() - started), 1))
        unfinished = run(parts, say)
        signal.alarm(0)
        verdict = f"Failed or not reached: {', '.join(unfinished)}." if unfinished else "All passed."
        say(f"\n{verdict} {time.monotonic() - started:.0f} s. Wrote {given.out}.")
    sys.exit(bool(unfinished))


if __name__ == "__main__":
    main()
