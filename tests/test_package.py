import subprocess
import sys

import pytest

import geosurf as gs

OPTIONAL = {"pandas", "sklearn", "lightning", "nibabel", "nilearn", "matplotlib", "torch_geometric", "zennit", "captum"}


def imported_by(code):
    script = f"{code}\nimport sys\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stderr.split()
    )


def test_import_and_help_load_no_heavy_library():
    code = "from geosurf.cli.app import app\napp(['--help'], standalone_mode=False)"
    assert not imported_by(code) & (OPTIONAL | {"numpy", "scipy", "torch"})


def test_a_model_needs_torch_numpy_and_scipy_alone():
    code = (
        "import geosurf as gs, torch\n"
        "for name in gs.list_models():\n"
        "    gs.create_model(name, surface=gs.Cortex(2), in_channels=1, num_classes=2)(torch.zeros(2, 324, 1))"
    )
    loaded = imported_by(code)
    assert "torch" in loaded
    assert not loaded & OPTIONAL


@pytest.mark.parametrize("package", ["", "analysis", "attribution", "benchmark", "io", "nn", "report"])
def test_every_public_name_exists(package):
    module = getattr(gs, package) if package else gs
    assert module.__all__
    assert all(getattr(module, name) is not None for name in module.__all__)
