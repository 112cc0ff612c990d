import numpy as np
import pytest

from geosurf.data.targets import class_targets, find_control, number_targets
from geosurf.errors import InputError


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
    selected = class_targets(labels, "dx", classes=["ad", "CN"])
    assert selected.classes == ("CN", "AD")
    np.testing.assert_array_equal(selected.values, [1, np.nan, 0, np.nan, np.nan])
    merged = class_targets(labels, "dx", classes={"CN": "CN", "AD": ["AD", "MCI"]})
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
        class_targets(labels, "dx", **options)


def test_a_number_that_is_text_names_the_person():
    with pytest.raises(InputError, match=r"p2: age is '89\+'"):
        number_targets(["70", "89+", None], "age", ["p1", "p2", "p3"])
