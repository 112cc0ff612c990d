import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.data.targets import find_control
from geosurf.errors import InputError
from geosurf.tasks.targets import Targets


def read(values, kind="classification", **options):
    table = pd.DataFrame({"id": [f"p{n + 1}" for n in range(len(values))], "target": values})
    return Targets.read(gs.Cohort(table, None, [], gs.Cortex(0), id="id"), "target", kind, **options)


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (["AD", "CN"], None, "CN"),
        (["Patient", "Control"], None, "Control"),
        ([1, 0], None, 0),
        ([0.5, 0.0, np.nan], None, 0.0),
        (["adult", "minor"], None, None),
        (["CN", "HC", "AD"], None, None),
        (["adult", "minor"], "MINOR", "minor"),
        ([1, 2], "2", 2),
    ],
)
def test_the_control_is_never_alphabetical(labels, given, expected):
    assert find_control(labels, given) == expected


def test_selecting_and_merging():
    labels = ["AD", "MCI", "CN", "FTD", None]
    selected = read(labels, classes=["ad", "CN"])
    assert selected.task.classes == ("CN", "AD")
    np.testing.assert_array_equal(selected.values, [1, np.nan, 0, np.nan, np.nan])
    merged = read(labels, classes={"CN": "CN", "AD": ["AD", "MCI"]})
    np.testing.assert_array_equal(merged.values, [1, 1, 0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["CN", "CN"], {}, "only one class, 'CN'"),
        (["CN", "AD"], {"control": "HC"}, "no class 'HC'.*AD, CN"),
        (["CN", "AD"], {"classes": ["CN", "FTD"]}, "no class 'FTD'"),
        (["CN", "AD"], {"classes": {"a": "CN", "b": ["AD", "CN"]}}, "selected twice"),
        (["CN", "AD", "ad"], {}, "Spell each class one way"),
        (np.linspace(50, 90, 30), {}, "SurfaceRegressor"),
    ],
)
def test_bad_classes(labels, options, message):
    with pytest.raises(InputError, match=message):
        read(labels, **options)


def test_a_number_that_is_text_names_the_person():
    with pytest.raises(InputError, match=r"p2: target is '89\+'"):
        read(["70", "89+", None], "regression")


@pytest.mark.parametrize("code", [999, 99, -4, -999, 888, 2700])
def test_a_code_for_missing_among_scores_is_refused_by_name(code):
    scores = [code if row in (4, 9, 30) else 18 + row % 13 for row in range(60)]
    with pytest.raises(InputError, match=rf"p5: target is {code} \(3 such values\).* from 18 to 30"):
        read(scores, "regression")


def test_real_values_that_look_like_codes_pass():
    random = np.random.default_rng(0)
    ages, changes = np.append(random.integers(60, 93, 50), 99), random.integers(-9, 4, 50)
    for values in (ages, changes, random.lognormal(5, 1.5, 300)):
        np.testing.assert_array_equal(read(values, "regression").values, values)
