import hashlib

import numpy as np
import pytest
from nibabel.freesurfer import read_geometry
from nilearn.datasets import load_fsaverage

import geosurf as gs


def checksum(table):
    return hashlib.sha256(table.astype("<i4").tobytes()).hexdigest()


def test_order_6_has_the_faces_of_fsaverage6(real_data):
    _, faces = read_geometry(real_data / "templates/fsaverage6/surf/lh.white")
    np.testing.assert_array_equal(gs.Icosphere(6).faces, faces)


def test_order_7_has_the_faces_of_fsaverage():
    assert checksum(gs.Icosphere(7).faces) == "e4d1c5eff37285c6ca1e220f48b0346285d74259b8aa0d629e81463e762394aa"


@pytest.mark.parametrize("side", ["left", "right"])
def test_order_5_is_the_sphere_of_fsaverage5(side):
    real = load_fsaverage("fsaverage5")["sphere"].parts[side]
    np.testing.assert_array_equal(gs.Icosphere(5).faces, real.faces)
    np.testing.assert_allclose(gs.Icosphere(5).vertices, real.coordinates / 100, atol=2e-4)


@pytest.mark.parametrize("order", range(6))
def test_it_is_a_closed_unit_sphere_with_twelve_pentagons(order):
    sphere = gs.Icosphere(order)
    assert sphere.n_vertices - len(sphere.edges) + len(sphere.faces) == 2
    np.testing.assert_allclose(np.linalg.norm(sphere.vertices, axis=1), 1)
    assert (sphere.rings >= 0).sum(axis=1).tolist() == [5] * 12 + [6] * (sphere.n_vertices - 12)
    np.testing.assert_array_equal(gs.Icosphere(order + 1).vertices[: sphere.n_vertices], sphere.vertices)


def test_areas_add_up_to_the_sphere():
    assert gs.Icosphere(5).vertex_areas.sum() == pytest.approx(4 * np.pi, rel=1e-3)


@pytest.mark.parametrize("order", [-1, 8, 2.5, "5"])
def test_other_orders_are_refused(order):
    with pytest.raises(gs.InputError, match="0 to 7"):
        gs.Icosphere(order)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_rings_go_anticlockwise_in_the_tangent_plane(order):
    sphere = gs.Icosphere(order)
    for centre, ring in zip(sphere.vertices, sphere.rings, strict=True):
        points = sphere.vertices[ring[ring >= 0]]
        x = points[0] - (points[0] @ centre) * centre
        angles = np.arctan2(points[1:] @ np.cross(centre, x), points[1:] @ x) % (2 * np.pi)
        assert (np.diff(angles, prepend=0) > 0.5).all()


def test_neighbouring_rings_start_in_the_same_direction():
    sphere = gs.Icosphere(5)
    start = sphere.vertices[sphere.rings[:, 0]] - sphere.vertices
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    assert (np.prod(start[sphere.edges], axis=1).sum(axis=1) > 0.95).mean() > 0.97


def test_spirals_never_change():
    assert checksum(gs.Icosphere(4).spirals(20))[:16] == "7a3de5ae51ada2cd"


def test_charts_tile_the_sphere():
    sphere = gs.Icosphere(3)
    charts = sphere.charts
    assert sorted([0, 11, *charts[:, 1:, :-1].ravel()]) == list(range(sphere.n_vertices))
    for one, other in [(charts[:, 1:], charts[:, :-1]), (charts[:, 1:, :-1], charts[:, :-1, 1:])]:
        assert sphere.adjacency[one.ravel(), other.ravel()].all()


def test_the_hierarchy_is_the_lower_orders():
    sphere = gs.Icosphere(3)
    assert [level.order for level in sphere.hierarchy(9)] == [3, 2, 1, 0]
    values = np.random.default_rng(0).random(162)
    np.testing.assert_allclose(sphere.pooling.up @ values, gs.Icosphere(2).upsample(values, 3))
    plain = gs.Mesh(sphere.vertices, sphere.faces).coarser
    assert sorted(plain.edges.tolist()) == sorted(gs.Icosphere(2).edges.tolist())


@pytest.mark.parametrize(("grid", "shape"), [(1, (80, 561)), (2, (320, 153)), (3, (1280, 45)), (4, (5120, 15))])
def test_patches_have_the_published_sizes_and_cover_the_sphere(grid, shape):
    patches = gs.Icosphere(6).patches(grid)
    assert patches.shape == shape
    assert np.diff(np.sort(patches, axis=1)).all()
    assert len(np.unique(patches)) == 40962


@pytest.mark.parametrize("grid", range(5))
def test_every_patch_is_a_face_with_its_vertices_in_the_same_order(grid):
    sphere = gs.Icosphere(4)
    patches = sphere.patches(grid)
    corners = patches[patches < gs.Icosphere(grid).n_vertices].reshape(-1, 3)
    assert sorted(np.sort(corners).tolist()) == sorted(np.sort(gs.Icosphere(grid).faces).tolist())
    first, second = sphere.adjacency[patches[0]][:, patches[0]].nonzero()
    assert sphere.adjacency[patches[:, first].ravel(), patches[:, second].ravel()].all()
    handedness = np.sign(np.linalg.det(sphere.vertices[corners]))
    assert len(set(handedness)) == 1


def test_four_patches_in_a_row_make_up_their_parent():
    sphere = gs.Icosphere(4)
    for parent, children in zip(sphere.patches(1), sphere.patches(2).reshape(80, -1), strict=True):
        assert set(parent) == set(children)
    with pytest.raises(gs.InputError, match="0 to 4"):
        sphere.patches(5)
