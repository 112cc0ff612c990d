import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.analysis import Records
from geosurf.tables.regions import regional_columns


@pytest.mark.parametrize(
    ("header", "feature"),
    [
        ("left_ventral_dc", "volume:lh_ventraldc"),
        ("lh_insula_area", "area:lh_insula"),
        ("R_precuneus_thickavg", "thickness:rh_precuneus"),
        ("L_entorhil_surfavg", "area:lh_entorhinal"),
        ("LLatVent", "volume:lh_lateral_ventricle"),
        ("Rhippo", "volume:rh_hippocampus"),
        ("Laccumb", "volume:lh_accumbens"),
        ("FS_L_Lateraloccipital_Thck", "thickness:lh_lateraloccipital"),
        ("FS_R_AccumbensArea_Vol", "volume:rh_accumbens"),
        ("FS_BrainStem_Vol", "volume:brain_stem"),
        ("right.pars.orbitalis", "thickness:rh_parsorbitalis"),
        ("left lingual", "thickness:lh_lingual"),
        ("vol_left_insula", "volume:lh_insula"),
        *((header, None) for header in ("lh_mean_thickness_thickness", "lh_white_surf_area_area", "LThickness")),
        *((header, None) for header in ("CSF", "lingual", "CTX_LH_INSULA_SUVR", "FS_IntraCranial_Vol", "Hippocampus")),
    ],
)
def test_other_programs_names(header, feature):
    assert regional_columns(pd.DataFrame({"id": ["a"], header: 2.5})).get(header) == feature


def test_a_region_without_a_measure_is_thickness_only_in_millimetres():
    assert not regional_columns(pd.DataFrame({"id": ["a"], "left.insula": 6900.0}))


def test_a_bad_value_is_refused_with_its_file_and_person(tmp_path):
    (path := tmp_path / "aseg.tsv").write_text("Measure:volume\tLeft-Hippocampus\na\t3100\nb\tfailed\n")
    with pytest.warns(UserWarning, match="line 3"), pytest.raises(gs.InputError, match=r"aseg\.tsv, b: .* 'failed'"):
        Records.from_table(path)


def test_asegstats2table_over_two_versions(tmp_path):
    (path := tmp_path / "aseg.txt").write_text(
        "Measure:volume Left-Thalamus-Proper Left-Thalamus 5th-Ventricle MaskVol EstimatedTotalIntraCranialVol\n"
        "01 7000.5 0.0 0.0 1600000 1500000\n02 0.0 7100.5 4.0 1700000 1400000\n"
    )
    records = Records.from_table(path)
    assert (records.ids, records.scans.etiv.tolist()) == (["01", "02"], [1.5e6, 1.4e6])
    assert list(records.features) == ["volume:lh_thalamus", "volume:5th_ventricle"]
    np.testing.assert_equal(records.features.to_numpy(), [[7000.5, np.nan], [7100.5, 4]])


def test_aparcstats2table_of_any_atlas(tmp_path):
    (path := tmp_path / "rh.tsv").write_text("rh.HCP-MMP1.area\trh_R_V1_ROI_area\n007\t2100\n")
    records = Records.from_table(path)
    assert (records.ids, records.features.to_dict("list")) == (["007"], {"area:rh_r_v1_roi": [2100]})


def test_hcps_table():
    table = pd.DataFrame(
        {"Subject": [1, 2], "Age": ["22-25", "36+"], "FS_IntraCranial_Vol": 1.5e6, "FS_L_Hippo_Vol": 4e3}
    )
    assert Records.from_table(table).scans[["age", "etiv"]].to_numpy().tolist() == [[24, 1.5e6], [36.5, 1.5e6]]


@pytest.mark.parametrize("order", [1, -1])
def test_the_published_ants_tables_join_in_either_order(real_data, order):
    paths = [real_data / f"tables/oasis/oasis1_ants_{name}.csv" for name in ("people", "thickness")]
    first, second = paths[::order]
    records = Records.from_table(first, regions=[second])
    people, thickness = (pd.read_csv(path) for path in paths)
    expected = people.merge(thickness.assign(Subject=thickness.Subject.str[:13]), on="Subject").set_index("Subject")
    found = records.scans.join(records.features).set_index("id").loc[expected.index]
    assert records.features.filter(like="thickness:").shape[1] == 62
    np.testing.assert_allclose(found[["age", "thickness:rh_parsorbitalis"]], expected[["Age", "right.pars.orbitalis"]])
