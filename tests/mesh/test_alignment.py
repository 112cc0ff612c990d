import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.mesh.alignment import align, mean_shape, outward_faces

BALL = gs.Icosphere(1)
LUMP = gs.Mesh(BALL.vertices * [1, 2, 3] + BALL.vertices[:, [1, 2, 0]] ** 2, BALL.faces)


def posed(shapes, random):
    turns = Rotation.from_quat(random.normal(size=(len(shapes), 4))).as_matrix()
    return shapes @ turns + 50 * random.normal(size=(len(shapes), 1, 3))


@given(seed=st.integers(0, 999), keep_size=st.booleans())
def test_alignment_is_scipy_s_weighted_rotation(seed, keep_size):
    random = np.random.default_rng(seed)
    shape = posed(1.3 * LUMP.vertices + 0.2 * random.normal(size=(1, 42, 3)), random)
    weights = LUMP.vertex_areas / LUMP.vertex_areas.sum()
    turn = Rotation.align_vectors(
        LUMP.vertices - weights @ LUMP.vertices, centred := shape[0] - weights @ shape[0], weights
    )[0]
    fit = align(shape, LUMP, keep_size=keep_size)
    expected = turn.apply(centred) / (1 if keep_size else fit.sizes[0]) + weights @ LUMP.vertices
    np.testing.assert_allclose(fit.aligned[0], expected, atol=1e-9)
    assert fit.sizes[0] == pytest.approx(1.3, rel=0.1)


def test_a_mirror_image_is_never_reflected_back_but_is_recognised():
    fit = align(LUMP.vertices[None] * [-1, 1, 1], LUMP)
    assert fit.mirrored_misfit[0] < 1e-6 < 0.3 < fit.misfit[0]


@given(seed=st.integers(0, 999))
def test_the_mean_depends_on_nobody_s_pose_nor_on_their_order(seed):
    random = np.random.default_rng(seed)
    shapes = LUMP.vertices + 0.1 * random.normal(size=(6, 42, 3))
    means = [
        mean_shape(lambda each=each: [each[:4], each[4:]], LUMP.replace(vertices=each[0])).vertices
        for each in (shapes, posed(shapes[::-1], random))
    ]
    np.testing.assert_allclose(*means, atol=1e-6)
    assert align(means[0][None], LUMP).misfit[0] < 0.05


@given(seed=st.integers(0, 999))
def test_faces_turn_outward_however_each_is_wound(seed):
    torus = trimesh.creation.torus(2, 1, 12, 8)
    bowl = BALL.replace(vertices=BALL.vertices + 9, faces=BALL.faces[BALL.vertices[BALL.faces, 2].mean(axis=1) < 0])
    right = gs.join_surfaces({"torus": gs.Mesh(torus.vertices, torus.faces), "bowl": bowl})
    flipped = np.random.default_rng(seed).random((len(right.faces), 1)) < 0.5
    wound = right.replace(faces=np.where(flipped, right.faces[:, ::-1], right.faces))
    np.testing.assert_array_equal(outward_faces(wound), right.faces)
