import numpy as np
import pandas as pd
import pytest

import geosurf as gs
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
