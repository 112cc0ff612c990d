import numpy as np
import pytest

import geosurf as gs
from geosurf.anatomy.surfaces import same_triangles


def labelled(order, names):
    ball = gs.Icosphere(order)
    height = ball.vertices[:, 2]
    atlas = gs.Atlas(np.where(height > 0.9, -1, (height > 0).astype(int)), names)
    return ball.replace(mask=height <= 0.9, atlas=atlas, geometries={"inflated": 2 * ball.vertices})


LARGE, SMALL = labelled(2, ("tail", "head")), labelled(1, ("base", "head"))
BOTH = gs.join_surfaces({"hippocampus": LARGE, "amygdala": SMALL}, name="limbic", structure="shape")


def test_a_piece_of_a_joined_surface_is_the_mesh_that_was_joined():
    piece = BOTH.piece("amygdala")
    for part in ("vertices", "faces", "mask"):
        np.testing.assert_array_equal(getattr(piece, part), getattr(SMALL, part))
    np.testing.assert_array_equal(piece.geometry("inflated").vertices, 2 * SMALL.vertices)
    assert BOTH.atlas.names == ("tail", "hippocampus_head", "base", "amygdala_head")
    np.testing.assert_array_equal(piece.atlas.labels, np.where(SMALL.mask, SMALL.atlas.labels + 2, -1))


def test_one_hemisphere_keeps_the_cortex_s_areas_and_wall():
    cortex = gs.Cortex(3)
    right = cortex.piece("rh")
    np.testing.assert_allclose(right.vertex_areas, cortex.vertex_areas[642:])
    np.testing.assert_array_equal(right.mask, cortex.mask[642:])


def test_a_cohort_and_a_model_store_the_whole_surface(tmp_path):
    X = np.random.default_rng(0).normal(size=(12, BOTH.n_vertices))
    cohort = gs.Cohort.from_array(X, surface=BOTH)
    cohort.save(tmp_path / "cohort")
    fitted = gs.SurfaceClassifier("gcn", max_epochs=1, random_state=0).fit(cohort, np.arange(12) % 2)
    fitted.save(tmp_path / "run")
    for stored in (gs.Cohort.open(tmp_path / "cohort").surface, gs.load(tmp_path / "run").trained_.net.surface):
        assert (stored.name, stored.structure, stored.pieces) == ("limbic", "shape", BOTH.pieces)
        assert stored.atlas.names == BOTH.atlas.names
        np.testing.assert_array_equal(stored.atlas.labels, BOTH.atlas.labels)
        np.testing.assert_array_equal(stored.mask, BOTH.mask)
        np.testing.assert_array_equal(stored.geometries["inflated"], 2 * BOTH.vertices)


def test_triangles_are_the_same_in_any_listing_but_not_renumbered():
    assert same_triangles(SMALL, SMALL.replace(faces=SMALL.faces[::-1, [2, 1, 0]]))
    assert not same_triangles(SMALL, SMALL.replace(faces=np.roll(np.arange(42), 1)[SMALL.faces]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mask": np.ones(41)}, "41.*42 vertices"),
        ({"mask": np.arange(42)}, "A mask is True"),
        ({"pieces": {"a": 20, "b": 20}}, "42 in all"),
        ({"pieces": {"a": 20, "b": 22}}, "join two of the pieces"),
        ({"atlas": gs.Atlas(np.arange(42), ("one",))}, "below the count"),
    ],
)
def test_parts_that_do_not_fit_the_mesh_are_refused(change, cause):
    with pytest.raises(gs.InputError, match=cause):
        SMALL.replace(**change)
