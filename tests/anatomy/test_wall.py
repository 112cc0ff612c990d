import numpy as np
import pytest

from geosurf import Cortex, Icosphere, InputError, io
from geosurf.anatomy.wall import clear_wall

MASK = Cortex(5).mask[:10_242]


def grown(vertices, rings):
    for _ in range(rings):
        vertices = vertices | (Icosphere(5).adjacency @ vertices > 0)
    return vertices


FAR = np.arange(10_242) == np.flatnonzero(~grown(~MASK, 15))[0]


@pytest.mark.parametrize("empty", [0, np.nan])
def test_a_wider_wall_is_filled_from_the_cortex(empty):
    values = np.where(grown(~MASK, 2), empty, 2.5).astype(np.float32)
    clear_wall(values, 0)
    np.testing.assert_allclose(values, np.where(MASK, 2.5, 0), rtol=1e-6)


@pytest.mark.parametrize(
    ("empty", "value", "cause"),
    [
        (FAR, np.nan, "NaN or infinite values inside the cortex, at vertex"),
        (FAR, np.inf, "infinite"),
        (grown(FAR, 3), 0, "hole of zeros"),
        (grown(~MASK, 8), 0, "is 0"),
        (grown(~MASK, 8), np.nan, "NaN"),
    ],
)
def test_holes_and_large_empty_areas_are_refused(empty, value, cause):
    with pytest.raises(InputError, match=cause):
        clear_wall(np.where(empty, value, 2.5 * MASK).astype(np.float32), 0, never_zero=True)


def test_stray_zeros_of_thickness_and_any_zeros_of_a_sparse_map_stay():
    thickness, lesion = (2.5 * MASK * ~FAR).astype(np.float32), grown(FAR, 3).astype(np.float32)
    for values, never_zero in ((thickness, True), (lesion, False)):
        clear_wall(cleared := values.copy(), 0, never_zero=never_zero)
        np.testing.assert_array_equal(cleared, values)


def test_a_real_map_changes_only_where_it_was_empty(real_data):
    original = io.read_map(real_data / "subjects/qcache/surf/rh.thickness.fwhm10.fsaverage.mgh")
    mask = Cortex(7).mask[163_842:]
    clear_wall(values := original.copy(), 1, never_zero=True)
    assert (original[mask] == 0).sum() > 100
    assert values[mask].min() >= original[original > 0].min() * 0.999
    np.testing.assert_array_equal(values[mask & (original > 0)], original[mask & (original > 0)])
