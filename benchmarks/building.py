"""How long each preset takes to build at ico6, with its surface, in a process that has built nothing before.

python benchmarks/building.py
"""

import time
from multiprocessing import get_context

from geosurf import Cortex, create_model, list_backbones, list_heads, list_models


def seconds(model: str) -> float:
    started = time.perf_counter()
    create_model(model, surface=Cortex(6), in_channels=3, num_classes=2)
    return time.perf_counter() - started


if __name__ == "__main__":
    # Listing imports the parts, so that imports are not timed.
    print(f"{len(list_backbones())} backbones, {len(list_heads())} heads")
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for model in list_models():
            print(f"{model:12}{pool.apply(seconds, [model]):5.2f} s")
