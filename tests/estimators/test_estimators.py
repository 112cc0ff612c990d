import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score

import geosurf as gs

TINY = {"width": 16, "depth": 1, "max_epochs": 3}


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 20, "AD": 20}, order=3, effect=3, scans=2, features=("thickness", "curv")).cohort


@pytest.fixture(scope="module")
def fitted(cohort):
    return gs.SurfaceClassifier("xsit", **TINY).fit(cohort, "diagnosis")


def with_maps(cohort, maps, features=None):
    return gs.Cohort(cohort.table, maps, features or cohort.features, cohort.surface, id=cohort.id_column)


def test_scikit_learn_tools(cohort):
    y, cv = cohort.table["diagnosis"].to_numpy(), gs.PersonSplit(2)
    assert is_classifier(gs.SurfaceClassifier())
    assert is_regressor(gs.SurfaceRegressor())
    # The control is output 0 of the network but sorts after AD: a mix-up would give an AUC near 0.
    assert cross_val_score(gs.SurfaceClassifier(), cohort, y, cv=cv, scoring="roc_auc").min() > 0.8
    probabilities = cross_val_predict(gs.SurfaceClassifier(), cohort, y, cv=cv, method="predict_proba")
    assert probabilities[y == "AD", 0].mean() > 0.5 > probabilities[y == "CN", 0].mean()
    search = GridSearchCV(gs.SurfaceRegressor("sit", **TINY), {"width": np.array([8, 16])}, cv=cv, error_score="raise")
    best = search.fit(cohort, cohort.table["age"]).best_estimator_
    assert best.trained_.net.backbone.layout.width == search.best_params_["width"]
    assert abs(best.predict(cohort).mean() - cohort.table["age"].mean()) < 10


def test_an_array_on_fsaverage_with_groups():
    people = gs.simulate({"CN": 8, "AD": 8}, order=5, effect=3, scans=2).cohort
    X, y = people.read(), (people.table["diagnosis"] == "AD").astype(int)
    clf = gs.SurfaceClassifier("xsit", **TINY).fit(X, y, groups=people.ids)
    assert clf.control_ == 0
    assert clf.split_.groupby("id")["part"].nunique().max() == 1
    np.testing.assert_array_equal(clf.predict_proba(X), clf.predict_proba(people))


def test_a_seed_repeats_and_leaves_the_global_one_alone(cohort, fitted):
    state = torch.get_rng_state()
    again, other = (clone(fitted).set_params(random_state=seed).fit(cohort, "diagnosis") for seed in (0, 1))
    np.testing.assert_array_equal(again.predict_proba(cohort), fitted.predict_proba(cohort))
    assert not np.allclose(other.predict_proba(cohort), fitted.predict_proba(cohort))
    assert torch.equal(state, torch.get_rng_state())


def test_fitting_is_quiet_and_writes_nothing(cohort, fitted, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    clone(fitted).fit(cohort, "diagnosis")
    assert (*capfd.readouterr(), list(recwarn), list(tmp_path.iterdir())) == ("", "", [], [])


def test_normalisation_is_learned_from_the_training_part_alone(cohort, fitted):
    train, mask = (fitted.split_["part"] == "train").to_numpy(), cohort.surface.mask
    assert not set(cohort.ids[train]) & set(cohort.ids[~train])
    layer, controls = fitted.trained_.net.normalisation, (cohort.table["diagnosis"] == "CN").to_numpy()
    np.testing.assert_allclose(layer.mean, cohort.read(train & controls).mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(layer.scale[mask, 0], cohort.read(train).std(axis=0)[mask, 0], rtol=1e-3)


@pytest.mark.parametrize("options", [{"adjust": ["age"]}, {"model": "xsit", **TINY}])
def test_scans_without_a_target_do_not_reach_the_model(cohort, options):
    unknown = np.isin(cohort.ids, cohort.ids[::10])
    labels, changed = cohort.table["diagnosis"].mask(unknown), cohort.read() * (1 + unknown[:, None, None])
    first, second = (
        gs.SurfaceClassifier(**options).fit(each, labels).predict_proba(cohort)
        for each in (cohort, with_maps(cohort, changed.astype(np.float32)))
    )
    np.testing.assert_array_equal(first, second)


def test_a_saved_model_predicts_the_same_in_a_new_process(cohort, fitted, tmp_path):
    fitted.save(tmp_path / "run")
    cohort.save(tmp_path / "cohort")
    code = "import geosurf as gs, numpy; numpy.save('p', gs.load('run/model').predict_proba(gs.Cohort.open('cohort')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), fitted.predict_proba(cohort), atol=1e-6)
    loaded = gs.load(tmp_path / "run")
    assert loaded.settings() == fitted.trained_.settings
    assert loaded.prototypes_.equals(fitted.prototypes_)
    assert gs.load(tmp_path / "run/model").prototypes_ is None
    for path in (tmp_path / "run/model").iterdir():
        assert not any(person.encode() in path.read_bytes() for person in cohort.ids)


def test_a_damaged_model_says_so(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    weights = tmp_path / "run/model/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(gs.StoreError, match="damaged"):
        gs.load(tmp_path / "run")


def test_features_are_matched_by_name(cohort, fitted):
    swapped = with_maps(cohort, cohort.read()[..., ::-1], ["curv", "thickness"])
    np.testing.assert_array_equal(fitted.predict_proba(swapped), fitted.predict_proba(cohort))
    with pytest.raises(
        gs.InputError, match="trained on the features thickness, curv, but the cohort has thickness, sulc"
    ):
        fitted.predict(with_maps(cohort, cohort.read(), ["thickness", "sulc"]))
    with pytest.raises(gs.InputError, match=r"Cortex\(3\).*Cortex\(2\)"):
        fitted.predict(cohort.at_order(2))


def test_a_head_that_needs_the_control_asks_for_it(cohort):
    labels = cohort.table["diagnosis"].map({"CN": "b", "AD": "a"})
    with pytest.raises(gs.InputError, match="control class"):
        gs.SurfaceClassifier("xsit", **TINY).fit(cohort, labels)
    assert gs.SurfaceClassifier("xsit", control="b", **TINY).fit(cohort, labels).trained_.classes == ("b", "a")


def test_given_validation_rows_may_not_divide_a_person(cohort):
    with pytest.raises(gs.InputError, match="in training and in validation"):
        gs.SurfaceClassifier().fit(cohort, "diagnosis", validation=[0])


def test_unfitted_and_misspelt(cohort):
    with pytest.raises(NotFittedError):
        gs.SurfaceClassifier().predict(cohort)
    with pytest.raises(gs.InputError, match="has an option 'widht'"):
        gs.SurfaceClassifier("xsit", options={"widht": 8}).fit(cohort, "diagnosis")
    with pytest.raises(gs.InputError, match="width"):
        gs.SurfaceClassifier("xsit", options={"width": "wide"}).fit(cohort, "diagnosis")


def test_a_class_in_place_of_its_name_says_what_to_pass():
    with pytest.raises(gs.InputError, match="register_head"):
        gs.SurfaceClassifier(head=gs.Head).fit(gs.simulate({"CN": 4, "AD": 4}, order=2).cohort, "diagnosis")
