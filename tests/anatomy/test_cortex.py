import numpy as np
import pytest
from nibabel.freesurfer import read_annot, read_geometry
from nilearn.datasets import load_fsaverage

import geosurf as gs


def annotated(folder, hemisphere):
    """Each vertex's region in FreeSurfer's own file."""
    labels, _, names = read_annot(folder / f"label/{hemisphere}.aparc.annot")
    return np.array([f"{hemisphere}_{name.decode()}" for name in names])[labels.clip(0)]


@pytest.mark.parametrize(("order", "agreement"), [(5, 1), (6, 0.95)])
def test_labels_are_freesurfers(real_data, order, agreement):
    cortex = gs.Cortex(order)
    real = np.concatenate([annotated(real_data / f"templates/fsaverage{order}", side) for side in ("lh", "rh")])
    ours = np.array(cortex.atlas.names)[cortex.atlas.labels]
    assert len(cortex.atlas.names) == 68
    assert (ours == real)[cortex.mask].mean() >= agreement


def test_the_wall_is_what_freesurfer_leaves_unlabelled(real_data):
    for side, mask in zip(("lh", "rh"), gs.Cortex(5).mask.reshape(2, -1), strict=True):
        real = annotated(real_data / "templates/fsaverage5", side)
        np.testing.assert_array_equal(~mask, np.isin(real, [f"{side}_unknown", f"{side}_corpuscallosum"]))


def test_areas_are_square_millimetres_of_the_white_surface(real_data):
    white = gs.Mesh.from_nilearn(load_fsaverage("fsaverage5")["white_matter"])
    assert gs.Cortex(5).vertex_areas.sum() == pytest.approx(white.to_trimesh().area)
    real = gs.Mesh(*read_geometry(real_data / "templates/fsaverage6/surf/lh.white"))
    assert np.corrcoef(gs.Cortex(6).vertex_areas[:40962], real.vertex_areas)[0, 1] > 0.8


def test_the_right_hemisphere_repeats_the_left():
    cortex, sphere = gs.Cortex(2), gs.Icosphere(2)
    assert gs.Cortex(5).n_vertices == 20484
    for ours, left in [(cortex.patches(1), sphere.patches(1)), (cortex.spirals(), sphere.spirals())]:
        np.testing.assert_array_equal(ours, np.vstack([left, left + 162]))
    np.testing.assert_allclose(cortex.pooling.down.toarray(), np.kron(np.eye(2), sphere.pooling.down.toarray()))
    assert [(level.n_vertices, level.part.order) for level in cortex.hierarchy(9)] == [(324, 2), (84, 1), (24, 0)]
