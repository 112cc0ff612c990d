import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import geosurf as gs
from geosurf.anatomy.orders import change_order


def random_sphere(count, seed, radius=1.0):
    """Very uneven triangles, wound either way."""
    points = np.random.default_rng(seed).normal(size=(count, 3))
    points = np.vstack([points, np.eye(3), -np.eye(3)])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return gs.Mesh(points * radius, ConvexHull(points).simplices)


@pytest.fixture
def workbench(tmp_path):
    """Run wb_command, with meshes and arrays among the arguments written as files, and read the map at "OUT"."""
    if not shutil.which("wb_command"):
        pytest.skip("Connectome Workbench is not installed")

    def as_file(number, item):
        if isinstance(item, gs.Mesh):
            arrays = [
                nib.gifti.GiftiDataArray(item.vertices.astype(np.float32), "pointset", encoding="B64BIN"),
                nib.gifti.GiftiDataArray(item.faces.astype(np.int32), "triangle", encoding="B64BIN"),
            ]
            nib.GiftiImage(darrays=arrays).to_filename(path := tmp_path / f"{number}.surf.gii")
            return path
        if isinstance(item, np.ndarray):
            gs.io.write_map(item, path := tmp_path / f"{number}.func.gii")
            return path
        return tmp_path / "out.func.gii" if item == "OUT" else str(item)

    def run(*arguments):
        subprocess.run(["wb_command", *(as_file(*pair) for pair in enumerate(arguments))], check=True)
        return gs.io.read_map(tmp_path / "out.func.gii")

    return run


@given(st.integers(0, 400), st.integers(0, 10**6), st.floats(0.01, 1000))
def test_each_vertex_gets_the_nearest_point_of_the_face_on_its_ray(count, seed, radius):
    source, target = random_sphere(count, seed, radius), gs.Icosphere(3)
    operator = gs.Resampler(source, target)
    corners = operator.matrix.indices.reshape(-1, 3)
    assert set(map(frozenset, corners.tolist())) <= set(map(frozenset, source.faces.tolist()))
    triangles = source.vertices[corners] / radius
    assert np.linalg.solve(triangles.transpose(0, 2, 1), target.vertices[..., None]).min() > -1e-7
    nearest = trimesh.triangles.closest_point(triangles, target.vertices)
    np.testing.assert_allclose(operator(source.vertices) / radius, nearest, atol=1e-6)


def test_a_real_sphere_agrees_with_workbench(real_data, workbench):
    surf, target = real_data / "subjects/native/surf", gs.Icosphere(6)
    sphere = gs.io.read_surface(surf / "lh.sphere.SD.reg")
    values = np.c_[gs.io.read_map(surf / "lh.sulc"), gs.io.read_map(surf / "lh.curv")]
    theirs = workbench(
        "-metric-resample", values, sphere, gs.Mesh(100 * target.vertices, target.faces), "BARYCENTRIC", "OUT"
    )
    operator = gs.Resampler(sphere, target)
    folded = sphere.faces[np.linalg.det(sphere.vertices[sphere.faces]) < 0]
    on_fold = operator.matrix @ np.isin(np.arange(sphere.n_vertices), folded) > 0
    assert on_fold.sum() < 10
    np.testing.assert_allclose(operator(values)[~on_fold], theirs[~on_fold], atol=1e-3, rtol=0)


def test_area_agrees_with_workbench(workbench):
    source, target = random_sphere(4000, 0, 100), gs.Mesh(100 * gs.Icosphere(2).vertices, gs.Icosphere(2).faces)
    noise = np.random.default_rng(0).normal(size=source.n_vertices)
    theirs = workbench(
        "-metric-resample", noise, source, target, "ADAP_BARY_AREA", "OUT", "-area-surfs", source, target
    )
    ours = gs.resample(noise, source, target, "area")
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99
    assert ours.std() < 0.4 * gs.resample(noise, source, target).std()


def test_area_interpolates_going_finer_and_is_what_cohorts_use_going_coarser():
    values = np.random.default_rng(0).normal(size=gs.Cortex(4).n_vertices).astype(np.float32)
    left = values[: len(values) // 2]
    finer = gs.resample(left, gs.Icosphere(4), gs.Icosphere(5), "area")
    np.testing.assert_allclose(finer, gs.Icosphere(4).upsample(left, 5), atol=1e-5)
    general = gs.resample(values, gs.Cortex(4), gs.Cortex(3), "area")[:642]
    kept = ~np.isnan(general)
    assert kept.mean() > 0.85
    np.testing.assert_allclose(change_order(left, 0, 3)[kept], general[kept], atol=1e-5)


@pytest.mark.parametrize("method", ["barycentric", "area"])
def test_the_wall_never_bleeds_into_cortex(method):
    source, target = random_sphere(2000, 1), gs.Icosphere(3)
    wall = source.vertices[:, 0] > 0.7
    for result in (
        gs.resample(np.where(wall, np.nan, 2.5), source, target, method),
        gs.resample(np.where(wall, 0, 2.5), source, target, method, mask=~wall),
    ):
        np.testing.assert_allclose(result[~np.isnan(result)], 2.5)
        assert np.isnan(result[target.vertices[:, 0] > 0.85]).all()
        assert not np.isnan(result[target.vertices[:, 0] < 0.55]).any()


def test_majority_outvotes_the_label_under_the_vertex():
    fine, coarse = gs.Icosphere(4), gs.Icosphere(2)
    labels = np.where(fine.vertices[:, 2] > 0.1, 30, 10)
    expected = labels[: coarse.n_vertices].copy()
    labels[: coarse.n_vertices] = 99
    result = gs.resample(labels, fine, coarse, "majority")
    clear = np.abs(coarse.vertices[:, 2] - 0.1) > 0.08
    assert result.dtype == labels.dtype
    assert set(result) == {10, 30}
    np.testing.assert_array_equal(result[clear], expected[clear])


def test_subjects_and_channels_keep_their_axes():
    values = np.random.default_rng(0).normal(size=(3, 162, 2))
    operator = gs.Resampler(gs.Icosphere(2), gs.Icosphere(1))
    np.testing.assert_allclose(operator(values), values[:, :42], atol=1e-9)
    np.testing.assert_allclose(operator(values[..., 0]), values[:, :42, 0], atol=1e-9)
    with pytest.raises(gs.InputError, match=r"\[100\].*162"):
        operator(np.zeros(100))


def test_what_is_no_closed_sphere_is_refused():
    sphere = gs.Icosphere(2)
    with pytest.raises(gs.InputError, match="not a sphere"):
        gs.Resampler(gs.Mesh(sphere.vertices * [1, 2, 1], sphere.faces), sphere)
    with pytest.raises(gs.InputError, match="hole"):
        gs.Resampler(gs.Mesh(sphere.vertices, sphere.faces[:-20]), gs.Icosphere(4))


def test_a_point_spreads_to_the_stated_width():
    sphere = gs.Mesh(50 * gs.Icosphere(5).vertices, gs.Icosphere(5).faces)
    spread = gs.smooth(np.arange(sphere.n_vertices) == 100, sphere, 15) * sphere.vertex_areas
    distances = 50 * np.arccos((sphere.vertices @ sphere.vertices[100] / 2500).clip(-1, 1))
    assert np.sqrt(8 * np.log(2) * (spread @ distances**2) / spread.sum() / 2) == pytest.approx(15, rel=0.02)
    assert spread.sum() == pytest.approx(sphere.vertex_areas[100], rel=0.01)


def test_smoothing_on_a_brain_agrees_with_workbench(workbench):
    cortex = gs.Cortex(5)
    noise = np.random.default_rng(0).normal(size=cortex.n_vertices)
    theirs = workbench(
        "-metric-smoothing", cortex.geometry("white"), noise, 15, "OUT", "-fwhm", "-roi", cortex.mask * 1.0
    )
    ours = gs.smooth(noise, cortex, 15)[cortex.mask]
    assert np.corrcoef(ours, theirs[cortex.mask])[0, 1] > 0.97
    assert ours.std() == pytest.approx(theirs[cortex.mask].std(), rel=0.1)


def test_smoothing_takes_nothing_from_the_wall_or_from_nan():
    cortex = gs.Cortex(4)
    values = np.where(cortex.mask, 2.5, 0)
    values[np.flatnonzero(cortex.mask)[:5]] = np.nan
    np.testing.assert_allclose(gs.smooth(values, cortex, 20), values, atol=1e-4)
