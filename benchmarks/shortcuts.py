"""What each of the two shortcuts outside torch's public interface gains: a training step with it and without.

python benchmarks/shortcuts.py

Each case runs in a new process, since what the allocator has learned can't be undone.
"""

import json
import resource
import subprocess
import sys
import time

import torch

import geosurf as gs
from geosurf.nn import products

CASES = {
    "oneDNN's product": ["sit fp32", "spiralnet fp32"],
    "keeping freed memory": ["sit fp32", "spiralnet fp32"],
}


def leave_out(shortcut: str) -> None:
    """Put the best public form that we know in its place."""
    if shortcut == "oneDNN's product":
        products._HAS_AVX512 = False
    elif shortcut == "keeping freed memory":
        products.keep_freed_memory = lambda: None


def measure(case: str) -> tuple[float, int]:
    """The seconds of the fastest step, and the page faults of an average one."""
    name, precision = case.split()
    cortex, options = (gs.Cortex(6), {"depth": 2}) if name == "sit" else (gs.Cortex(5), {})
    net = gs.create_model(name, surface=cortex, in_channels=3, num_classes=2, **options)
    x, times, faults = torch.randn(2, cortex.n_vertices, 3), [], []
    for _ in range(12):
        started = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            outputs = net(x)
        outputs.sum().backward()
        times.append(time.perf_counter() - started)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    return min(times), (faults[-1] - faults[1]) // 10


def in_new_process(case: str, without: str) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, __file__, case, without]))


def main() -> None:
    usual = {case: in_new_process(case, "") for case in sorted({case for cases in CASES.values() for case in cases})}
    print(f"{'shortcut':24}{'step':16}with, ms  without   gain   faults  without")
    for shortcut, cases in CASES.items():
        for case in cases:
            (fast, few), (slow, many) = usual[case], in_new_process(case, shortcut)
            print(f"{shortcut:24}{case:16}{1e3 * fast:8.1f}{1e3 * slow:9.1f}{slow / fast:6.2f}×{few:9}{many:9}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        leave_out(sys.argv[2])
        print(json.dumps(measure(sys.argv[1])))
    else:
        main()
