"""How long ``geosurf demo`` takes alone, beside busy processes, and under an imitated CPU quota of half the cores.

python benchmarks/shared_machine.py [--cases alone one-busy busy quota crowded-quota] [--people 320]

No cgroup is changed. As Linux's bandwidth control does, the demo is stopped for the rest of each 100 ms in which it
has used up its share. In ``quota``, joblib is told the share, as it reads a container's. ``crowded-quota`` shows what
that is for: torch and OpenBLAS are given 32 threads, as they would take on a large machine. The script needs Unix.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import psutil
from joblib import cpu_count

PERIOD, LOOK = 0.1, 0.005
CORES = cpu_count()
SHARE = CORES / 2
THREADS = max(32, CORES)
MAIN = "from geosurf.cli.app import main; main()"
# The libraries would cut a number from the environment down to the cores that they find.
CROWDED = (
    "import geosurf.threads; geosurf.threads.share_cores(); import scipy.linalg, threadpoolctl, torch; "
    f"threadpoolctl.threadpool_limits({THREADS}); torch.set_num_threads({THREADS}); {MAIN}"
)
CASES = {
    "alone": "Alone",
    "one-busy": "Beside one busy process",
    "busy": f"Beside {CORES} busy processes",
    "quota": f"Under an imitated quota of {SHARE:g} of {CORES} cores",
    "crowded-quota": f"The same, forced to {THREADS} threads",
}


@contextlib.contextmanager
def started(*arguments: str, **variables: str) -> Iterator[psutil.Popen]:
    """A Python process that does not outlive the block."""
    command, quiet = [sys.executable, "-c", *arguments], subprocess.DEVNULL
    with psutil.Popen(command, env=os.environ | variables, stdout=quiet) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                child.kill()


def throttle(child: psutil.Popen, cores: float) -> None:
    """Let ``child`` and its workers have so many ``cores`` of each period until it ends. An overdraft is paid back."""
    allowed = used = 0.0
    while child.poll() is None:
        end, allowed = time.monotonic() + PERIOD, min(allowed, used) + cores * PERIOD
        stopped = []
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [child, *child.children(recursive=True)]
            while (used := sum(sum(each.cpu_times()[:4]) for each in family)) < allowed and time.monotonic() < end:
                time.sleep(LOOK)
            for each in family if used >= allowed else []:
                each.suspend()
                stopped.append(each)
        try:
            time.sleep(max(0, end - time.monotonic()))
        finally:
            for each in stopped:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.resume()


def demo(case: str, people: int) -> tuple[float, float]:
    """Seconds, and CPU seconds."""
    with contextlib.ExitStack() as stack:
        out = f"{stack.enter_context(tempfile.TemporaryDirectory())}/demo"
        for _ in range({"one-busy": 1, "busy": CORES}.get(case, 0)):
            stack.enter_context(started("while True: pass"))
        code = CROWDED if case == "crowded-quota" else MAIN
        variables = {"LOKY_MAX_CPU_COUNT": str(max(1, round(SHARE)))} if case == "quota" else {}
        before = os.times()
        child = stack.enter_context(started(code, "demo", "--people", str(people), "--out", out, **variables))
        if case.endswith("quota"):
            throttle(child, SHARE)
        if child.wait():
            sys.exit(f"The demo failed: {case}.")
        after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--people", type=int, default=320)
    given, first = parser.parse_args(), None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no busy or stopped process is left
    print("| `geosurf demo` | Seconds | Times the first row's | CPU seconds |\n|---|---|---|---|")
    for case in given.cases:
        seconds, cpu = demo(case, given.people)
        first = first or seconds
        print(f"| {CASES[case]} | {seconds:.1f} | {seconds / first:.1f} | {cpu:.1f} |", flush=True)


if __name__ == "__main__":
    main()
