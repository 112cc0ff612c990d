import os
import subprocess
import sys

import pytest
from joblib import cpu_count

from geosurf.threads import cgroup_quotas

SCRIPT = """
import os
from geosurf.threads import share_cores
share_cores()
import threadpoolctl, torch
print(max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())))
"""
FEWER = """
import os
os.cpu_count = lambda: 64
from geosurf.threads import share_cores
share_cores()
import threadpoolctl
print(os.environ["OMP_NUM_THREADS"], *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""
UNSET = {name: value for name, value in os.environ.items() if "OMP_" not in name and "THREAD" not in name}
two_cores = pytest.mark.skipif(cpu_count() < 2 or sys.platform != "linux", reason="needs two cores and GNU OpenMP")


@two_cores
def test_a_quota_does_not_raise_the_users_own_lower_limit():
    env = UNSET | {"LOKY_MAX_CPU_COUNT": "2", "OPENBLAS_NUM_THREADS": "1"}
    ended = subprocess.run([sys.executable, "-c", FEWER], env=env, capture_output=True, text=True, check=True)
    assert ended.stdout == "2 1\n"


@two_cores
def test_a_quota_limits_every_pool_and_idle_threads_sleep():
    # joblib counts this limit as it does a container's quota.
    env = UNSET | {"LOKY_MAX_CPU_COUNT": "1", "OMP_DISPLAY_ENV": "VERBOSE"}
    ended = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=True)
    assert ended.stdout == "1\n"
    assert "GOMP_SPINCOUNT = '3000'" in ended.stderr


def test_the_quotas_above_a_service_are_found(tmp_path):
    assert cgroup_quotas(tmp_path) == []
    files = {
        "proc/self/cgroup": "1:name=systemd:/other.slice\n0::/user.slice/user-7.slice/run.scope/inner",
        "sys/fs/cgroup/other.slice/cpu.max": "100000 100000",
        "sys/fs/cgroup/user.slice/cpu.max": "400000 50000",
        "sys/fs/cgroup/user.slice/user-7.slice/cpu.max": "max 100000",
        "sys/fs/cgroup/user.slice/user-7.slice/run.scope/cpu.max": "150000 100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_quotas(tmp_path) == [2, 8]


def test_numpys_threads_stand_aside_during_a_fit_and_come_back():
    import numpy as np
    from lightning.pytorch.callbacks import LambdaCallback
    from threadpoolctl import ThreadpoolController

    import geosurf as gs

    blas, seen = ThreadpoolController().select(threading_layer="pthreads"), []
    if not blas.info():
        pytest.skip("This NumPy has no threads of its own.")
    watch = LambdaCallback(on_train_start=lambda *_: seen.extend(each["num_threads"] for each in blas.info()))
    clf = gs.SurfaceClassifier("spiralnet", surface=gs.Cortex(2), max_epochs=1, progress=False)
    with blas.limit(limits=2):
        clf.fit(np.random.default_rng(0).normal(size=(12, 324)), np.arange(12) % 2, callbacks=watch)
        assert set(seen) == {1} and {each["num_threads"] for each in blas.info()} == {2}
