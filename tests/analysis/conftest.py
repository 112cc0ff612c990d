import pandas as pd
import pytest

import geosurf as gs
from geosurf.analysis import ExplanationSpace, Records


def flat(simulation):
    return pd.concat([simulation.cohort.table, simulation.cohort.regions], axis=1)


@pytest.fixture(scope="session")
def simulated():
    return gs.simulate({"CN": 200, "MCI": 100, "AD": 100}, order=2, scans=2, seed=1)


@pytest.fixture(scope="session")
def records(simulated):
    return Records.from_cohort(simulated.cohort, follow_up=simulated.follow_up)


@pytest.fixture(scope="session")
def space(records):
    return ExplanationSpace(bootstrap=200).fit(records)


@pytest.fixture(scope="session")
def newcomers():
    """Other people from the same population, as one table."""
    simulation = gs.simulate({"CN": 300, "MCI": 200, "AD": 200}, order=2, seed=2)
    return flat(simulation).assign(participant_id=lambda table: "new-" + table.participant_id), simulation


@pytest.fixture(scope="session")
def _small():
    table = flat(gs.simulate({"CN": 40, "AD": 30}, order=2, seed=3, effect=2))
    return table[[name for name in table if ":" not in name or "temporal" in name or "hippocampus" in name]]


@pytest.fixture
def small(_small):
    """Seventy simulated people with a few regions, to be changed freely."""
    return _small.copy()
