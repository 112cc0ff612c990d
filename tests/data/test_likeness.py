import pickle

import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.data.roster import Roster
from geosurf.data.splits import people_of


def cohort_of(maps, like, ids=None, **columns):
    table = pd.DataFrame({"id": [f"x{row}" for row in range(len(maps))] if ids is None else ids, **columns})
    return gs.Cohort(table, np.asarray(maps, np.float32), like.features, like.surface, id="id")


def same_sets(codes, others):
    return np.array_equal(pd.factorize(codes)[0], pd.factorize(others)[0])


@pytest.fixture(scope="module")
def twice():
    """30 people, with a scan each in the even rows and one a year later in the odd rows."""
    return gs.simulate({"CN": 18, "AD": 12}, order=3, scans=2).cohort


@pytest.mark.parametrize(("people", "scans"), [(8, 2), (30, 2), (10, 5)])
def test_rescans_under_unrelated_ids_stay_together(people, scans):
    study = gs.simulate({"CN": people // 2, "AD": people // 2}, order=3, scans=scans, seed=1).cohort
    assert same_sets(people_of(cohort_of(study.read(), study)), study.ids)
    assert same_sets(people_of(study.read()), study.ids)


@pytest.mark.parametrize("effect", [0, 1, 4])
def test_different_people_are_not_joined_however_ill(effect):
    cohort = gs.simulate({"CN": 30, "AD": 8, "FTD": 8}, order=3, effect=effect, confounding=1).cohort
    assert len(set(people_of(cohort))) == len(cohort)


def test_maps_that_a_whole_class_shares_are_no_person(twice):
    random, labels = np.random.default_rng(0), np.arange(40)[:, None, None] < 12
    pattern = labels * random.normal(size=twice.shape[1:])
    for noise in (0, 0.01, 1):
        maps = pattern + noise * random.normal(size=pattern.shape)
        assert len(set(people_of(cohort_of(maps, twice)))) == 40


def test_a_copy_is_the_same_person_and_the_summary_says_so(twice):
    cohort = cohort_of(twice.read([0, 2, 4, 0]), twice)
    assert cohort.identity().persons.tolist() == [0, 1, 2, 0]
    assert "4 scans of 3 people" in cohort.summary()
    assert "very same maps as another: 2 scans stay together" in cohort.summary()


def test_a_subset_is_judged_by_its_whole_cohort_in_any_process(twice):
    cohort = cohort_of(twice.read(), twice)
    assert people_of(cohort[[0, 1, 2]]).tolist() == [0, 0, 1]
    assert people_of(pickle.loads(pickle.dumps(cohort[[0, 1, 2]]))).tolist() == [0, 0, 1]


def test_real_brains_and_hippocampi_are_apart_and_their_rescans_together(real_data):
    random, shapes = np.random.default_rng(0), np.load(real_data / "hippocampus" / "left.npz")
    maps = {"thickness": str(real_data / "thickness" / "maps" / "{id}_{hemi}2fsaverage5_20.mgh")}
    brains = gs.Cohort.from_files(real_data / "thickness" / "participants.csv", maps=maps, progress=False, jobs=1)
    hippocampi = gs.Cohort.from_array(shapes["vertices"], surface=gs.Mesh(shapes["vertices"][0], shapes["faces"]))
    for cohort in (brains, hippocampi):
        count, values = len(cohort), cohort.read()
        assert len(set(people_of(cohort))) == count
        # As smooth as the maps, and a third of the differences between people.
        noise = np.tensordot(random.normal(size=(20, count)), values - values.mean(axis=0), 1) / (3 * count**0.5)
        both = cohort_of(np.concatenate([values, values[:20] + noise]), cohort)
        assert same_sets(people_of(both), np.r_[:count, :20])


def test_a_roster_knows_people_by_their_maps_and_not_by_their_ids(twice):
    first, later = twice[::2], twice[1::2]
    roster, trained = Roster.of(first, slice(20)), np.arange(30) < 20
    assert np.array_equal(roster.saw(later)[0], trained)
    assert np.array_equal(roster.saw(cohort_of(later.read(), twice))[0], trained)
    assert roster.saw(later[3])[0].all()
    others = gs.simulate({"CN": 18, "AD": 12}, order=3, seed=5).cohort
    assert np.array_equal(others.ids, first.ids)
    assert not roster.saw(others)[1].any()
    assert not any(roster.saw(others[row])[1].any() for row in range(20))


def test_a_twin_and_a_relative_are_close_but_not_the_person(twice):
    maps = twice[::2].read()
    roster = Roster.of(cohort_of(maps[:26], twice, family_id=np.arange(26) + 1))
    mean = maps.mean(axis=0)
    twin = mean + 0.65 * (maps[0] - mean) + 0.6 * (maps[27] - mean)
    same, near = roster.saw(cohort_of([twin, maps[28], maps[29]], twice, list("abc"), family_id=[90, 4, 91]))
    assert (same.tolist(), near.tolist()) == ([False] * 3, [True, True, False])


def test_people_are_recognised_on_another_scanner_under_other_ids(twice):
    first, later = twice[::2], twice[1::2].read()
    roster, pattern = Roster.of(first[:24]), later[-1] - later.mean(axis=0)
    assert roster.saw(cohort_of(1.1 * later[:1], twice))[0].all()
    assert roster.saw(cohort_of(1.05 * later[:-1] + pattern, twice))[1].tolist() == [True] * 24 + [False] * 5
