import numpy as np
import pytest

from geosurf import Cortex, InputError, io


def test_three_freesurfer_generations_give_one_set_of_names(real_data):
    tables = [io.read_stats(real_data / f"stats/{version}/aseg.stats") for version in ("v5", "v6", "v7")]
    assert set(tables[0].index) == set(tables[1].index) == set(tables[2].index)
    old = tables[0]
    assert old.volume[["lh_thalamus", "lh_accumbens", "lh_cerebral_white_matter"]].tolist() == [
        7257,
        687,
        202591.015625,
    ]
    assert np.isnan(old.volume["lh_wm_hypointensities"])
    assert [table.attrs["etiv"] for table in tables] == [964342.335086, 1518751.858856, 1420434.160521]


@pytest.mark.parametrize("version", ["v5", "v6", "v7"])
def test_cortical_regions_are_those_of_the_atlas(real_data, version):
    sides = [io.read_stats(real_data / f"stats/{version}/{side}.aparc.stats") for side in ("lh", "rh")]
    assert {*sides[0].index, *sides[1].index} == set(Cortex(5).atlas.names)
    if version == "v7":
        assert sides[0].loc["lh_insula", ["thickness", "area", "volume"]].tolist() == [2.897, 2187, 6352]


@pytest.mark.parametrize("name", ["aseg.stats", "lh.aparc.stats"])
@pytest.mark.parametrize("lost", [20, 40, 5000, "lines"])
def test_a_truncated_file_is_refused(real_data, tmp_path, name, lost):
    text = (real_data / "stats/v7" / name).read_text()
    (tmp_path / name).write_text("".join(text.splitlines(keepends=True)[:-3]) if lost == "lines" else text[:-lost])
    with pytest.raises(InputError, match="truncated"):
        io.read_stats(tmp_path / name)


def test_a_file_renamed_to_the_other_side_is_refused(real_data, tmp_path):
    (tmp_path / "rh.aparc.stats").write_bytes((real_data / "stats/v7/lh.aparc.stats").read_bytes())
    with pytest.raises(InputError, match="swapped"):
        io.read_stats(tmp_path / "rh.aparc.stats")
