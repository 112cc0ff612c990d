import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import geosurf as gs

CORTEX = gs.Cortex(3)


@pytest.fixture
def maps():
    return np.random.default_rng(0).normal(2.5, 0.2, (12, CORTEX.n_vertices, 2))


def test_an_array_loses_its_wall_and_is_itself_unchanged(maps):
    maps[:, ~CORTEX.mask] = np.nan
    cohort = gs.Cohort.from_array(maps, groups=np.repeat(["a", "b", "c"], 4), surface=CORTEX)
    np.testing.assert_array_equal(cohort.read(), np.nan_to_num(maps).astype(np.float32), strict=True)
    assert np.isnan(maps).any()
    assert cohort[[1, 11]].ids.tolist() == ["a", "c"]
    assert gs.Cohort.from_array(np.ones((2, 20_484))).surface.order == 5


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 10_242), "Both hemispheres"), ((2, 1284), "nested"), ((20_484,), "shape")]
)
def test_an_array_of_unclear_shape_is_refused(shape, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.Cohort.from_array(np.ones(shape))


@pytest.mark.parametrize("surface", [CORTEX, gs.Mesh(CORTEX.vertices, CORTEX.faces)])
def test_nan_inside_the_surface_names_its_row(maps, surface):
    maps[5, CORTEX.atlas.labels == CORTEX.atlas.names.index("lh_postcentral")] = np.nan
    with pytest.raises(gs.InputError, match=r"Row 5.*NaN"):
        gs.Cohort.from_array(maps, surface=surface)


@pytest.mark.parametrize("surface", [CORTEX, gs.Mesh(CORTEX.vertices, CORTEX.faces)])
def test_a_saved_subset_opens_the_same(maps, surface, tmp_path):
    cohort = gs.Cohort.from_array(maps, surface=surface, features=["thickness", "sulc"])
    cohort.table["group"] = ["AD", np.nan, "CN"] * 4
    cohort.regions["volume:csf"] = np.arange(12.0)
    cohort.follow_up = pd.DataFrame({"id": ["1", "1", "2"], "months": [0, 6, 0]})
    subset = cohort[[7, 1, 3]]
    subset.save(tmp_path / "cohort")
    opened = gs.Cohort.open(tmp_path / "cohort")
    np.testing.assert_array_equal(opened, cohort.read([7, 1, 3]))
    np.testing.assert_array_equal(opened.surface.faces, surface.faces)
    for name in ("table", "regions", "follow_up"):
        pd.testing.assert_frame_equal(getattr(opened, name), getattr(subset, name))
    assert (opened.features, opened.provenance, len(opened.follow_up)) == (cohort.features, cohort.provenance, 2)


def test_a_damaged_newer_or_replaced_store_is_refused(maps, tmp_path):
    cohort, folder = gs.Cohort.from_array(maps, surface=CORTEX), tmp_path / "cohort"
    cohort.save(folder)
    sent = pickle.dumps(gs.Cohort.open(folder))
    with pytest.raises(gs.StoreError, match="already exists"):
        cohort.save(folder)
    (folder / "maps.npy").write_bytes((folder / "maps.npy").read_bytes()[:-100])
    with pytest.raises(gs.StoreError, match="damaged"):
        gs.Cohort.open(folder)
    with pytest.raises(gs.StoreError, match="replaced"):
        pickle.loads(sent)
    (folder / "cohort.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(gs.StoreError, match="Upgrade"):
        gs.Cohort.open(folder)


def test_scikit_learn_splits_a_stored_cohort_without_copying_its_maps(tmp_path):
    labels = np.arange(400) % 2
    maps = np.random.default_rng(0).normal(2.5, 0.2, (400, CORTEX.n_vertices)) + labels[:, None]
    gs.Cohort.from_array(maps, surface=CORTEX).save(tmp_path / "cohort")
    cohort = gs.Cohort.open(tmp_path / "cohort")
    assert len(pickle.dumps(cohort)) < cohort.read().nbytes / 4
    model = make_pipeline(FunctionTransformer(lambda part: part.read().mean(axis=1)), LogisticRegression())
    assert cross_val_score(model, cohort, labels, cv=2, n_jobs=2).tolist() == [1, 1]


def test_opening_a_cohort_loads_no_heavy_library(maps, tmp_path):
    gs.Cohort.from_array(maps, surface=CORTEX).save(tmp_path / "cohort")
    code = (
        "import sys, geosurf; geosurf.Cohort.open(sys.argv[1]).at_order(2).read();"
        "assert not {'torch', 'nibabel', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "cohort"], check=True)


@pytest.fixture(scope="module")
def studies():
    """Two studies of different people with the same ids."""
    options = {"order": 2, "features": ["thickness", "curv"], "scans": 2}
    return [gs.simulate({"CN": 8, "AD": 4}, seed=seed, **options).cohort for seed in (0, 1)]


def test_assign_matches_by_row_or_by_id_and_leaves_the_cohort_alone(studies):
    cohort = studies[0][::2]
    by_id = dict(zip(cohort.ids[::-1], range(12), strict=True))
    new = cohort.assign(a=np.arange(12), b=by_id, c=pd.Series(by_id), d=lambda table: table.a * 2, e="x")
    assert new.table[list("abcde")].iloc[1].tolist() == [1, 10, 10, 2, "x"]
    assert "a" not in cohort.table
    assert np.array_equal(new.read(), cohort.read())
    for wrong in ([1, 2], pd.Series(range(12), range(11, -1, -1)), {"nobody": 1}):
        with pytest.raises(gs.InputError, match="a value for each"):
            cohort.assign(a=wrong)


def test_concat_of_named_studies_keeps_their_people_apart(studies, tmp_path):
    first, other = studies
    table = other.table.rename(columns={"participant_id": "Subject", "sex": "Gender", "age": "AGE"})
    second = gs.Cohort(table, other.read()[..., ::-1], other.features[::-1], other.surface, id="Subject", visit="visit")
    gs.Cohort.concat({"oslo": first, "lima": second}).save(tmp_path / "both")
    both = gs.Cohort.open(tmp_path / "both")
    assert np.array_equal(both.read([30, 2]), [other.read(6), first.read(2)])
    assert len(set(both.identity().groups)) == 24
    assert both.ids[24] == f"lima:{other.ids[0]}"
    assert list(both.table) == [*first.table, "study"]
    assert both.table.sex[24:].tolist() == other.table.sex.tolist()
    assert set(both.follow_up[both.id_column]) == set(both.ids[:24])


def test_concat_takes_further_visits_but_no_other_people_under_the_same_ids(studies):
    first, other = studies
    assert len(set(gs.Cohort.concat([first[::2], first[1::2]]).ids)) == 12
    for second in (other[1::2], other[::2], first[:2]):
        with pytest.raises(gs.InputError, match="name the studies"):
            gs.Cohort.concat([first[::2], second])


def test_concat_refuses_cohorts_that_were_made_differently(studies):
    first = studies[0]

    def smoothed(fwhm):
        made = {"route": "maps", "features": {"thickness": {"fwhm": fwhm}}}
        return gs.Cohort(first.table, first.read(), first.features, first.surface, id=first.id_column, provenance=made)

    unlike = {"surface": first.at_order(3), "features": gs.simulate({"CN": 4}, order=2).cohort, "smooth": smoothed(20)}
    for cause, second in unlike.items():
        with pytest.raises(gs.InputError, match=cause):
            gs.Cohort.concat({"a": smoothed(10), "b": second})


def test_a_saved_arrays_row_numbers_still_name_nobody(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 20, 324))
    for name, maps in {"first": first, "second": second}.items():
        gs.Cohort.from_array(maps, surface=gs.Cortex(2)).save(tmp_path / name)
    clf = gs.SurfaceClassifier("linear-vertices").fit(gs.Cohort.open(tmp_path / "first"), np.arange(20) % 2)
    for name, seen in {"first": "yes", "second": "no"}.items():
        assert set(clf.prediction_table(gs.Cohort.open(tmp_path / name))["seen_in_training"]) == {seen}
