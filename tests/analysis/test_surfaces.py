import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.analysis import ExplanationSpace
from geosurf.simulation.shapes import write_posed


def test_new_shapes_are_measured_against_the_reference_and_in_its_patches(tmp_path):
    ball, rng, dented = gs.Icosphere(3), np.random.default_rng(0), np.arange(46) % 2
    radius = 1 + 0.01 * rng.normal(size=(46, 642)) - 0.1 * np.outer(dented, ball.vertices[:, 2] > 0.8)
    egg = ball.vertices * [20, 12, 8] + 3 * ball.vertices[:, :1] ** 2
    table = pd.DataFrame({"id": [f"s{n:02}" for n in range(46)], "diagnosis": np.where(dented, "dented", "control")})
    write_posed(radius[..., None] * egg, ball.faces, table.id, tmp_path, 0)

    def prepared(rows):
        return gs.Cohort.from_files(table[rows], meshes=f"{tmp_path}/{{id}}.ply", progress=False)

    everyone = prepared(slice(None))
    fitted = ExplanationSpace(bootstrap=0).fit(everyone[:40])
    fitted.save(tmp_path / "analysis")
    space = ExplanationSpace.load(tmp_path / "analysis")
    # Alone, a person is their own cohort's mean shape, with no displacement at all.
    alone = prepared(slice(45, None))
    np.testing.assert_allclose(space.transform(alone), fitted.transform(everyone[45]), atol=0.02)
    assert space.explain(alone).sentences[0].startswith("Strong inward displacement of patch")

    other = gs.Cohort(table[:1], np.ones((1, 162, 1), np.float32), ["displacement"], gs.Icosphere(2), id="id")
    with pytest.raises(gs.InputError, match="analysis was made on"):
        space.explain(other)
