import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.analysis import Records


def table(**columns):
    return pd.DataFrame({"id": ["a", "b"], "volume:lh_hippocampus": [3500.0, 3000.0], **columns})


def test_adni_conventions():
    rows = pd.DataFrame(
        {
            "RID": [7, 7, 7],
            "VISCODE": ["m24", "bl", "m12"],
            "AGE": 70.0,
            "PTGENDER": "Female",
            "FLDSTRENG": "1.5 Tesla MRI",
            "ICV": 1400,
            "MMSE": [25, 28, -4],
            "Hippocampus": [6000, 6500, 0],
        }
    )
    records = Records.from_table(rows, columns={"volume:hippocampus": "Hippocampus"})
    known = records.scans[["id", "months", "age", "sex", "field_strength", "etiv"]].to_numpy().tolist()
    assert known == [["7", 0, 70, "F", 1.5, 1.4e6], ["7", 24, 72, "F", 1.5, 1.4e6]]
    assert records.features["volume:hippocampus"].tolist() == [6500, 6000]
    np.testing.assert_array_equal(records.visits.mmse, [28, np.nan, 25])


def test_dates_in_two_tables_share_a_baseline():
    visits = pd.DataFrame({"id": ["a", "a"], "date": ["2021-01-01", "2022-01-01"], "MMSE": [28, 27]})
    records = Records.from_table(table(scan_date=["2020-01-01", "2020-06-01"]), follow_up=visits)
    assert (records.visits.months - records.scans.months[0]).round().tolist() == [12, 24]


def test_tables_are_joined_by_id_not_by_order():
    relevance = pd.DataFrame({"id": ["b", "a"], "relevance:lh_insula": [2.0, 1.0], "held_out": True})
    records = Records.from_table(table(), relevance=relevance)
    assert records.features["relevance:lh_insula"].tolist() == [1, 2] and records.held_out
    assert Records.from_table(table(), relevance=relevance.assign(held_out=[True, False])).held_out is False
    assert Records.from_table(table(), relevance=relevance.drop(columns="held_out")).held_out is None


@pytest.mark.parametrize("folders", [["sub-A_ses-2", "sub-a_ses-1"], ["x_MR2", "x_MR1"], ["fs/a_2/", "fs/a_1/"]])
def test_asegstats2table_is_joined_by_any_name_of_the_scan(folders):
    scans = table(id="a", visit=[1, 2], months=[0, 12], mri_id=["x_MR1", "x_MR2"])
    aseg = pd.DataFrame({"Measure:volume": folders, "Left-Amygdala": [1400, 1500]})
    assert Records.from_table(scans, regions=[aseg]).features["volume:lh_amygdala"].tolist() == [1500, 1400]


def test_follow_up_is_matched_in_any_letter_case():
    visits = pd.DataFrame({"id": ["sub-A", "b"], "months": 12, "MMSE": [28, 27]})
    assert Records.from_table(table(), follow_up=visits).visits.id.tolist() == ["a", "b"]


def test_the_letter_case_of_headers_changes_nothing():
    rows = table(subject=["p", "q"], simulated=True, held_out=True, **{"relevance:lh_insula": 1.0})
    for records in map(Records.from_table, (rows, rows.rename(columns=str.upper))):
        assert (records.ids, records.simulated, records.held_out) == (["p", "q"], True, True)


def test_a_dataframe_is_read_as_its_file_would_be():
    with pytest.warns(UserWarning, match="MMSE is 999"):
        records = Records.from_table(table(diagnosis=["CN", "cn."], MMSE=[999, 28]))
    assert (records.scans.diagnosis.nunique(), records.visits.mmse.max()) == (1, 28)


def test_a_lone_adni_scan_has_its_own_age():
    rows = table(RID=[1, 2], VISCODE=["m24", "bl"], AGE=70.0)
    assert Records.from_table(rows).scans.age.tolist() == [72, 70]


@pytest.mark.parametrize(
    ("rows", "options", "note"),
    [
        (table(id="a", months=0), {}, "1 of the people have several rows at one time"),
        (table(eTIV=1400, ICV=1.45e6), {}, "read from eTIV, and ICV differs"),
        (table(), {"regions": [pd.DataFrame({"id": ["a"], "Left-Amygdala": 1500})]}, "no row for 1 of the scans"),
        (table(), {"follow_up": pd.DataFrame({"id": ["a"], "date": "2021-01-01", "cdr": 0})}, "first date"),
    ],
)
def test_what_may_be_a_mistake_gets_a_note(rows, options, note):
    assert note in " ".join(Records.from_table(rows, **options).notes)


def test_a_bad_cell_is_refused_with_its_file_and_person(tmp_path):
    table().to_csv(scans := tmp_path / "scans.csv", index=False)
    (visits := tmp_path / "visits.csv").write_text("id,months,MMSE\nb,6,28\na,6,45\n")
    with pytest.raises(gs.InputError, match=r"visits\.csv, a: The column 'MMSE' has 45"):
        Records.from_table(scans, follow_up=visits)
    table(sex=["F", "R"]).to_csv(scans, index=False)
    with pytest.raises(gs.InputError, match=r"scans\.csv, b: The column 'sex' has 'R'"):
        Records.from_table(scans)


@pytest.fixture
def reference():
    cohort = gs.simulate({"CN": 30, "AD": 10}, order=2).cohort
    return cohort.table.join(cohort.regions[["volume:lh_hippocampus", "volume:rh_hippocampus"]])


def test_one_value_in_other_units_is_refused(reference):
    space = gs.analysis.ExplanationSpace(bootstrap=0, threshold=0).fit(reference)
    reference.loc[3, "volume:lh_hippocampus"] /= 100
    message = f"{reference.participant_id[3]}: volume:lh_hippocampus is .* same units"
    with pytest.raises(gs.InputError, match=message):
        space.check(reference)
    others = reference.assign(**{"volume:rh_hippocampus": reference["volume:rh_hippocampus"] * 3})
    with pytest.raises(gs.InputError, match=message):
        space.explain(others.loc[[3]])


def test_ids_that_name_scans_count_once_in_a_reference(reference):
    reference.loc[:1, "participant_id"] = ["x_MR1", "x_MR2"]
    space = gs.analysis.ExplanationSpace(bootstrap=0, threshold=0).fit(reference)
    assert space.left_out_.to_numpy().tolist() == [["x_MR2", "a further scan of a person"]]


def test_a_region_under_two_versions_names_is_one_feature():
    pooled = table(**{"Left-Thalamus-Proper": [7000, 0], "Left-Thalamus": [0, 6000]})
    assert Records.from_table(pooled).features["volume:lh_thalamus"].tolist() == [7000, 6000]


def test_freesurfers_tables_beside_a_bids_one(real_data):
    folder = real_data / "tables/aomic"
    records = Records.from_table(folder / "participants.tsv", regions=sorted(folder.glob("?h.aparc.*")))
    assert records.features.shape == (226, 68)
    assert records.features["thickness:rh_entorhinal"][0] == 3.341
    assert records.scans.etiv[0] == pytest.approx(1560838.76)


def test_thickness_comes_from_the_maps_where_there_are_no_stats():
    cohort = gs.simulate({"CN": 3}, order=5).cohort
    bare = gs.Cohort(cohort.table, cohort.read(), cohort.features, cohort.surface, id=cohort.id_column)
    expected = cohort.regions.filter(like="thickness:")
    np.testing.assert_allclose(Records.from_cohort(bare).features[expected.columns], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (table(id=["a", "a"]), {}, "a has several rows"),
        (table(id=["a", "A"], months=[0, 12]), {}, "Spell one person's id in one way"),
        (table(id="a", months=[0, 12], sex=["F", "M"]), {}, "a: The column 'sex' has 'M', but an earlier row"),
        (table(age=[70, -30]), {}, "b: The column 'age' has -30"),
        (pd.concat([table(age=70), table(id=["c", "d"], age=[71, 710])]), {}, "d: The column 'age' has 710"),
        (table(), {"follow_up": pd.DataFrame({"id": ["a", None], "months": 6, "cdr": 0})}, "row 2 has no id"),
        (table(CDR=[0, 4.5]), {}, "sum of boxes"),
        (table(**{"Left-Hippocampus": 1.0}), {}, "volume:lh_hippocampus is given twice"),
        (table(**{"pet:insula": [1, "high"]}), {}, "'high', which is not a number"),
        (table()[["id"]], {}, "no regional features"),
        (table(), {"follow_up": pd.DataFrame({"id": ["x"], "months": 0, "cdr": 0})}, "No row of the visits table"),
        (table(), {"columns": {"weight": "id"}}, "neither a feature"),
    ],
)
def test_unusable_tables_are_refused(rows, options, message):
    with pytest.raises(gs.InputError, match=message):
        Records.from_table(rows, **options)
