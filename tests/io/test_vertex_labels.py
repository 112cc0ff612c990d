import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import geosurf as gs
from geosurf.anatomy.names import MOST_LABELS
from geosurf.io.vertex_labels import label_colours

NAMES = ["V1", "a+1", "a-1", "Área <4>", "MT"]


@settings(max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(values=st.lists(st.integers(-1, 4), min_size=1, max_size=30), ending=st.sampled_from([".annot", ".label.gii"]))
def test_named_labels_come_back_as_they_were_written(tmp_path, values, ending):
    gs.io.write_labels(values, tmp_path / f"lh{ending}", names=NAMES, hemisphere="lh")
    found = gs.io.read_labels(tmp_path / f"lh{ending}", hemisphere="lh")
    names = [*found.names, "???"]
    assert [names[value] for value in found.values] == [[*NAMES, "???"][value] for value in values]


def test_nibabel_reads_the_same_labels(tmp_path):
    values = np.array([0, 2, -1, 1, 0])
    gs.io.write_labels(values, tmp_path / "lh.annot", names=NAMES)
    gs.io.write_labels(values, tmp_path / "lh.label", coordinates=np.ones((5, 3)))
    gs.io.write_labels(values, tmp_path / "lh.mgh")
    assert nib.freesurfer.read_annot(tmp_path / "lh.annot")[0].tolist() == values.tolist()
    assert nib.freesurfer.read_label(tmp_path / "lh.label").tolist() == [1, 3]
    assert nib.load(tmp_path / "lh.mgh").get_fdata().ravel().tolist() == values.tolist()


@pytest.mark.skipif(not shutil.which("wb_command"), reason="needs Connectome Workbench")
def test_workbench_finds_a_label_by_its_name(tmp_path):
    gs.io.write_labels([0, 4, -1, 4], tmp_path / "lh.label.gii", names=NAMES, hemisphere="lh")
    command = ["wb_command", "-gifti-label-to-roi", "lh.label.gii", "roi.func.gii", "-name", "MT"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert gs.io.read_labels(tmp_path / "roi.func.gii").values.tolist() == [0, 1, 0, 1]


def test_no_two_labels_share_a_colour_and_none_is_black():
    colours = label_colours(MOST_LABELS)
    assert len(np.unique(colours, axis=0)) == MOST_LABELS
    assert colours.any(axis=1).all()


@pytest.mark.parametrize(
    ("stored", "values", "names"),
    [
        ([0, 255, 0], [0, 1, 0], ("background", "255")),
        ([0.2, 0.7, np.nan], [0, 1, -1], ("background", "1")),
        ([7, -1, 3], [2, -1, 1], ("background", "3", "7")),
    ],
)
def test_masks_as_tools_write_them(tmp_path, stored, values, names):
    gs.io.write_map(stored, tmp_path / "mask.mgh")
    found = gs.io.read_labels(tmp_path / "mask.mgh")
    assert (found.values.tolist(), found.names) == (values, names)


def test_a_map_of_thickness_is_no_mask(tmp_path):
    gs.io.write_map([2.1, 2.7, 0], tmp_path / "lh.thickness.mgh")
    with pytest.raises(gs.InputError, match=r"lh\.thickness\.mgh is no mask"):
        gs.io.read_labels(tmp_path / "lh.thickness.mgh")
