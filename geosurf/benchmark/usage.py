"""The time and memory that a piece of work takes."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

_SECONDS_BETWEEN_LOOKS = 0.02


@contextmanager
def measured() -> Iterator[dict[str, float]]:
    """Yield a dict that gets ``seconds``, ``cpu_seconds``, ``memory_mb`` (peak above the start), ``gpu_memory_mb``."""
    _release()
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    process, ended = psutil.Process(), threading.Event()

    def held() -> int:
        # Pages of a memory-mapped cohort are shared: they are the system's cache, not the model's need.
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    before = peak = held()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            peak = max(peak, held())

    usage: dict[str, float] = {}
    watcher = threading.Thread(target=watch, daemon=True)
    started, cpu_started = time.perf_counter(), time.process_time()
    watcher.start()
    try:
        yield usage
    finally:
        usage.update(seconds=time.perf_counter() - started, cpu_seconds=time.process_time() - cpu_started)
        ended.set()
        watcher.join()
    usage["memory_mb"] = (max(peak, held()) - before) / 1e6
    if torch.cuda.is_available():
        usage["gpu_memory_mb"] = torch.cuda.max_memory_allocated() / 1e6


def _release() -> None:
    """Hand back what earlier fits freed. glibc would keep it, and this fit would seem to need none."""
    gc.collect(1)
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
