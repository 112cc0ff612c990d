import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.tables.expressions import evaluate
from geosurf.tables.people import read_scans
from geosurf.tables.study import Log, assemble

PEOPLE = pd.DataFrame(
    {"id": ["a", "b", "c"], "Age": [55, 70, 81], "CDR": [0, 0.5, np.nan], "DX": ["CN", "AD", None], "M/F": list("FMM")}
)


def read(table=PEOPLE, *tables, **options):
    log = Log()
    people, regions = assemble(read_scans(table, None, None), tables, None, log, **options)
    assert not log.problems, log.problems
    return people.table, regions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CDR > 0", [0, 1, None]),
        ("not cdr > 0", [1, 0, None]),
        ("60 < age <= 70", [0, 1, 0]),
        ("Age > 60 & CDR > 0", [0, 1, None]),
        ("Age > 80 or CDR > 0", [0, 1, 1]),
        ("DX = ad", [0, 1, None]),
        ("DX not in ('AD',)", [1, 0, None]),
        ("`M/F` == 'F'", [1, 0, 0]),
        ("(Age - 55) / CDR", [None, 30, None]),
        ("'a=b' if CDR > 0 else 'well'", ["well", "a=b", None]),
        ("'old' if Age > 80 else 'young' if Age < 60 else None", ["young", None, "old"]),
    ],
)
def test_what_depends_on_an_empty_cell_is_empty(text, expected):
    assert [None if pd.isna(value) else value for value in evaluate(text, PEOPLE)] == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("Alter > 60", "no column 'Alter'"),
        ("DX == 'FTD'", "never 'FTD'. It has: CN, AD"),
        ("DX > 1", "not a number"),
        ("Age", "no condition"),
        ("Age > 99", "none of the 3 rows"),
        ("Age >", "Use columns"),
        ("Age.mean() > 1", "Use columns"),
        ("Age % 2 > 0", "Use columns"),
    ],
)
def test_a_faulty_condition_is_refused(where, cause):
    with pytest.raises(gs.InputError, match=cause):
        read(where=where)


def test_columns_are_derived_from_any_table_and_then_rows_selected():
    volumes = pd.DataFrame({"id": ["c", "b", "a"], "Lhippo": [3, 2, 1], "Rhippo": 10, "Whole": 9})
    columns = {
        "ill": "CDR > 0",
        "volume:both": "`volume:lh_hippocampus` + `volume:rh_hippocampus`",
        "volume:x": "Whole",
    }
    table, regions = read(PEOPLE, volumes, columns=columns, where="ill >= 0")
    assert table.ill.astype(str).tolist() == ["0", "1"]
    assert regions[["volume:both", "volume:x"]].to_numpy().tolist() == [[11, 9], [12, 9]]


@pytest.mark.parametrize("name", ["{}_T1w.nii.gz", "/data/sub-{}/anat/thickness.nii", "out/{}/", "{}.mgz"])
def test_ids_that_are_file_names_find_their_person(name):
    people = pd.DataFrame({"id": ["s1", "s10", "s1_2"]})
    files = pd.DataFrame({"id": [name.format(each) for each in ("s1_2", "s10", "s1")], "Lhippo": [12, 10, 1]})
    assert read(people, files)[1]["volume:lh_hippocampus"].tolist() == [1, 10, 12]


def test_numbers_for_sex_mean_what_they_stand_beside():
    people = pd.DataFrame({"id": list("abcd"), "sex": ["F", "M", "F", None]})
    assert read(people, pd.DataFrame({"id": list("abcd"), "gender": [1, 0, 1, 0]}))[0].sex.tolist() == list("FMFM")
    with pytest.raises(AssertionError, match="disagree about sex"):
        read(people, pd.DataFrame({"id": list("abc"), "gender": [1, 0, 0]}))


def test_two_columns_of_the_same_ids_must_agree():
    people = pd.DataFrame({"participant_id": [f"sub-{n}" for n in "abcde"], "mother_id": list("edcba")})
    read(people.assign(Subject=list("abcde")))
    with pytest.raises(gs.InputError, match=r"participant_id and Subject .* sub-d beside e \(2 rows\)"):
        read(people.assign(Subject=list("abced")))


def test_a_qdec_tables_person_is_its_base():
    people = read_scans(pd.DataFrame({"fsid": ["x1", "x2"], "fsid-base": "x", "years": [0, 2]}), None, None)
    assert (people.id, people.visit) == ("fsid-base", "fsid")
    assert assemble(people, (), None, Log())[0].table.months.tolist() == [0, 24]


def test_a_scan_is_joined_to_its_own_row_and_not_to_its_persons():
    files = pd.DataFrame({"Subject": ["x_MR2_brain.nii", "x_MR1_brain.nii"]})
    volumes = pd.DataFrame({"Subject": ["x"], "ID": "x_MR1", "Lhippo": 4000})
    np.testing.assert_equal(read(files, volumes)[1]["volume:lh_hippocampus"].to_numpy(), [np.nan, 4000])
