import numpy as np
import pandas as pd
import pytest

import geosurf as gs

from_files = gs.Cohort.from_files


def test_tables_are_joined_by_id(study, write):
    scores = write(
        "scores.tsv", "participant_id\tGender\tAGE\tmmse\nsub-B\t2\t72.0\t21\nsub-c\t1\t70\t19\nsub-z\t1\t50\t30\n"
    )
    volumes = write("aseg.txt", "Measure:volume\tLeft-Hippocampus\teTIV\n/data/a/\t0\t1400\n/data/c/\t3100\t1500\n")
    cohort = from_files(**study, tables=[scores, volumes])
    np.testing.assert_equal(cohort.table[["mmse", "etiv"]].to_numpy(), [[19, 1.5e6], [np.nan, 1.4e6], [21, np.nan]])
    np.testing.assert_equal(cohort.regions["volume:lh_hippocampus"].to_numpy(), [3100, np.nan, np.nan])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,age\na,71\nb,27\n", r"disagree about age for b \(72 and 27\)"),
        ("id,gender\na,male\n", "disagree about sex for a"),
        ("id,Group\nc,CN\n", "disagree about group for c"),
        ("id,mmse\na,20\na,25\n", "several different rows for a"),
        ("id,sex\na,right\n", r"more\.csv .*, a: The column 'sex' has 'right'"),
        ("id,mmse\nx,20\n", "No row"),
    ],
)
def test_tables_that_disagree_are_refused(study, write, content, cause):
    with pytest.raises(gs.InputError, match=cause):
        from_files(**study, tables=write("more.csv", content))


def test_an_age_that_never_changes_is_the_age_at_baseline(write, brain):
    for scan in ("a_m00", "a_m24"):
        write(f"{scan}.{{hemi}}.mgh", brain(scan))
    people = write("people.csv", "id,visit,Age\na,m00,70\na,m24,70\n")
    cohort = from_files(people, maps={"thickness": "{id}_{visit}.{hemi}.mgh"})
    assert cohort.table.age_at_scan.tolist() == [70, 72]


def test_visits_without_a_scan_are_follow_up(write, brain):
    for scan in ("002_S_1_bl", "002_S_1_m12", "002_S_2_bl"):
        write(f"{scan}.{{hemi}}.mgh", brain(scan))
    people = write("people.csv", "PTID,RID,PTGENDER,AGE\n002_S_1,1,Male,70\n002_S_2,2,Female,80\n")
    visits = write("visits.csv", "RID,VISCODE,MMSE\n2,bl,29\n1,bl,28\n1,m06,-1\n1,m12,24\n2,m06,27\n9,bl,30\n")
    cohort = from_files(people, visits=visits, maps={"thickness": "{id}_{visit}.{hemi}.mgh"})
    assert cohort.table[["PTID", "VISCODE", "months", "MMSE", "AGE"]].to_numpy().tolist() == [
        ["002_S_1", "bl", 0, 28, 70],
        ["002_S_1", "m12", 12, 24, 70],
        ["002_S_2", "bl", 0, 29, 80],
    ]
    np.testing.assert_array_equal(cohort.read(1).ravel(), brain("002_S_1_m12").ravel())
    assert cohort.column("age").tolist() == [70, 71, 80]
    assert cohort.follow_up.PTID.tolist() == ["002_S_2", "002_S_1", "002_S_1", "002_S_1", "002_S_2"]


def test_two_visits_never_share_one_file(study):
    with pytest.raises(gs.InputError, match=r"a \(2\): would get the same scan as a \(1\)"):
        from_files(pd.DataFrame({"id": ["a", "a"], "visit": [1, 2]}), maps=study["maps"])


def test_ids_that_name_scans_are_grouped_by_person(write, brain):
    scans = ["OAS1_0061_MR1", "OAS1_0062_MR1", "OAS1_0061_MR2"]
    for scan in scans:
        write(f"{scan}.{{hemi}}.mgh", brain(scan))
    cohort = from_files(pd.DataFrame({"ID": scans, "simulated": "yes"}), maps={"thickness": "{id}.{hemi}.mgh"})
    assert cohort.ids.tolist() == ["OAS1_0061", "OAS1_0062", "OAS1_0061"]
    assert cohort.keys.ID.tolist() == scans
    assert cohort.simulated


def test_real_regional_tables_join_a_bids_table(real_data, write, brain):
    folder = real_data / "tables/aomic"
    people = gs.io.read_table(folder / "participants.tsv").iloc[[2, 0]]
    for person in people.participant_id:
        write(f"{person}.{{hemi}}.mgh", brain(person))
    cohort = from_files(people, maps={"thickness": "{id}.{hemi}.mgh"}, tables=sorted(folder.glob("?h.*")))
    assert cohort.regions.shape == (2, 68)
    assert cohort.regions["thickness:rh_entorhinal"].tolist() == [3.609, 3.341]
    assert cohort.table.etiv.tolist() == [1186697.257955, 1560838.764254]
