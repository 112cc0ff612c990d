import numpy as np
import pytest
import torch
import trimesh
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.data.augmentation import Augmentation
from geosurf.errors import InputError

EVERYTHING = Augmentation(rotation=10, warp=5, patch_dropout=0.2, mixing=0.4, noise=0.1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def torus():
    shape = trimesh.creation.torus(2, 1, 48, 24)
    return gs.Mesh(shape.vertices, shape.faces)


def moved_coordinates(augmentation, sphere, count):
    """Where each vertex was read from, found by augmenting the map of coordinates."""
    x = torch.tensor(sphere.vertices).float().expand(count, -1, -1)
    moved = augmentation.on(sphere)(x, torch.zeros(count, 1))[0].double().numpy()
    return moved / np.linalg.norm(moved, axis=2, keepdims=True)


def test_the_default_changes_nothing():
    x, targets = torch.randn(3, 162, 2), torch.eye(3)
    torch.testing.assert_close(Augmentation().on(gs.Icosphere(2))(x, targets), (x, targets), rtol=0, atol=0)


def test_a_vanishing_rotation_reads_every_vertex_where_it_is():
    x = torch.randn(1, 2562, 2)
    moved, _ = Augmentation(rotation=1e-6).on(gs.Icosphere(4))(x, torch.zeros(1, 1))
    torch.testing.assert_close(moved, x, atol=1e-4, rtol=0)


def test_rotations_are_rigid_and_within_the_angle():
    sphere = gs.Icosphere(4)
    edge = np.linalg.norm(np.subtract(*sphere.vertices[sphere.edges.T]), axis=1).mean()
    angles = []
    for moved in moved_coordinates(Augmentation(rotation=20), sphere, 12):
        rotation = Rotation.align_vectors(moved, sphere.vertices)[0]
        error = np.linalg.norm(moved - rotation.apply(sphere.vertices.copy()), axis=1) / edge
        assert error.max() < 0.25
        assert error.mean() < 0.05
        angles.append(np.degrees(rotation.magnitude()))
    assert min(angles) < 10 < max(angles) <= 20


def test_the_largest_warp_stays_within_its_angle_and_folds_nothing():
    sphere = gs.Icosphere(4)
    moved = moved_coordinates(Augmentation(warp=15), sphere, 8)
    angles = np.degrees(np.arccos((moved * sphere.vertices).sum(axis=2).clip(max=1)))
    assert 10 < angles.max() < 15.5
    assert (np.linalg.det(moved[:, gs.Icosphere(3).faces]) > 0).all()
    assert Rotation.align_vectors(moved[0], sphere.vertices)[1] > 1, "a warp is no rotation"


def test_the_wall_stays_zero_and_does_not_dilute_the_cortex():
    cortex = gs.Cortex(3)
    sides = torch.tensor(cortex.mask * np.repeat([1, 2], 642)).float()[None, :, None].expand(6, -1, 2)
    moved, _ = Augmentation(rotation=30, warp=10).on(cortex)(sides, torch.zeros(6, 1))
    torch.testing.assert_close(moved, sides)
    assert not EVERYTHING.on(cortex)(sides, torch.zeros(6, 1))[0][:, ~cortex.mask].any()


def test_patch_dropout_clears_its_share_in_whole_patches():
    sphere = gs.Icosphere(5)
    x, _ = Augmentation(patch_dropout=0.25).on(sphere)(torch.ones(32, sphere.n_vertices, 1), torch.zeros(32, 1))
    assert x.mean() == pytest.approx(0.75, abs=0.03)
    patches = sphere.patches(1)
    inner = patches[:, np.bincount(patches.ravel())[patches[0]] == 1]
    assert x[:, inner, 0].std(dim=2).max() == 0
    assert not torch.equal(x[0], x[1])


def test_patch_dropout_clears_connected_pieces_of_any_mesh(torus):
    x, _ = Augmentation(patch_dropout=0.3).on(torus)(torch.ones(64, torus.n_vertices, 1), torch.zeros(64, 1))
    assert x.mean() == pytest.approx(0.7, abs=0.05)
    cleared = np.flatnonzero(x[0, :, 0] == 0)
    assert 0 < connected_components(torus.adjacency[cleared][:, cleared])[0] < len(cleared) / 10


def test_mixing_blends_maps_and_targets_alike():
    x = torch.randn(5, 42, 2)
    mixed, shares = Augmentation(mixing=2).on(gs.Icosphere(1))(x, torch.eye(5))
    torch.testing.assert_close(mixed, torch.einsum("ij,jvc->ivc", shares, x))
    torch.testing.assert_close(shares.sum(dim=1), torch.ones(5))
    assert ((shares.diag() >= 0.5) & (shares.diag() < 1)).all()


def test_noise_has_the_given_size():
    x, _ = Augmentation(noise=0.3).on(gs.Icosphere(3))(torch.zeros(8, 642, 2), torch.zeros(8, 1))
    assert x.std() == pytest.approx(0.3, rel=0.03)


def test_a_seed_repeats_it_in_any_precision_and_the_input_is_untouched():
    module, x = EVERYTHING.on(gs.Icosphere(3)), torch.randn(4, 642, 2)
    original, results = x.clone(), []
    for low_precision in (False, True):
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=low_precision):
            results.append(module(x, torch.eye(4)))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert torch.equal(x, original)


def test_a_sphere_that_is_a_plain_mesh_turns_as_an_icosphere_does():
    sphere, moved = gs.Icosphere(4), []
    for surface in (sphere, gs.Mesh(sphere.vertices, sphere.faces)):
        torch.manual_seed(3)
        moved.append(moved_coordinates(Augmentation(rotation=40), surface, 3))
    edge = np.linalg.norm(np.subtract(*sphere.vertices[sphere.edges.T]), axis=1).mean()
    assert np.linalg.norm(moved[0] - sphere.vertices, axis=2).mean() > edge
    assert np.linalg.norm(moved[0] - moved[1], axis=2).max() < 0.4 * edge


def test_motion_on_any_mesh_stays_on_its_piece_and_within_its_reach(torus):
    both = gs.join_surfaces({"ring": torus, "ball": gs.Icosphere(2)})
    x = torch.tensor(np.c_[both.vertices, np.arange(both.n_vertices) < torus.n_vertices]).float()[None]
    moved = Augmentation(warp=10).on(both)(x, torch.zeros(1, 1))[0]
    torch.testing.assert_close(moved[..., 3], x[..., 3])
    steps = (moved - x)[0, : torus.n_vertices].norm(dim=1) / np.sqrt(torus.vertex_areas.sum() / (4 * np.pi))
    assert np.radians(2) < steps.mean() < steps.max() < np.radians(14)


@pytest.mark.parametrize("wrong", [{"rotation": -1}, {"warp": 40}, {"patch_dropout": 1}, {"noise": "0.1"}])
def test_impossible_amounts_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Augmentation(**wrong)


@pytest.mark.parametrize("surface", [gs.Cortex(4), gs.Cortex(4).piece("lh")], ids=["spheres", "any mesh"])
def test_labels_move_with_the_whole_maps(surface):
    torch.manual_seed(0)
    points, mask = surface.geometry("white").vertices, torch.tensor(surface.mask)
    mean = torch.tensor(points[:, 1:2]).float() * mask[:, None]
    labels = torch.where(mask, (mean[:, 0] > -20).long(), -1)[None]
    augmenter = Augmentation(rotation=40).on(surface, mean, 2.0)
    x, moved = augmenter.with_labels(torch.zeros(1, surface.n_vertices, 1), labels, anatomy=True)
    known = moved[0] >= 0
    assert (moved != labels)[0, known].float().mean() > 0.02
    assert (((2 * x[0] + mean)[:, 0] > -20) != moved[0])[known].float().mean() < 0.01


def test_blending_keeps_the_spread_and_leaves_anothers_lesion_unlabelled():
    torch.manual_seed(0)
    surface = gs.Icosphere(5)
    x, labels = torch.randn(2, surface.n_vertices, 1), torch.zeros(2, surface.n_vertices).long()
    labels[0, :3] = 1
    blended, kept = Augmentation(blending=0.5).on(surface).with_labels(x, labels)
    assert (blended - x).std() > 0.05
    torch.testing.assert_close(blended.std(dim=(1, 2)), torch.ones(2), atol=0.03, rtol=0)
    assert kept[:, :4].tolist() == [[1, 1, 1, 0], [-1, -1, -1, 0]]
