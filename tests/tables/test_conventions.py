import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.stats.covariates import Covariate
from geosurf.stats.norms import Norms
from geosurf.tables.conventions import head_size, sex_codes, sex_like


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("sex", ["male", " F", "Female participant", "other", None], "MFF--"),
        ("PTGENDER", [1, 2.0, -4], "MF-"),
        ("sex", [1, 0, 9], "10-"),
        ("Gender", [1.0, 2.0], "12"),
    ],
)
def test_numbers_for_sex_are_not_guessed(name, values, expected):
    assert "".join(sex_codes(pd.Series(values, name=name)).fillna("-")) == expected


def test_a_word_that_is_no_sex_is_refused():
    with pytest.raises(gs.InputError, match="no code for sex"):
        sex_codes(pd.Series(["M", "right"]))


@pytest.mark.parametrize(("values", "levels"), [([0, 1], "FM"), ([2], "fm"), (["male"], "01"), ([1, 2], "01")])
def test_sex_in_another_coding_than_was_fitted_is_refused(values, levels):
    with pytest.raises(gs.InputError, match="nothing says which number is male"):
        sex_like(pd.Series(values), levels)


def test_sex_in_the_fitted_coding_passes():
    assert sex_like(pd.Series([1.0]), "01").tolist() == ["1"]
    assert sex_like(pd.Series([0, 1]), "FM", guess=True).tolist() == ["F", "M"]


def test_head_size_is_in_cubic_millimetres():
    np.testing.assert_allclose(head_size(pd.Series([1.5, 1500, 1.5e6, 0])), [1.5e6] * 3 + [np.nan])


@pytest.fixture(scope="module")
def reference():
    cohort = gs.simulate({"CN": 30, "AD": 10}, order=2).cohort
    return cohort.table.join(cohort.regions.filter(like="hippocampus"))


def test_numbers_for_sex_score_as_words_do_once_explained(reference):
    coded = reference.assign(sex=reference.sex.map({"M": 2, "F": 1}))
    worded, numbered = (gs.analysis.ExplanationSpace(bootstrap=0, threshold=0).fit(each) for each in (reference, coded))
    expected = worded.transform(reference)
    np.testing.assert_allclose(numbered.transform(coded), expected, atol=1e-9)
    with pytest.raises(gs.InputError, match="which number is male"):
        worded.transform(coded)
    with pytest.raises(gs.InputError, match="which number is male"):
        next(numbered.explain_all(reference.assign(sex=[1] * 39 + [0])))
    explained = gs.analysis.Records.from_table(coded, columns={"sex": "'M' if sex == 2 else 'F'"})
    np.testing.assert_allclose(worded.transform(explained), expected)
    norms = Norms().fit(reference.filter(like="hippocampus"), reference[["age", "sex"]])
    with pytest.raises(gs.InputError, match="which number is male"):
        norms.transform(reference.filter(like="hippocampus"), coded[["age", "sex"]])


def test_a_newcomer_without_an_age_is_named_and_blocks_nobody(reference, tmp_path):
    space = gs.analysis.ExplanationSpace(bootstrap=0, threshold=0).fit(reference)
    new = reference[:4].assign(participant_id=list("abcd"))
    new.loc[1, "age"] = new.loc[3, new.columns.str.contains("hippocampus")] = np.nan
    assert set(gs.analysis.write_people(space.explain_all(new), tmp_path / "out")) == {"b", "d"}
    assert pd.read_csv(tmp_path / "out/people.csv").id.tolist() == ["a", "c"]
    assert "age is missing" in pd.read_csv(tmp_path / "out/left_out.csv", index_col="id").reason["b"]
    with pytest.raises(gs.InputError, match="b: age is missing"):
        gs.analysis.write_people(space.explain_all(new[1:2]), tmp_path / "nobody")


def test_genotypes_are_three_classes_and_three_levels():
    cohort = gs.simulate({"CN": 24}, order=2).cohort.assign(genotype=["AA", "Aa", "aa"] * 8)
    assert Covariate.learn(cohort, "genotype").matrix(cohort).sum(axis=0).tolist() == [8, 8, 8]
    assert gs.LinearClassifier().fit(cohort, "genotype").classes_.tolist() == ["AA", "Aa", "aa"]
