import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.anatomy.regions import patch_atlas


def sheet(count, seed):
    """An open mesh whose vertices crowd to one side, folded so tightly that its layers nearly touch."""
    flat = np.random.default_rng(seed).random((count, 2)) ** [1.5, 1]
    angle = 12 * flat[:, 0]
    radius = 0.08 + 0.001 * angle
    faces = Delaunay(flat).simplices
    short = np.linalg.norm(flat[faces] - flat[faces[:, [1, 2, 0]]], axis=2).max(axis=1) < 4 / np.sqrt(count)
    return gs.Mesh(np.c_[radius * np.cos(angle), radius * np.sin(angle), flat[:, 1]], faces[short])


def members(mesh, grid):
    return [row[row >= 0] for row in mesh.patches(grid)]


@pytest.mark.parametrize("mesh", [sheet(6000, 0), gs.Cortex(5).piece("rh"), gs.Cortex(4).geometry("pial")], ids=repr)
def test_patches_are_connected_compact_and_of_about_equal_area(mesh):
    patches = members(mesh, 1)
    np.testing.assert_array_equal(np.sort(np.concatenate(patches)), np.flatnonzero(mesh.mask))
    areas = np.array([mesh.vertex_areas[patch].sum() for patch in patches])
    assert 0.75 < areas.min() / areas.mean() < areas.max() / areas.mean() < 1.25
    lengths = mesh.adjacency.astype(float)
    lengths.data = np.linalg.norm(np.subtract(*mesh.vertices[np.array(lengths.nonzero())]), axis=1)
    inside = [lengths[patch][:, patch] for patch in patches]
    whole = [connected_components(graph)[0] == 1 for graph in inside]
    assert np.mean(whole) > 0.95
    across = np.array([dijkstra(graph).max() for graph in inside]) / (2 * np.sqrt(areas / np.pi))
    assert across[whole].mean() < 1.8, "an equilateral triangle is 1.35 times as wide as a disc of its area"


@given(count=st.integers(3, 60), faces=st.integers(1, 80), seed=st.integers(0, 999))
def test_patches_cover_and_nest_on_any_heap_of_triangles(count, faces, seed):
    random = np.random.default_rng(seed)
    mask = (random.random(count) < 0.8) | (np.arange(count) == 0)
    mesh = gs.Mesh(random.integers(0, 3, (count, 3)), random.integers(0, count, (faces, 3)), mask=mask)
    parents, children = members(mesh, 1), members(mesh, 2)
    assert set(np.concatenate(parents)) == set(np.flatnonzero(mask))
    assert min(map(len, children)) >= 1
    for number, parent in enumerate(parents):
        assert set(np.concatenate(children[4 * number : 4 * number + 4])) == set(parent)


@given(seed=st.integers(0, 999))
def test_renumbering_changes_no_patch(seed):
    mesh, random = sheet(400, seed), np.random.default_rng(seed)
    old = random.permutation(400)
    renumbered = gs.Mesh(mesh.vertices[old], random.permutation(old.argsort()[mesh.faces])[:, [1, 2, 0]])
    np.testing.assert_array_equal(np.append(old, -1)[renumbered.patches(2)], mesh.patches(2))


def test_moving_the_mesh_changes_no_patch():
    mesh = gs.Cortex(3).piece("lh")
    moved = mesh.replace(vertices=Rotation.from_rotvec([1, 2, 3]).apply(mesh.vertices.copy()) + 40)
    assert list(map(set, members(moved, 1))) == list(map(set, members(mesh, 1)))


def test_patches_never_change_since_stored_models_rely_on_them():
    x, y = np.divmod(np.arange(1200), 30)
    corners = np.flatnonzero((x < 39) & (y < 29))[:, None]
    mesh = gs.Mesh(np.c_[3 * x, 2 * y, x * y % 5], np.vstack([corners + step for step in ([0, 30, 1], [1, 30, 31])]))
    assert hashlib.sha256(mesh.patches(2).astype("<i8").tobytes()).hexdigest()[:16] == "6f028cc024317ff8"


def test_pieces_get_patches_of_their_own_in_proportion_to_their_area():
    ball = gs.Icosphere(3)
    both = gs.join_surfaces({"large": ball.replace(vertices=2 * ball.vertices), "small": gs.Icosphere(2)})
    atlas = patch_atlas(both)
    assert (atlas.names[0], atlas.names[31], atlas.names[-1]) == ("large_patch_01", "large_patch_32", "small_patch_08")
    assert atlas.labels[both.pieces["large"]].max() == 31 < atlas.labels[both.pieces["small"]].min()
