import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geosurf as gs
from geosurf.data.splits import holdout


def cohort_of(people, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(people)],
            "diagnosis": random.choice(["CN", "AD", "FTD"], people, p=[0.6, 0.3, 0.1]),
            "age": random.uniform(55, 90, people),
            "sex": random.choice(["F", "M"], people),
            "site": random.choice(["north", "south", "east"], people),
        }
    )
    table = table.loc[table.index.repeat(random.integers(1, 4, people))].sample(frac=1, random_state=seed)
    return gs.Cohort(table, np.zeros((len(table), 12, 1), np.float32), ["x"], gs.Icosphere(0), id="id")


@given(st.integers(12, 120), st.integers(2, 6), st.integers(0, 999))
def test_folds_share_no_person_and_test_everyone_once(people, count, seed):
    cohort = cohort_of(people, seed)
    folds = list(gs.PersonSplit(count, seed).split(cohort, "diagnosis"))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(cohort)))
    for train, test in folds:
        assert len(test)
        assert not set(cohort.ids[train]) & set(cohort.ids[test])
    counts = pd.concat([cohort.table.iloc[test].groupby("diagnosis")["id"].nunique() for _, test in folds], axis=1)
    assert (counts.fillna(0).max(axis=1) - counts.fillna(0).min(axis=1)).max() <= 1


def test_parts_are_balanced_for_site_sex_and_age():
    cohort = cohort_of(1000, 0)
    everyone = cohort.table.drop_duplicates("id")
    for rows, share in zip(holdout(cohort, "diagnosis", [0.15, 0.25]), (0.6, 0.15, 0.25), strict=True):
        part, strata = cohort.table.iloc[rows].drop_duplicates("id"), ["diagnosis", "site", "sex"]
        assert part.value_counts(strata).sub(share * everyone.value_counts(strata), fill_value=0).abs().max() < 2
        # A random part of this size is off by 0.8 years, on average.
        assert abs(part["age"].mean() - everyone["age"].mean()) < 0.4


def test_a_seed_repeats_and_another_differs():
    cohort = cohort_of(60, 0)
    first, again, other = (holdout(cohort, "diagnosis", [0.3], seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_a_rare_class_reaches_the_small_part():
    labels = np.array(["CN"] * 40 + ["AD"] * 3)
    assert all("AD" in labels[holdout(labels, labels, [0.1], seed)[1]] for seed in range(20))


def test_an_array_is_split_by_its_groups():
    groups = np.arange(40) % 10
    for train, test in gs.PersonSplit(5).split(np.zeros((40, 1)), np.arange(40) % 2, groups):
        assert not set(groups[train]) & set(groups[test])


def test_groups_may_not_divide_a_person():
    cohort = cohort_of(20, 0)
    with pytest.raises(gs.InputError, match="more than one of groups"):
        next(gs.PersonSplit().split(cohort, "diagnosis", groups=np.arange(len(cohort))))
