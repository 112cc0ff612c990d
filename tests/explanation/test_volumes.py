import runpy
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.anatomy.names import region_name
from geosurf.anatomy.segmentation import segment_names
from geosurf.explanation.volumes import volume_relevance

AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])


@pytest.fixture
def images():
    labels = np.zeros((6, 8, 4), dtype=np.int16)
    labels[:2, :2], labels[2, :2], labels[4:, 4:], labels[3, 3] = 17, 1006, 53, 1000
    values = np.random.default_rng(0).normal(size=labels.shape).astype(np.float32)
    return nib.Nifti1Image(values, AFFINE), nib.Nifti1Image(labels, AFFINE)


def test_numbers_are_freesurfers(real_data):
    names = segment_names()
    for first, side in ((1000, "lh"), (2000, "rh")):
        table = nib.freesurfer.read_annot(real_data / f"templates/fsaverage5/label/{side}.aparc.annot")[2]
        for number, name in enumerate(table):
            if name not in (b"unknown", b"corpuscallosum"):
                assert names[first + number] == f"{side}_{name.decode()}"
    for line in (real_data / "stats/v7/aseg.stats").read_text().splitlines():
        if not line.startswith("#") and "hypointensities" not in line:
            assert names[int(line.split()[1])] == region_name(line.split()[4])


def test_density_per_cubic_millimetre_from_files_in_any_orientation(images, tmp_path):
    relevance, segmentation = images
    values, turned = relevance.get_fdata(), segmentation.as_reoriented([[0, -1], [2, 1], [1, -1]])
    nib.save(relevance, tmp_path / "map.nii.gz")
    nib.save(nib.MGHImage(np.asarray(turned.dataobj), turned.affine), tmp_path / "aseg.mgz")
    lacking = nib.Nifti1Image(np.where(segmentation.get_fdata() == 53, 0, segmentation.get_fdata()), AFFINE)
    scans = {"a": (tmp_path / "map.nii.gz", tmp_path / "aseg.mgz"), "b": (relevance, lacking)}
    table = volume_relevance(scans, speaks_for="control", parents=True)
    np.testing.assert_allclose(table["relevance:lh_hippocampus"], values[:2, :2].sum() / (16 * 8))
    np.testing.assert_allclose(table["relevance:lh_temporal_lobe"], values[:3, :2].sum() / (24 * 8))
    assert table["relevance:rh_hippocampus"].isna().tolist() == [False, True]
    flipped = volume_relevance(scans, speaks_for="disease")
    assert sorted(flipped) == ["relevance:lh_entorhinal", "relevance:lh_hippocampus", "relevance:rh_hippocampus"]
    np.testing.assert_allclose(flipped, -table[flipped.columns])


def test_a_finer_segmentation_is_used_only_when_asked(images):
    relevance, segmentation = images
    fine = np.kron(segmentation.get_fdata(), np.ones((2, 2, 2)))
    scans = {"a": (relevance, nib.Nifti1Image(fine, nib.affines.from_matvec(np.eye(3), [-0.5] * 3)))}
    with pytest.raises(gs.InputError, match=r"a: .* different grids"):
        volume_relevance(scans, speaks_for="control")
    expected = volume_relevance({"a": images}, speaks_for="control")
    np.testing.assert_allclose(volume_relevance(scans, speaks_for="control", resample=True), expected)


def test_every_scans_problem_is_listed(images, tmp_path):
    relevance, segmentation = images
    far = nib.Nifti1Image(relevance.dataobj, nib.affines.from_matvec(2 * np.eye(3), [90, 0, 0]))
    holed = nib.Nifti1Image(relevance.get_fdata() * np.nan, AFFINE)
    scans = {
        "swapped": (segmentation, relevance),
        "missing": (tmp_path / "none.nii", segmentation),
        "far": (far, segmentation),
        "holed": (holed, segmentation),
    }
    with pytest.raises(
        gs.InputError, match=r"(?s)swapped: .*labels.*missing: .*not exist.*far: .*outside.*holed: .*NaN"
    ):
        volume_relevance(scans, speaks_for="control", resample=True)


def test_a_bias_free_densenet_conserves_relevance():
    nets = pytest.importorskip("monai.networks.nets")
    torch.manual_seed(0)
    model = nets.DenseNet(3, 1, 3, init_features=4, growth_rate=2, block_config=(2, 2)).eval()
    model.class_layers.out.bias = None
    x = torch.rand(2, 1, 16, 16, 16)
    maps = gs.attribution.attribute_volumes(model, x, target=1)
    np.testing.assert_allclose(maps.sum(axis=(1, 2, 3)), model(x)[:, 1].detach(), rtol=1e-4)


@pytest.mark.parametrize("batch_size", [0, -1])
def test_a_batch_size_that_would_explain_nothing_is_refused(batch_size):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(8, 2))
    with pytest.raises(gs.InputError, match="batch_size"):
        gs.attribution.attribute_volumes(model, torch.ones(2, 1, 2, 2, 2), batch_size=batch_size)


def test_the_densenet_example_finds_the_atrophied_regions(tmp_path, monkeypatch):
    pytest.importorskip("monai")
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "07_voxel_densenet.py"))
    departures = example["by_diagnosis"] - example["by_diagnosis"].loc["CN"]
    assert example["accuracy"] > 0.9
    assert departures.loc["AD"].idxmin().endswith("hippocampus")
    assert departures.loc["FTD"].idxmin().endswith("superiorfrontal")
