from geosurf.data.identity import find_people


def test_an_exact_id_wins_and_other_spellings_follow():
    known = ["A1", "a1", "007", "OAS2_0001"]
    wanted = ["A1", "a1", "sub-007_ses-2", "7", "OAS2_0001_MR2", "OAS2_0002"]
    assert find_people(wanted, known).tolist() == [0, 1, 2, -1, 3, -1]
    assert find_people(["A1"], []).tolist() == [-1]
