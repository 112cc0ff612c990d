import numpy as np
import pandas as pd
import pytest

import geosurf as gs


@pytest.fixture(scope="session")
def brains(real_data):
    """The 180 real brains [people, vertices], their table, and where all have a value."""
    table = pd.read_csv(real_data / "thickness/participants.csv")
    paths = [[real_data / f"thickness/maps/{id}_{side}2fsaverage5_20.mgh" for side in ("lh", "rh")] for id in table.ID2]
    maps = np.array([np.concatenate([gs.io.read_map(path) for path in both]) for both in paths], np.float32)
    return maps, table, (maps > 0).all(axis=0) & gs.Cortex(5).mask
