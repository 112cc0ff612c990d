import numpy as np
import pandas as pd
import pytest

from geosurf import InputError
from geosurf.tables.times import age_at_visits, months_since_baseline


@pytest.mark.parametrize(
    ("id", "age", "ages", "months", "expected"),
    [
        ("id", "age", [70, 70], [0, 24], [70, 72]),
        ("id", "age", [70, 72], [0, 24], None),
        ("id", "age", [70, 70], [0, 6], None),
        ("id", "age_bl", [70, 70], [0, 6], [70, 70.5]),
        ("RID", "AGE", [70, 70], [0, 6], [70, 70.5]),
        ("RID", "AGE", [70, 70.5], [0, 6], None),
    ],
)
def test_an_age_at_baseline_is_told_from_an_age_at_each_visit(id, age, ages, months, expected):
    found = age_at_visits(pd.DataFrame({id: "a", age: ages}), id, age, pd.Series(months))
    assert (None if found is None else found.tolist()) == expected


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("VISCODE", ["bl", "m06", "m24"]),
        ("session_id", ["ses-M00", "ses-M06", "ses-M24"]),
        ("MR Delay", [0, 183, 730]),
        ("Years_bl", [0, 0.5, 2]),
        ("time_yrs", [0, 0.5, 2]),
        ("weeks", [0, 26, 104.4]),
        ("EXAMDATE", ["2020-01-15", "2020-07-15", "2022-01-15"]),
        ("date", ["15/01/2020", "15/07/2020", "15/01/2022"]),
        ("date", ["01.02.2020", "01.08.2020", "01.02.2022"]),
        ("date", [43845, 44027, 44576]),
    ],
)
def test_months_since_baseline(name, values):
    months = months_since_baseline(pd.DataFrame({"id": "a", name: values}))
    np.testing.assert_allclose(months, [0, 6, 24], atol=0.05)


@pytest.mark.parametrize(("name", "values"), [("date", ["01/02/2020", "01/08/2020"]), ("visit", [1, 3])])
def test_unclear_times_are_not_guessed(name, values):
    with pytest.raises(InputError, match=r"day or the month first|gives no times"):
        months_since_baseline(pd.DataFrame({"id": "a", name: values}))
