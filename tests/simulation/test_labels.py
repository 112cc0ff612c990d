import numpy as np
import pytest

import geosurf as gs


def test_a_drawn_lesion_has_its_area_and_depth_and_is_smoothed_as_the_maps_are():
    healthy = gs.simulate({"CN": 4}, order=4).cohort
    sharp, smoothed = (
        gs.simulation.draw_lesions(healthy, area=(900, 900), depth=(0.3, 0.3), fwhm=fwhm) for fwhm in (0, 15)
    )
    masks, before = sharp.labels["lesion"].values > 0, healthy.read()[..., 0]
    assert masks @ healthy.surface.vertex_areas == pytest.approx(900 * sharp.table["has_lesion"], abs=60)
    np.testing.assert_allclose(sharp.read()[..., 0], before * (1 - 0.3 * masks), atol=1e-6)
    expected = gs.smooth(0.3 * before * masks, healthy.surface, 15, smoother="freesurfer")
    np.testing.assert_allclose(before - smoothed.read()[..., 0], expected, atol=1e-5)


def test_lesions_leave_the_follow_up_and_other_label_maps():
    healthy = gs.simulate({"CN": 4}, order=3).cohort.with_labels("other", np.eye(4, 1284, dtype=bool))
    drawn = gs.simulation.draw_lesions(healthy)
    assert drawn.follow_up.equals(healthy.follow_up)
    np.testing.assert_array_equal(drawn.labels["other"].values, healthy.labels["other"].values)


def test_regions_leave_the_template_as_far_as_the_folds_do():
    still, warped = (gs.simulation.warped_templates(2, order=4, warp=warp, noise=0) for warp in (0, 5))
    labels, atlas, mask = still.labels["aparc"], still.surface.atlas, still.surface.mask
    assert [labels.names[each] for each in labels.values[0, mask]] == [
        atlas.names[each][3:] for each in atlas.labels[mask]
    ]
    changed = (warped.labels["aparc"].values != labels.values)[:, mask]
    moved = np.abs(warped.read() - still.read())[:, mask, 0]
    assert 0.1 < changed.mean() < 0.4
    assert moved[changed].mean() > moved[~changed].mean() > 0
