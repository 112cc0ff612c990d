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
        (table(diagnosis=["CN", "cn."]), {}, "Spell each diagnosis one way"),
        (table(CDR=[0, 4.5]), {}, "sum of boxes"),
        (table(**{"Left-Hippocampus": 1.0}), {}, "volume:lh_hippocampus is given twice"),
        (table(**{"pet:insula": [1, "high"]}), {}, "'high', which is not a number"),
        (table()[["id"]], {}, "no regional features"),
        (table(), {"follow_up": pd.DataFrame({"id": ["x"], "months": 0, "cdr": 0})}, "none of the people"),
        (table(), {"columns": {"weight": "id"}}, "neither a feature"),
    ],
)
def test_unusable_tables_are_refused(rows, options, message):
    with pytest.raises(gs.InputError, match=message):
        Records.from_table(rows, **options)
