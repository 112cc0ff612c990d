import numpy as np
import pandas as pd
import pytest

from geosurf.tables.identity import find_people, from_table, rows_by_key, with_family

PEOPLE = [f"K{number}" for number in range(7)]


def sets(codes):
    return sorted(map(list, pd.Series(codes).groupby(codes).indices.values()))


def pairs(count=7):
    return [[2 * number, 2 * number + 1] for number in range(count)]


@pytest.mark.parametrize(
    "spellings",
    [
        ("{}_bl", "{}_m24"),
        ("{}", "{}-rescan"),
        ("{}_V1", "{}_V2"),
        ("sub-{}_ses-a", "sub-{}_ses-b"),
        ("a{}.long.{}", "b{}.long.{}"),
        ("{}_20190304", "{}_2021-11-30"),
        ("{}.pre", "{}.post"),
        ("{}_baseline", "{}_2yr"),
    ],
)
def test_ids_that_hold_the_visit_are_one_person(spellings):
    ids = [each.format(person, person) for person in PEOPLE for each in spellings]
    identity = from_table(pd.DataFrame({"id": ids}), "id")
    assert sets(identity.persons) == sets(identity.groups) == pairs()
    assert "14 scans stay together in every split, as 7 groups" in identity.reasons[0]


@pytest.mark.parametrize(
    "ids",
    [
        [f"{site}_M{number:02}" for site in ("oslo", "lima") for number in range(9)],
        [f"{group}_{number}" for group in ("CN", "AD", "FTD") for number in range(6)],
        [f"002_S_{number:04}" for number in range(9)],
        [f"sub-{number}" for number in range(9)],
        ["A1", "a1", "007", "7"],
        [f"study_scan{number}" for number in range(12)],
    ],
)
def test_ids_that_only_look_alike_are_different_people(ids):
    identity = from_table(pd.DataFrame({"id": ids}), "id")
    assert len(set(identity.groups)) == len(ids)
    assert not identity.reasons


def test_numbered_ids_stay_together_but_are_not_called_one_person():
    identity = from_table(pd.DataFrame({"id": [f"{person}_{n}" for person in PEOPLE for n in (1, 2)]}), "id")
    assert sets(identity.groups) == pairs()
    assert len(set(identity.persons)) == 14


@pytest.mark.parametrize("name", ["Subject", "PTID", "RID", "patient_id", "fsid-base", "subjectkey", "Patient No"])
def test_a_column_of_people_beside_scan_ids(name):
    table = pd.DataFrame({"scan": [f"x{n}" for n in range(14)], name: np.repeat(np.arange(7), 2)})
    identity = from_table(table, "scan")
    assert sets(identity.persons) == pairs()
    assert name in identity.reasons[0]


def test_columns_of_classes_and_numbers_within_a_site_identify_nobody():
    table = pd.DataFrame({"scan": [f"x{n}" for n in range(24)], "patient": ["yes", "ok"] * 12, "family": [1, 2] * 12})
    table = table.assign(subject=list(range(12)) * 2, sex=["F"] * 12 + ["M", "F"] * 6)
    assert len(set(from_table(table, "scan").groups)) == 24


@pytest.mark.parametrize("nobody", [0, -1, "none", None])
def test_families_are_groups_of_different_people(nobody):
    table = pd.DataFrame({"id": list("abcdefghij"), "Family_ID": [5, 5, 6, 6, *[nobody] * 6]})
    identity = from_table(table, "id")
    assert sets(identity.groups) == [*pairs(2), *([row] for row in range(4, 10))]
    assert len(set(identity.persons)) == 10


def test_half_siblings_chain_and_any_column_can_name_families():
    table = pd.DataFrame(
        {"id": list("abcd"), "Mother_ID": [1, 1, 2, 3], "Father_ID": [7, 8, 8, 9], "kin": list("xyzz")}
    )
    assert sets(from_table(table, "id").groups) == [[0, 1, 2], [3]]
    assert sets(from_table(with_family(table, "KIN"), "id").groups) == [[0, 1, 2, 3]]


def test_an_exact_id_wins_and_other_spellings_follow():
    known = ["A1", "a1", "007", "OAS2_0001", "b_bl", "c_bl", "d_bl"]
    wanted = ["A1", "a1", "sub-007_ses-2", "7", "OAS2_0001_MR2_mpr.nii.gz", "OAS2_0002", "c_m12"]
    assert find_people(wanted, known).tolist() == [0, 1, 2, -1, 3, -1, 5]
    assert find_people(["A1"], []).tolist() == [-1]


def test_a_key_that_stands_twice_matches_no_row():
    known = pd.DataFrame({"id": list("abbc")})
    assert rows_by_key(pd.DataFrame({"who": list("cbaz")}), known).tolist() == [3, -1, 0, -1]
