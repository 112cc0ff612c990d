"""The Laplacian and what follows from it, against libigl, SciPy's dense routines, and the sphere's own formulas."""

import igl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.mesh import operators

SEEDS = st.integers(0, 2**32 - 1)
quick = settings(max_examples=12, deadline=None, derandomize=True)


def sheet(seed, bumps=0.0, side=7):
    """A convex, open, irregular mesh of the unit square."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=2).reshape(-1, 2)
    flat = grid + rng.uniform(-0.3, 0.3, grid.shape) / side * (grid % 1 > 0)
    return gs.Mesh(np.c_[flat, bumps * rng.normal(size=len(flat))], Delaunay(flat).simplices)


def torn(seed):
    """A bumpy sheet and a bumpy ball, with some vertices masked."""
    rng, ball = np.random.default_rng(seed), gs.Icosphere(1)
    both = gs.join_surfaces(
        {"sheet": sheet(seed, 0.05), "ball": gs.Mesh(ball.vertices * rng.uniform(1, 1.2, (42, 1)), ball.faces)}
    )
    return both.replace(mask=rng.random(both.n_vertices) > 0.1)


def by_libigl(mesh):
    points, faces = mesh.vertices.copy(), mesh.faces[mesh.mask[mesh.faces].all(axis=1)]
    mass = igl.massmatrix(points, faces, igl.MASSMATRIX_TYPE_BARYCENTRIC).diagonal()
    return -igl.cotmatrix(points, faces).toarray(), np.pad(mass, (0, len(points) - len(mass)))


@quick
@given(SEEDS)
def test_the_operators_and_their_spectrum_and_heat_flow_are_libigls(seed):
    mesh = torn(seed)
    stiffness, mass = by_libigl(mesh)
    np.testing.assert_allclose(gs.laplacian(mesh).toarray(), stiffness, atol=1e-10)
    np.testing.assert_allclose(gs.mass_matrix(mesh).diagonal(), mass, atol=1e-14)
    used = mass > 0
    values, vectors = gs.eigenbasis(mesh, 20)
    inner = stiffness[used][:, used]
    np.testing.assert_allclose(values, linalg.eigvalsh(inner, np.diag(mass[used]))[:20], atol=1e-8)
    np.testing.assert_allclose(vectors.T @ (mass[:, None] * vectors), np.eye(20), atol=1e-9)
    np.testing.assert_allclose(stiffness @ vectors, mass[:, None] * vectors * values, atol=1e-8)
    assert not vectors[~used].any()
    heat = np.random.default_rng(seed).normal(size=mesh.n_vertices)
    wanted = heat.copy()
    wanted[used] = linalg.expm(-0.03 * inner / mass[used, None]) @ heat[used]
    np.testing.assert_allclose(gs.diffuse(heat, mesh, 0.03), wanted, atol=1e-4)


def test_the_spheres_eigenvalues_are_those_of_the_spherical_harmonics():
    sphere, degree = gs.Icosphere(4), np.repeat(np.arange(6), 2 * np.arange(6) + 1)
    values, vectors = gs.eigenbasis(sphere.replace(vertices=10 * sphere.vertices), 36)
    np.testing.assert_allclose(values, degree * (degree + 1) / 100, rtol=0.015)
    fitted = sphere.vertices @ np.linalg.lstsq(sphere.vertices, vectors[:, 1:4])[0]
    np.testing.assert_allclose(fitted, vectors[:, 1:4], atol=1e-4)


@pytest.mark.parametrize("count", [3, 30])
def test_two_solvers_give_the_same_vectors_where_eigenvalues_repeat(count, monkeypatch):
    iterative = gs.eigenbasis(gs.Icosphere(3), count)
    monkeypatch.setattr(operators, "_MOST_DENSE", 1000)
    np.testing.assert_allclose(gs.eigenbasis(gs.Icosphere(3), count).vectors, iterative.vectors, atol=1e-7)


@quick
@given(SEEDS, st.floats(1e-3, 1e3))
def test_moving_and_scaling_a_mesh_changes_only_the_units(seed, scale):
    mesh = torn(seed)
    moved = mesh.replace(vertices=scale * (Rotation.random(rng=seed).apply(mesh.vertices.copy()) + 3))
    before, after = gs.eigenbasis(mesh, 8), gs.eigenbasis(moved, 8)
    np.testing.assert_allclose(after.values * scale**2, before.values, atol=1e-7)
    np.testing.assert_allclose(after.vectors * scale, before.vectors, atol=1e-6)
    source = int(mesh.mask.argmax())
    np.testing.assert_allclose(gs.geodesic_distance(moved, source) / scale, gs.geodesic_distance(mesh, source), 1e-6)


@quick
@given(SEEDS)
def test_a_plane_has_exact_gradients_and_straight_geodesics(seed):
    flat, turn = sheet(seed), Rotation.random(rng=seed)
    mesh, slope = flat.replace(vertices=turn.apply(flat.vertices.copy())), turn.apply([2.0, -1.0, 0.0])
    frames = gs.tangent_frames(mesh)
    np.testing.assert_allclose(np.linalg.det(frames), 1)
    parts = np.stack([matrix @ (mesh.vertices @ slope + 5) for matrix in gs.gradient(mesh)], axis=1)
    np.testing.assert_allclose(np.einsum("vt,vtx->vx", parts, frames[:, :2]) - slope, 0, atol=1e-9)
    sources = np.random.default_rng(seed).choice(mesh.n_vertices, 3)
    straight = np.linalg.norm(mesh.vertices[:, None] - mesh.vertices[sources], axis=2).min(axis=1)
    np.testing.assert_allclose(gs.geodesic_distance(mesh, sources), straight, atol=1e-9)


def test_the_spheres_normals_gradients_and_distances():
    sphere = gs.Icosphere(4)
    height, frames = sphere.vertices[:, 2], gs.tangent_frames(sphere)
    np.testing.assert_allclose(frames[:, 2], sphere.vertices, atol=0.01)
    np.testing.assert_allclose(
        np.stack([each @ height for each in gs.gradient(sphere)], 1), frames[:, :2, 2], atol=0.01
    )
    np.testing.assert_allclose(gs.geodesic_distance(sphere, height == 1), np.arccos(height), rtol=0.002)


@quick
@given(SEEDS)
def test_distances_lie_between_the_straight_line_and_the_edges_on_any_soup_of_triangles(seed):
    rng = np.random.default_rng(seed)
    mesh = gs.Mesh(rng.integers(0, 4, (14, 3)), rng.integers(0, 14, (25, 3)), mask=np.arange(14) != 13)
    faces = mesh.faces[mesh.mask[mesh.faces].all(axis=1)]
    straight = np.linalg.norm(mesh.vertices[:, None] - mesh.vertices, axis=2)
    along_edges = dijkstra((straight + 1e-7) * mesh.replace(faces=faces).adjacency.toarray(), indices=0)
    found = gs.geodesic_distance(mesh, 0)
    assert np.array_equal(np.isinf(found), np.isinf(along_edges))
    assert (straight[0] - 1e-9 <= found).all() and (found <= along_edges + 1e-9).all()
    assert np.isfinite(gs.eigenbasis(mesh, 3).vectors).all()


def test_a_path_goes_around_the_mask():
    rows, columns = np.divmod(np.arange(25), 5)
    flat = np.c_[columns, rows]
    mesh = gs.Mesh(
        np.c_[flat, np.zeros(25)],
        [[v + each for each in face] for v in np.flatnonzero((flat < 4).all(1)) for face in ([0, 1, 6], [0, 6, 5])],
    )
    # Without the lower three vertices of the middle column, the way leads over (1, 2), (2, 3) and (3, 3).
    found = gs.geodesic_distance(mesh, 0, mask=(columns != 2) | (rows > 2))
    assert found[4] == pytest.approx(5**0.5 + 2**0.5 + 1 + 10**0.5)
    assert np.isinf(found[2])


def test_a_cortex_is_measured_in_millimetres_within_each_hemisphere():
    cortex = gs.Cortex(3)
    left = np.arange(cortex.n_vertices) < cortex.n_vertices // 2
    found = gs.geodesic_distance(cortex, 0)
    assert np.array_equal(np.isfinite(found), left & cortex.mask)
    assert 120 < found[np.isfinite(found)].max() < 250
    values, vectors = gs.eigenbasis(cortex, 3)
    assert values[1] == 0 < values[2]
    assert not vectors[~left, 0].any() and not vectors[left, 1].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mesh: gs.eigenbasis(mesh, 13), "from 1 to 12 vectors"),
        (lambda mesh: gs.eigenbasis(mesh, 2.5), "got 2.5"),
        (lambda mesh: gs.geodesic_distance(mesh, -1), "from 0 to 11"),
        (lambda mesh: gs.geodesic_distance(mesh, []), "one or more"),
        (lambda mesh: gs.geodesic_distance(mesh, 0, mask=np.arange(12) > 0), "outside the mask"),
        (lambda mesh: gs.laplacian(mesh, mask=[True]), "12 vertices"),
        (lambda mesh: gs.diffuse(np.zeros(12), mesh, -1), "0 or more"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(gs.InputError, match=message):
        call(gs.Icosphere(0))
