"""Threads that behave on a shared machine."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# An idle thread of OpenMP or OpenBLAS spins for milliseconds. Where cores are short, it takes them from the very
# thread that it waits for. These settings let it sleep after some microseconds.
_SHORT_WAITS = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "3000", "OPENBLAS_THREAD_TIMEOUT": "16"}


def share_cores() -> None:
    """Let idle threads sleep, and start no more than a CPU quota allows. The user's own variables hold.

    The libraries read these settings when they load, so this comes before NumPy and torch are imported.
    """
    if not _SHORT_WAITS.keys() & os.environ.keys():
        os.environ.update(_SHORT_WAITS)
    from joblib import cpu_count
    from threadpoolctl import ThreadpoolController

    # torch and NumPy count the machine's cores, of which a container may be allowed a few.
    allowed = min([cpu_count(), *cgroup_quotas()])
    if "OMP_NUM_THREADS" not in os.environ and allowed < (os.cpu_count() or 1):
        os.environ["OMP_NUM_THREADS"] = str(allowed)
        for name in ("NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
            os.environ.setdefault(name, str(allowed))
        for pool in ThreadpoolController().lib_controllers:  # joblib has loaded NumPy
            pool.set_num_threads(min(allowed, pool.num_threads))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep NumPy's and SciPy's OpenBLAS to one thread, where their work alternates with torch's.

    Each has threads of its own, which spin after a product and take the cores from torch's. A BLAS that uses OpenMP
    shares torch's threads, and is left alone.
    """
    from threadpoolctl import ThreadpoolController

    with ThreadpoolController().select(threading_layer="pthreads").limit(limits=1):
        yield


def cgroup_quotas(root: Path = Path("/")) -> list[int]:
    """In cores, the quotas of this process's cgroup (version 2) and of those above it.

    joblib reads only the topmost, which is a container's. systemd limits a service or a login further down.
    """
    quotas = []
    with suppress(OSError):  # only Linux has cgroups
        for own in map(Path, re.findall(r"^0::/(.*)", (root / "proc/self/cgroup").read_text(), re.MULTILINE)):
            for file in (root / "sys/fs/cgroup" / group / "cpu.max" for group in (own, *own.parents)):
                if file.exists() and (limit := re.match(r"(\d+) (\d+)", file.read_text())):
                    quotas.append(math.ceil(int(limit[1]) / int(limit[2])))
    return quotas
