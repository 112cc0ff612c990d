import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geosurf as gs

BALL = gs.Icosphere(1)
POINTS, FACES = BALL.vertices * [10, 20, 30], BALL.faces


def rows(table, before=""):
    return "".join(before + " ".join(map(str, row)) + "\n" for row in np.asarray(table).tolist())


def assert_is_ball(path):
    mesh = gs.io.read_surface(path)
    np.testing.assert_allclose(mesh.vertices, POINTS, atol=1e-5)
    np.testing.assert_array_equal(mesh.faces, FACES)


LEGACY = "# vtk DataFile Version 3.0\nthis file was written using fslvtkio\nASCII\n"
LISTED = f"POINTS 42 float\n{rows(POINTS)}"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 42\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 80\nproperty list uchar int vertex_indices\nend_header\n"
)
CORNERS = [[f"{vertex + 1}/{1 + face % 2}/{face + 1}" for vertex in FACES[face]] for face in range(80)]
WRITTEN = {
    "first.vtk": f"{LEGACY}DATASET POLYDATA\n{LISTED}POLYGONS 80 320\n{rows(FACES, '3 ')}",
    "spharm.vtk": f"{LEGACY}DATASET POLYDATA\n{LISTED}POLYGONS 80 320\n{rows(FACES, '3 ')}\nPOINT_DATA 42\n"
    f"SCALARS _paraPhi float\nLOOKUP_TABLE default\n{rows(POINTS[:, :1])}",
    "grid.vtk": f"{LEGACY}DATASET UNSTRUCTURED_GRID\n{LISTED}CELLS 80 320\n{rows(FACES, '3 ')}CELL_TYPES 80\n"
    + "5\n" * 80,
    "text.ply": PLY + rows(POINTS) + rows(FACES, "3 "),
    "plain.OFF": f"OFF\n# a comment\n42 80 0\n{rows(POINTS)}{rows(FACES, '3 ')}",
    "blender.obj": f"o ball\n{rows(POINTS, 'v ')}vt 0 0\nvt 1 1\n{rows(np.ones((80, 3)), 'vn ')}"
    f"usemtl head\n{rows(CORNERS[:30], 'f ')}usemtl tail\n{rows(CORNERS[30:], 'f ')}",
    "civet.obj": f"P 0.3 0.3 0.4 10 1 42\n{rows(POINTS)}\n{rows(BALL.vertices)}\n80\n0 1 1 1 1\n\n"
    f"{rows([3 * np.arange(1, 81)])}\n{rows(FACES)}",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", WRITTEN)
def test_files_as_other_programs_write_them_keep_their_order(name, newline, tmp_path):
    (tmp_path / name).write_text(WRITTEN[name], newline=newline)
    assert_is_ball(tmp_path / name)


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.off", "a.vtk", "a.vtp", "a.surf.gii", "lh.white"])
@given(seed=st.integers(0, 99))
def test_unused_and_coinciding_vertices_survive_a_round_trip(name, seed, tmp_path_factory):
    random, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / name
    faces = np.array([1 + random.choice(18, 3, replace=False) for _ in range(random.integers(1, 30))])
    mesh = gs.Mesh(random.integers(-2, 2, (20, 3)), faces)
    gs.io.write_surface(mesh, path)
    read = gs.io.read_surface(path)
    np.testing.assert_array_equal(read.vertices, mesh.vertices)
    np.testing.assert_array_equal(read.faces, mesh.faces)


@pytest.mark.parametrize("share", [0.3, 0.9])
@pytest.mark.parametrize("name", ["first.vtk", "text.ply", "civet.obj", "binary.vtk", "binary.vtp", "binary.ply"])
def test_a_truncated_file_is_refused_by_name_and_in_silence(name, share, tmp_path, capfd):
    path = tmp_path / name
    path.write_text(WRITTEN[name]) if name in WRITTEN else gs.io.write_surface(BALL, path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(gs.InputError, match=f"{name} is truncated"):
        gs.io.read_surface(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.stl", "solid", "does not number its vertices"),
        ("cloud.vtk", f"{LEGACY}DATASET POLYDATA\n{LISTED}", "no vertices and triangles"),
        ("cloud.obj", rows(POINTS, "v "), "no vertices and triangles"),
        ("a.vtk", f"{LEGACY}DATASET POLYDATA\n{LISTED}POLYGONS 1 5\n4 0 1 2 900000000\n", "damaged"),
        ("a.vtk", "participant,age\n1,20\n", "not a surface"),
    ],
)
def test_what_is_no_mesh_is_refused(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(gs.InputError, match=cause):
        gs.io.read_surface(tmp_path / name)


def test_maps_are_written_as_point_data(tmp_path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader

    gs.io.write_surface(BALL, tmp_path / "a.vtk", {"z score": POINTS[:, 2]})
    reader = vtkPolyDataReader(file_name=str(tmp_path / "a.vtk"))
    reader.Update()
    read = reader.GetOutput()
    np.testing.assert_allclose(vtk_to_numpy(read.GetPointData().GetArray("z score")), POINTS[:, 2], atol=1e-5)
