import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import geosurf as gs


@pytest.fixture
def explanation():
    cortex = gs.Cortex(3)
    channels = np.random.default_rng(0).normal(size=(3, cortex.n_vertices, 2)).astype(np.float32) * cortex.mask[:, None]
    keys = pd.DataFrame({"id": ["../x", "=1+1", "../X"]})
    return gs.Explanation(
        channels.sum(axis=2), np.ones(3), "AD", "lrp", cortex, channels, features=("thickness", "curv"), keys=keys
    )


def test_density_is_the_sum_over_the_area_and_parents_pool_both(explanation):
    cortex, table = explanation.surface, explanation.regions()

    def density(*regions):
        inside = np.isin(cortex.atlas.labels, [cortex.atlas.names.index(name) for name in regions])
        return explanation.maps[:, inside].sum(axis=1) / cortex.vertex_areas[inside].sum()

    occipital = [f"rh_{name}" for name in ("cuneus", "lateraloccipital", "lingual", "pericalcarine")]
    np.testing.assert_allclose(table["relevance:lh_insula"], density("lh_insula"), rtol=1e-4)
    np.testing.assert_allclose(table["relevance:rh_occipital_lobe"], density(*occipital), rtol=1e-4)
    np.testing.assert_allclose(table["relevance:brain"], density(*cortex.atlas.names), rtol=1e-4)
    pd.testing.assert_frame_equal(explanation.relevance(), -table.iloc[:, :68])


def test_any_atlas_on_any_mesh(tmp_path):
    square = gs.Mesh([[0, 0, 0], [3, 0, 0], [0, 2, 0], [3, 2, 0]], [[0, 1, 2], [1, 3, 2]])
    found = gs.Explanation(np.array([[1.0, 2, 4, 8]]), np.array([20.0]), 1, "lrp", square)
    table = found.regions(gs.Atlas(np.array([0, 0, 2, -1]), ("bottom", "absent", "corner")))
    assert table.to_dict("list") == {"relevance:bottom": [1], "relevance:corner": [2]}
    assert found.remainder == [5]
    assert all(name.startswith("relevance:patch_") for name in found.regions())
    with pytest.raises(gs.InputError, match="labels 3 vertices"):
        found.regions(gs.Atlas(np.zeros(3, int), ("all",)))
    found.save(tmp_path / "out")
    assert nib.load(tmp_path / "out/maps/0.shape.gii").agg_data().tolist() == [1, 2, 4, 8]


def test_saved_maps_belong_to_their_person_and_side_whatever_the_ids(explanation, tmp_path):
    out = tmp_path / "deep" / "out"
    replace(explanation, simulated=True).save(out, groups=["all", "../CN", "all"])
    assert [path.name for path in tmp_path.glob("deep/*")] == ["out"]
    scans = gs.io.read_table(out / "scans.csv")
    assert scans["id"].tolist() == explanation.keys["id"].tolist()
    assert scans["file"].str.lower().is_unique
    assert "'=1+1" in (out / "regions.csv").read_text()
    for row, stem in enumerate(scans["file"]):
        expected = np.split(np.column_stack([explanation.maps[row], explanation.channels[row]]), 2)
        gifti, mgh = nib.load(out / f"maps/{stem}_lh.shape.gii"), nib.load(out / f"maps/{stem}_rh.mgh")
        np.testing.assert_array_equal(np.transpose(gifti.agg_data()), expected[0])
        np.testing.assert_array_equal(mgh.get_fdata().squeeze(), expected[1])
    assert [array.meta["Name"] for array in gifti.darrays] == ["lrp for AD (simulated)", "thickness", "curv"]
    np.testing.assert_allclose(gs.io.read_map(out / "group/all_lh.mgh"), explanation.maps[::2, :642].mean(0), atol=1e-6)
    assert len(list(out.glob("group/*_lh.mgh"))) == 3
    assert json.loads((out / "explanation.json").read_text())["simulated"]
    assert not pd.read_csv(out / "relevance.csv")["held_out"].any()
    with pytest.raises(gs.StoreError, match="already exists"):
        explanation.save(out)


def test_nilearn_gets_each_hemisphere(explanation):
    image = explanation.to_nilearn()
    np.testing.assert_array_equal(image.data.parts["right"], explanation.maps[:, 642:].T)
    np.testing.assert_array_equal(image.mesh.parts["left"].coordinates, explanation.surface.geometry().vertices[:642])
    assert explanation[1].to_nilearn().shape == (1284,)


@pytest.mark.parametrize("orders", [{"rh": 1}, {"lh": 2, "rh": 1}, {"amygdala": 1}])
def test_nilearn_gets_the_sides_of_any_surface(orders):
    surface = gs.join_surfaces({side: gs.Icosphere(order) for side, order in orders.items()})
    maps = np.arange(surface.n_vertices, dtype=np.float32)[None]
    image = gs.Explanation(maps, np.ones(1), "AD", "lrp", surface).to_nilearn()
    assert len(image.data.parts) == len(orders)
    part = "right" if "rh" in orders else "left"
    np.testing.assert_array_equal(image.data.parts[part], maps[0, -42:])
    np.testing.assert_array_equal(image.mesh.parts[part].faces, gs.Icosphere(1).faces)
