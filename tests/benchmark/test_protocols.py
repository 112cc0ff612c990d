import numpy as np
import pytest

import geosurf as gs
from geosurf.benchmark.config import Protocol
from geosurf.benchmark.protocols import draw_splits
from geosurf.tasks.targets import Targets


@pytest.fixture(scope="module")
def cohort():
    cohort = gs.simulate({"CN": 40, "AD": 24, "MCI": 6}, order=2, scans=2).cohort
    person = np.arange(len(cohort)) // 2
    cohort.table["fold"] = person % 3
    cohort.table["split"] = np.array(["Train", "train", "val", "test"])[person % 4]
    cohort.table.loc[:9:2, "site"] = "site-c"  # some people moved between their scans
    return cohort


def splits_of(cohort, shuffle=False, **protocol):
    targets = Targets.read(cohort, "diagnosis", classes=["CN", "AD"])
    return targets, draw_splits(Protocol(**protocol), cohort, targets, shuffle)


@pytest.mark.parametrize(
    ("protocol", "count", "whole"),
    [
        ({"repeats": 2}, 2, False),
        ({"kind": "cross-validation", "folds": 3}, 3, True),
        ({"kind": "leave-site-out"}, 3, True),
        ({"kind": "column", "column": "fold"}, 3, True),
        ({"kind": "column", "column": "split"}, 1, False),
    ],
)
def test_a_person_has_one_part(cohort, protocol, count, whole):
    targets, splits = splits_of(cohort, **protocol)
    assert len(splits) == count and len({tuple(split.test) for split in splits}) == count
    for split in splits:
        people = [set(cohort.ids[rows]) for rows in (split.train, split.validation, split.test)]
        assert all(people) and sum(map(len, people)) == len(set.union(*people)) == 64
    if whole:
        np.testing.assert_array_equal(np.sort(np.concatenate([split.test for split in splits])), targets.known)


def test_shuffling_moves_labels_between_people_and_keeps_fixed_folds_balanced(cohort):
    targets, splits = splits_of(cohort, True, kind="column", column="fold", repeats=2)
    for split in splits:
        assert split.values[split.test].sum() == targets.values[split.test].sum()
        np.testing.assert_array_equal(split.values[::2], split.values[1::2])
    assert abs(np.corrcoef([each[targets.known] for each in (targets.values, splits[0].values)])[0, 1]) < 0.35
    assert not np.array_equal(splits[0].values, splits[-1].values, equal_nan=True)


def test_splits_that_would_leak_or_lack_a_class_are_refused(cohort):
    with pytest.raises(gs.InputError, match="Keep a person in one fold"):
        splits_of(cohort, kind="column", column="visit")
    with pytest.raises(gs.InputError, match=r"Without diagnosis AD, .* 0 person to train on in the class 'AD'"):
        splits_of(cohort, kind="leave-site-out", column="diagnosis")
