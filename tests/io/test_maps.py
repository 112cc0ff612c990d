import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geosurf import Icosphere, InputError, io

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


@pytest.mark.parametrize("shape", [(162,), (162, 1), (1, 162), (1, 1, 162), (162, 1, 1)])
def test_one_map_is_read_whichever_axis_its_vertices_lie_on(tmp_path, shape):
    values = np.arange(162, dtype=np.float32)
    nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values.reshape(shape))]).to_filename(tmp_path / "a.gii")
    np.save(tmp_path / "a.npy", values.reshape(shape))
    np.savetxt(tmp_path / "a.txt", values.reshape(shape[0], -1))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(io.read_map(path), values, strict=True)


def test_a_sparse_gifti_puts_its_values_at_the_vertices_that_it_lists(tmp_path):
    vertices = np.arange(10_200, 0, -3, dtype=np.int32)
    arrays = [nib.gifti.GiftiDataArray(vertices, "node index"), nib.gifti.GiftiDataArray(vertices.astype("f4") / 2)]
    nib.GiftiImage(darrays=arrays).to_filename(tmp_path / "a.gii")
    values = io.read_map(tmp_path / "a.gii")
    assert (len(values), np.isfinite(values).sum(), values[300]) == (10_242, len(vertices), 150)


def test_labels_parcels_and_meshes_are_refused_for_what_they_are(tmp_path):
    keys = nib.gifti.GiftiDataArray(np.ones(162, np.int32), "label")
    nib.GiftiImage(darrays=[keys]).to_filename(tmp_path / "a.gii")
    nib.freesurfer.write_annot(tmp_path / "a.annot", np.zeros(162, int), np.array([[9, 9, 9, 0]]), ["one"])
    left = nib.cifti2.BrainModelAxis.from_mask(np.ones(162), "CortexLeft")
    axes = nib.cifti2.ScalarAxis(["a"]), nib.cifti2.ParcelsAxis.from_brain_models([("all", left)])
    nib.Cifti2Image(np.ones((1, 1), np.float32), axes).to_filename(tmp_path / "a.pscalar.nii")
    io.write_surface(Icosphere(1), tmp_path / "a.off")
    for name, cause in {"a.gii": "labels", "a.annot": "labels", "a.pscalar.nii": "parcel", "a.off": "mesh"}.items():
        with pytest.raises(InputError, match=cause):
            io.read_map(tmp_path / name)


@given(st.integers(1, 3), st.sampled_from(["<", ">"]), st.sampled_from(["f4", "i2"]), st.booleans())
def test_cifti_equals_what_nibabel_reads(tmp_path_factory, count, endianness, dtype, is_series):
    rng, axes = np.random.default_rng(count), nib.cifti2
    left, right = rng.permutation(42)[:30], rng.permutation(50)[:35]
    models = axes.BrainModelAxis.from_surface(right, 50, "CortexRight")
    models += axes.BrainModelAxis.from_mask(np.ones((2, 2, 2)), "ThalamusLeft", np.eye(4))
    models += axes.BrainModelAxis.from_surface(left, 42, "CortexLeft")
    rows = axes.SeriesAxis(0, 1, count) if is_series else axes.ScalarAxis(list("abc")[:count])
    header = nib.Nifti2Header(endianness=endianness)
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"before the CIFTI header"))
    image = nib.Cifti2Image(rng.normal(size=(count, 73)), (rows, models), header, dtype=dtype)
    image.to_filename(path := tmp_path_factory.mktemp("cifti") / "a.nii")
    expected = np.full((92, count), np.nan)
    expected[np.r_[42 + right, left]] = np.delete(nib.load(path).get_fdata(), range(35, 43), axis=1).T
    np.testing.assert_allclose(io.read_map(path).reshape(92, -1), expected, rtol=1e-6)
