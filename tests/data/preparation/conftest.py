import zlib

import numpy as np
import pytest

import geosurf as gs
from geosurf.anatomy.templates import template


@pytest.fixture(scope="session")
def brain():
    """[2, V] a made-up map that is the same whenever it is asked for by the same name."""

    def make(name, kind="thickness", order=5):
        rng, values = np.random.default_rng(zlib.crc32(name.encode())), template(kind, order)
        values = values * rng.normal(1, 0.03, len(values)) + (0.5 if kind == "thickness" else 0)
        return (values * gs.Cortex(order).mask).astype(np.float32).reshape(2, -1)

    return make


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write text, or both hemispheres' maps to a name with {hemi} or {H}, in a scratch working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        else:
            for values, hemi, letter in zip(content, ("lh", "rh"), "LR", strict=True):
                gs.io.write_map(values, name.format(hemi=hemi, H=letter))
        return name

    return write


@pytest.fixture
def study(write, brain):
    """Three people with thickness maps, as the arguments of from_files."""
    for person in "abc":
        write(f"maps/{person}_{{hemi}}.mgh", brain(person))
    table = write("people.csv", "id,sex,age,group\nc,M,70,AD\na,F,71,CN\nb,F,72,AD\n")
    return {"table": table, "maps": {"thickness": "maps/{id}_{hemi}.mgh"}}


@pytest.fixture(scope="session")
def native(brain):
    """A person's registered sphere, turned away from fsaverage's vertices, and a function that puts maps on it."""
    from scipy.spatial.transform import Rotation

    turned = Rotation.from_rotvec([0.3, 0.2, 0.9]).apply(gs.Icosphere(6).vertices.copy())
    sphere = gs.Mesh(100 * turned, gs.Icosphere(6).faces)
    operator = gs.Resampler(gs.Icosphere(5), sphere)
    return sphere, lambda maps: [operator(side, side != 0, fill=0) for side in maps]
