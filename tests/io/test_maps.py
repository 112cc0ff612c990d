import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geosurf import Cortex, Icosphere, InputError, io

NAMES = ["a.mgh", "a.MGZ", "a.shape.gii", "a.gii.gz", "lh.thickness"]


@pytest.mark.parametrize("name", NAMES)
def test_a_written_map_reads_back(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(162, 3)).astype(np.float32)
    io.write_map(values[:, 0], tmp_path / name, hemisphere="lh")
    np.testing.assert_array_equal(io.read_map(tmp_path / name), values[:, 0], strict=True)
    if name != "lh.thickness":
        io.write_map(values, tmp_path / name)
        np.testing.assert_array_equal(io.read_map(tmp_path / name), values)


def test_real_files_equal_what_nibabel_reads(real_data):
    mgh, curv = (
        real_data / "subjects/qcache/surf/lh.sulc.fwhm10.fsaverage.mgh",
        real_data / "subjects/native/surf/lh.curv",
    )
    np.testing.assert_array_equal(io.read_map(mgh), nib.load(mgh).get_fdata().ravel())
    np.testing.assert_array_equal(io.read_map(curv), nib.freesurfer.read_morph_data(curv))


def test_cifti_gets_its_medial_wall_back(real_data):
    path = next((real_data / "subjects/cifti").glob("*.nii"))
    values, stored = io.read_map(path), nib.load(path).get_fdata()
    assert values.shape == (2 * 32_492, 2)
    np.testing.assert_array_equal(values[~np.isnan(values[:, 0])], stored.T)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgh"])
def test_vertices_folded_into_three_dimensions_are_unfolded(tmp_path, name):
    values = np.arange(163_842, dtype=np.float32)
    kind = nib.MGHImage if name.endswith("mgh") else nib.Nifti1Image
    kind(values.reshape((27_307, 1, 6), order="F"), np.eye(4)).to_filename(tmp_path / name)
    np.testing.assert_array_equal(io.read_map(tmp_path / name), values)


@given(st.sampled_from(NAMES), st.floats(0, 0.9))
def test_a_truncated_file_is_refused(tmp_path_factory, name, share):
    path = tmp_path_factory.mktemp("cut") / name
    io.write_map(np.random.default_rng(0).normal(size=642), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|empty|not a surface map"):
        io.read_map(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mgh", struct.pack(">6i", 1, 2**31 - 1, 1, 1, 1, 3) + bytes(400)),
        ("a.mgz", gzip.compress(struct.pack(">6i", 1, 163_842, 1, 1, 100_000, 3) + bytes(400))),
        ("lh.curv", b"\xff\xff\xff" + struct.pack(">3i", 2**31 - 1, 0, 1) + bytes(400)),
    ],
    ids=["mgh", "mgz", "curv"],
)
def test_an_absurd_header_is_refused_before_anything_is_allocated(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="limit"):
        io.read_map(tmp_path / name)


def test_geometry_data_and_volumes_are_not_mistaken_for_each_other(real_data, tmp_path):
    for path in (real_data / "templates/fsaverage6/surf/lh.white", next((real_data / "templates/fs_LR").glob("*.gii"))):
        with pytest.raises(InputError, match="geometry"):
            io.read_map(path)
    with pytest.raises(InputError, match="no vertices and triangles"):
        io.read_surface(real_data / "subjects/native/surf/lh.curv")
    nib.MGHImage(np.zeros((32, 32, 32), np.float32), np.eye(4)).to_filename(tmp_path / "brain.mgz")
    with pytest.raises(InputError, match="volume"):
        io.read_map(tmp_path / "brain.mgz")


def test_a_truncated_surface_is_refused(tmp_path):
    nib.freesurfer.write_geometry(path := tmp_path / "lh.sphere", Icosphere(2).vertices, Icosphere(2).faces)
    np.testing.assert_array_equal(io.read_surface(path).faces, Icosphere(2).faces)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="truncated"):
        io.read_surface(path)


def names_by_vertex(atlas):
    return np.array([*atlas.names, ""])[atlas.labels]


def test_freesurfers_annotation_is_the_bundled_atlas(real_data):
    left, right = (real_data / f"templates/fsaverage5/label/{side}.aparc.annot" for side in ("lh", "rh"))
    np.testing.assert_array_equal(names_by_vertex(io.read_atlas(left, right)), names_by_vertex(Cortex(5).atlas))
    with pytest.raises(InputError, match="swapped"):
        io.read_atlas(right, left)


def test_a_label_gifti_on_another_sphere_is_an_atlas(tmp_path):
    sphere, table = Icosphere(3), nib.gifti.GiftiLabelTable()
    for key, name in ((0, "???"), (5, "North-Cap")):
        table.labels.append(label := nib.gifti.GiftiLabel(key))
        label.label = name
    keys = nib.gifti.GiftiDataArray(np.where(sphere.vertices[:, 2] > 0.5, 5, 0).astype(np.int32), intent="label")
    nib.GiftiImage(darrays=[keys], labeltable=table).to_filename(labels := tmp_path / "a.label.gii")
    nib.freesurfer.write_geometry(flipped := tmp_path / "sphere", sphere.vertices * [1, -1, -1], sphere.faces)
    atlas = io.read_atlas(labels, labels, order=2, spheres=(flipped, flipped))
    assert atlas.names == ("lh_north_cap", "rh_north_cap")
    height = Cortex(2).vertices[:, 2]
    assert (atlas.labels[height < -0.6] >= 0).all()
    assert (atlas.labels[height > -0.4] == -1).all()
