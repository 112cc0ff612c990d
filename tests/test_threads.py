import os
import subprocess
import sys

import pytest

SCRIPT = """
import os
from geosurf.threads import share_cores
share_cores()
import threadpoolctl, torch
print(max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())))
"""


@pytest.mark.skipif(os.cpu_count() < 2 or sys.platform != "linux", reason="needs two cores and GNU OpenMP")
def test_a_quota_limits_every_pool_and_idle_threads_sleep():
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name and "THREAD" not in name}
    # joblib counts this limit as it does a container's quota.
    env |= {"LOKY_MAX_CPU_COUNT": "1", "OMP_DISPLAY_ENV": "VERBOSE"}
    ended = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=True)
    assert ended.stdout == "1\n"
    assert "GOMP_SPINCOUNT = '3000'" in ended.stderr
