import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from geosurf.cli.app import main

settings.register_profile("geosurf", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("geosurf")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public real files."""
    if "GEOSURF_TEST_DATA" not in os.environ:
        pytest.skip("set GEOSURF_TEST_DATA to the folder of real test data")
    return Path(os.environ["GEOSURF_TEST_DATA"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run a geosurf command in this process. An error that would show a traceback fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return SimpleNamespace(code=ended.value.code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def fresh_start(tmp_path, monkeypatch):
    """An empty working folder, and registries that forget what an example adds."""
    from geosurf.backbones.base import BACKBONES
    from geosurf.heads.base import HEADS
    from geosurf.models import presets, registration
    from geosurf.tasks.base import TASKS

    monkeypatch.chdir(tmp_path)
    for registry in (BACKBONES, HEADS, TASKS):
        registry.names()
        monkeypatch.setattr(registry, "_classes", dict(registry._classes))
    yield
    for name in list(registration._RECIPES):
        del presets.PRESETS[name], registration._RECIPES[name]
