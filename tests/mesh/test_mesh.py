"""Geometry, rings, spirals and pooling on meshes of any shape."""

import hashlib

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import Delaunay

import geosurf as gs
from geosurf.mesh.hierarchy import cells


@st.composite
def sheets(draw):
    """Open meshes of irregular valence, with all faces wound one way."""
    points = np.random.default_rng(draw(st.integers(0, 999))).random((draw(st.integers(4, 150)), 2))
    return gs.Mesh(np.c_[points, points[:, 0] ** 2], Delaunay(points).simplices)


@st.composite
def tangles(draw):
    """Any faces at all: repeated, degenerate, flipped and non-manifold ones, and vertices in none."""
    random, count = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 60))
    return gs.Mesh(random.random((count, 3)), random.integers(0, count, (draw(st.integers(1, 80)), 3)))


def neighbours(mesh, vertex):
    return set(mesh.faces[(mesh.faces == vertex).any(axis=1)].ravel().tolist()) - {vertex}


@given(sheets())
def test_edges_and_areas_are_those_of_trimesh(mesh):
    peer = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert sorted(mesh.edges.tolist()) == sorted(peer.edges_unique.tolist())
    np.testing.assert_allclose(mesh.vertex_areas, peer.faces_sparse @ peer.area_faces / 3)


@given(sheets() | tangles())
def test_a_ring_holds_each_neighbour_once(mesh):
    for vertex, ring in enumerate(mesh.rings):
        assert sorted(ring[ring >= 0]) == sorted(neighbours(mesh, vertex))


@given(sheets())
def test_a_ring_follows_the_faces_from_boundary_to_boundary(mesh):
    faces = {tuple(np.roll(face, turn)) for face in mesh.faces for turn in range(3)}
    for vertex, ring in enumerate(mesh.rings):
        ring = ring[ring >= 0]
        assert all((vertex, ring[step], ring[step + 1]) in faces for step in range(len(ring) - 1))


@given(sheets() | tangles(), st.integers(1, 25))
def test_a_spiral_takes_the_nearest_vertices_in_order(mesh, length):
    hops = shortest_path(mesh.adjacency, unweighted=True)
    for vertex, spiral in enumerate(mesh.spirals(length)):
        nearest = np.sort(hops[vertex][np.isfinite(hops[vertex])])[:length]
        found, padding = np.split(spiral, [len(nearest)])
        assert len(set(found)) == len(found)
        assert hops[vertex, found].tolist() == nearest.tolist()
        assert (padding == vertex).all()
        ring = mesh.rings[vertex][mesh.rings[vertex] >= 0][: length - 1]
        assert spiral[1 : 1 + len(ring)].tolist() == ring.tolist()


def test_a_spiral_on_a_sphere_is_an_unbroken_path():
    sphere = gs.Icosphere(3)
    spirals = sphere.spirals(30)
    assert sphere.adjacency[spirals[:, :-1].ravel(), spirals[:, 1:].ravel()].all()
    np.testing.assert_array_equal(sphere.spirals(9, dilation=3), spirals[:, :27:3])


@given(sheets() | tangles())
def test_pooling_averages_over_rings_that_cover_the_mesh(mesh):
    step = mesh.pooling
    assert not mesh.adjacency[step.kept][:, step.kept].nnz
    for row, vertex in zip(step.down.toarray(), step.kept, strict=True):
        members = [vertex, *neighbours(mesh, vertex)]
        np.testing.assert_allclose(row[members], 1 / len(members))
    assert step.down.sum(axis=0).all()
    np.testing.assert_allclose(step.up.sum(axis=1), 1)
    np.testing.assert_array_equal(step.up[step.kept].toarray(), np.eye(len(step.kept)))


@given(sheets() | tangles())
def test_cells_cover_the_mesh_and_hold_their_own_vertex(mesh):
    steps = [level.pooling for level in mesh.hierarchy(4)[:-1]]
    own = np.arange(mesh.n_vertices)
    for step in steps:
        own = own[step.kept]
    table = cells(mesh.n_vertices, steps)
    assert set(table[table >= 0]) == set(range(mesh.n_vertices))
    assert (table == own[:, None]).any(axis=1).all()


def test_the_hierarchy_of_a_real_shape_keeps_its_form():
    torus = gs.Mesh.from_trimesh(trimesh.creation.torus(3, 1, major_sections=96, minor_sections=48))
    fine, *coarser = torus.hierarchy(3)
    for coarse in coarser:
        assert 3 <= fine.n_vertices / coarse.n_vertices <= 6
        assert coarse.vertex_areas.sum() == pytest.approx(torus.vertex_areas.sum(), rel=0.15)
        fine = coarse


def test_the_hierarchy_never_changes():
    """Stored graph models hold no tables, so they rely on this."""
    corner = (np.arange(19)[:, None] * 20 + np.arange(19)).reshape(-1, 1)
    faces = np.vstack([corner + np.array([0, 1, 21]), corner + np.array([0, 21, 20])]) * 37 % 400
    levels = gs.Mesh(np.zeros((400, 3)), faces).hierarchy(9)
    tables = [table for level in levels for table in (level.faces, level.spirals(12))]
    digest = hashlib.sha256(b"".join(table.astype("<i4").tobytes() for table in tables)).hexdigest()
    assert digest[:16] == "a5a0ba83725dc39d"


@pytest.mark.parametrize(
    ("vertices", "faces", "message"),
    [
        (np.zeros((3, 2)), [[0, 1, 2]], r"shape \[V, 3\]"),
        (np.full((3, 3), np.nan), [[0, 1, 2]], "finite"),
        (np.eye(3), [[0.0, 1.0, 2.0]], "integers"),
        (np.eye(3), [[0, 1, 2, 0]], r"\[F, 3\]"),
        (np.eye(3), [[1, 2, 3]], "counted from 0"),
    ],
)
def test_a_bad_mesh_is_refused(vertices, faces, message):
    with pytest.raises(gs.InputError, match=message):
        gs.Mesh(vertices, faces)


@pytest.mark.parametrize(("length", "dilation"), [(0, 1), (9, 0), (9.5, 1), (100, 100)])
def test_a_bad_spiral_is_refused(length, dilation):
    with pytest.raises(gs.InputError, match="length and dilation"):
        gs.Icosphere(1).spirals(length, dilation)
