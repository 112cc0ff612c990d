"""Threads that behave on a shared machine."""

import os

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
    if "OMP_NUM_THREADS" not in os.environ and (allowed := cpu_count()) < (os.cpu_count() or 1):
        os.environ["OMP_NUM_THREADS"] = str(allowed)
        os.environ.setdefault("NUMBA_NUM_THREADS", str(allowed))
        for pool in ThreadpoolController().lib_controllers:  # joblib has loaded NumPy
            pool.set_num_threads(min(allowed, pool.num_threads))
