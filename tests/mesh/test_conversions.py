"""Each conversion against the real library."""

import numpy as np
import pytest
import trimesh
from nilearn.datasets import load_fsaverage, load_fsaverage_data
from nilearn.surface import SurfaceImage
from torch_geometric.data import Data
from torch_geometric.transforms import FaceToEdge
from torch_geometric.utils import from_trimesh

import geosurf as gs

CAPSULE = trimesh.creation.capsule(count=(8, 8))
MESH = gs.Mesh.from_trimesh(CAPSULE)


def assert_same(one, other):
    np.testing.assert_allclose(one.vertices, other.vertices, atol=1e-6)
    np.testing.assert_array_equal(one.faces, other.faces)


def test_trimesh():
    assert_same(MESH, CAPSULE)
    assert MESH.to_trimesh().volume == pytest.approx(CAPSULE.volume)
    # The two spheres of a cortex coincide, and must not be merged.
    assert_same(gs.Cortex(1).to_trimesh(), gs.Cortex(1))
    with pytest.raises(gs.InputError, match="to_mesh"):
        gs.Mesh.from_trimesh(trimesh.Scene(CAPSULE))


def test_torch_geometric():
    theirs, ours = FaceToEdge(remove_faces=False)(from_trimesh(CAPSULE)), MESH.to_pyg()
    assert ours.validate()
    assert all(ours[name].equal(theirs[name]) for name in ("pos", "face", "edge_index"))
    assert_same(gs.Mesh.from_pyg(theirs), MESH)
    with pytest.raises(gs.InputError, match="has no face"):
        gs.Mesh.from_pyg(Data(pos=theirs.pos, edge_index=theirs.edge_index))


def test_pytorch3d():
    structures = pytest.importorskip("pytorch3d.structures")
    meshes = MESH.to_pytorch3d()
    assert isinstance(meshes, structures.Meshes)
    assert meshes.edges_packed().tolist() == MESH.edges.tolist()
    assert_same(gs.Mesh.from_pytorch3d(meshes.scale_verts(2.0)), gs.Mesh(2 * MESH.vertices, MESH.faces))
    with pytest.raises(gs.InputError, match="2 meshes"):
        gs.Mesh.from_pytorch3d(meshes.extend(2))


def test_nilearn():
    pial = load_fsaverage("fsaverage5")["pial"]
    assert_same(gs.Mesh.from_nilearn(pial), gs.Cortex(5).geometry("pial"))
    assert_same(gs.Mesh.from_nilearn(load_fsaverage_data(mesh_type="pial")), gs.Cortex(5).geometry("pial"))
    assert gs.Mesh.from_nilearn(pial.parts["right"]).n_vertices == 10242
    assert_same(gs.Mesh.from_nilearn(MESH.to_nilearn()), MESH)
    image = SurfaceImage(gs.Cortex(1).to_nilearn(), {"left": np.zeros(42), "right": np.ones(42)})
    assert_same(gs.Mesh.from_nilearn(image), gs.Cortex(1))
