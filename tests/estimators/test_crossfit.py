import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.estimators.harmonisation import harmonised


def simulated(counts, **options):
    return gs.simulate(counts, order=3, features=("thickness",), effect=2, **options)


@pytest.fixture(scope="module")
def study():
    return simulated({"CN": 18, "MCI": 4, "AD": 12}, scans=2, seed=0).cohort


@pytest.fixture(scope="module")
def fitted(study):
    return gs.CrossFit(gs.SurfaceClassifier(classes=["CN", "AD"]), n_splits=3).fit(study, "diagnosis")


def renamed(cohort, prefix):
    copy = cohort[:]
    copy.table[copy.id_column] = prefix + copy.table[copy.id_column]
    return copy


def test_nobody_is_explained_by_a_model_that_saw_them(study, fitted):
    explanation = fitted.explain(study)
    pd.testing.assert_frame_equal(explanation.keys, study.keys)
    assert pd.Series(fitted.folds_).groupby(study.ids).nunique().max() == 1
    for fold, run in enumerate(fitted.runs_):
        own = fitted.folds_ == fold
        assert not run.saw(study[own]).any()
        assert run is fitted.run_for(study.ids[own][0])
        np.testing.assert_allclose(
            explanation.maps[own], gs.attribution.explain_cohort(run.model, study[own]).maps, atol=1e-6
        )
        np.testing.assert_allclose(fitted.probabilities_[own], run.model.predict(study[own]), atol=1e-6)


def test_classes_that_were_left_out_are_covered_and_disease_is_negative(study, fitted):
    labels = study.table["diagnosis"]
    assert fitted.observed_.isna().tolist() == (labels == "MCI").tolist()
    assert np.isfinite(fitted.relevance_).all(axis=None)
    total = fitted.relevance_.sum(axis=1).groupby(labels).mean()
    assert total["AD"] < total["CN"]


def test_a_stored_cross_fit_knows_its_scans_under_other_ids(study, fitted, tmp_path):
    fitted.save(tmp_path / "crossfit")
    loaded = gs.CrossFit.load(tmp_path)
    for name in ("relevance_", "probabilities_", "keys_"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fitted, name))
    pd.testing.assert_series_equal(loaded.observed_, fitted.observed_)
    np.testing.assert_allclose(loaded.relevance(renamed(study[::-1], "other-"))[::-1], fitted.relevance_, atol=1e-8)
    np.testing.assert_allclose(loaded.predict_proba(study[5:9]), fitted.probabilities_[5:9], atol=1e-6)
    assert "sim-" not in (tmp_path / "crossfit" / "crossfit.json").read_text()


def test_outside_controls_are_distributed_like_the_reference_controls():
    cohort = simulated({"CN": 400, "AD": 50}, seed=1).cohort
    controls = np.flatnonzero(cohort.table["diagnosis"] == "CN")
    reference, outside = cohort[np.setdiff1d(np.arange(len(cohort)), controls[150:])], cohort[controls[150:]]
    fit = gs.CrossFit(gs.SurfaceClassifier(), n_splits=3).fit(reference, "diagnosis")
    norms = fit.relevance_[fit.observed_ == "CN"]
    used = norms.columns[norms.std() > 1e-3 * norms.std().max()]
    scores = ((fit.relevance(outside) - norms.mean()) / norms.std())[used]
    assert np.bincount(fit.folds(outside)).min() > 50
    assert scores.mean().abs().mean() < 0.15
    assert scores.std().median() == pytest.approx(1, abs=0.1)


def test_models_on_different_scales_come_onto_one():
    random = np.random.default_rng(0)
    means, spreads = random.normal(size=(2, 3)), np.array([[1.0, 2, 0], [200, 100, 150]])
    folds, scores = np.array([0, 1]), np.array([[1.5, -2, 0]] * 2)
    first, second = harmonised(means + scores * spreads, folds, means, spreads)
    np.testing.assert_allclose(first, second)
    assert np.array_equal(harmonised(means, folds, means, 0 * spreads)[0], means.mean(axis=0))


def test_a_fitted_estimator_lends_its_target_and_classes(study):
    pair = study[(study.table["diagnosis"] != "MCI").to_numpy()]
    fit = gs.CrossFit(gs.SurfaceClassifier().fit(pair, "diagnosis"), n_splits=2).fit(study)
    assert list(fit.probabilities_) == ["CN", "AD"]


def test_regression_is_explained_in_its_own_units(study):
    fit = gs.CrossFit(gs.SurfaceRegressor(), n_splits=2).fit(study, "age")
    found = fit.explain(study)
    np.testing.assert_allclose(found.output, fit.probabilities_["age"], rtol=1e-5)
    model = fit.runs_[fit.folds_[0]].model
    raw = gs.attribute(model.net, model.read(study, [0]))
    np.testing.assert_allclose(found.maps[0], model.task.scales[0] * raw.maps[0], atol=1e-5)
    assert (found.target, found.orientation) == ("age", 1)


def test_finished_folds_are_not_trained_again(study, tmp_path, monkeypatch):
    def fit():
        return gs.CrossFit(gs.SurfaceClassifier(classes=["CN", "AD"]), 2).fit(study, "diagnosis", checkpoints=tmp_path)

    first = fit()
    monkeypatch.setattr(gs.SurfaceClassifier, "fit", lambda *_: pytest.fail("trained again"))
    pd.testing.assert_frame_equal(fit().relevance_, first.relevance_)


def test_mistakes_are_refused_before_any_training(study, monkeypatch):
    monkeypatch.setattr(gs.SurfaceClassifier, "fit", lambda *_: pytest.fail("trained"))
    for settings, message in [
        ({"method": "gradcam"}, "no method named"),
        ({"target": "FTD"}, "no class 'FTD'"),
        ({"n_splits": 1}, "at least 2 folds"),
        ({"method": "occlusion", "options": {"baseline": np.zeros(3)}}, "numbers or text"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            gs.CrossFit(gs.SurfaceClassifier(), **settings).fit(study, "diagnosis")
    with pytest.raises(gs.InputError, match="no models yet"):
        gs.CrossFit(gs.SurfaceClassifier()).relevance(study)


def test_folds_kept_for_other_labels_are_not_taken_up(study, tmp_path):
    def fit(cohort, **options):
        return gs.CrossFit(gs.SurfaceClassifier(classes=["CN", "AD"]), 2).fit(cohort, "diagnosis", **options)

    fit(study, checkpoints=tmp_path)
    swapped = study.assign(diagnosis=study.table.diagnosis.replace({"CN": "AD", "AD": "CN"}))
    pd.testing.assert_frame_equal(fit(swapped, checkpoints=tmp_path).probabilities_, fit(swapped).probabilities_)


def test_a_rescan_under_a_new_id_goes_to_the_model_that_never_saw_the_person(study, tmp_path):
    first = gs.CrossFit(gs.SurfaceClassifier(classes=["CN", "AD"]), 3).fit(study[::2], "diagnosis")
    first.save(tmp_path / "folds")
    assert np.array_equal(gs.CrossFit.load(tmp_path / "folds").folds(renamed(study[1::2], "x")), first.folds_)


@pytest.mark.parametrize("count", [2, 3], ids=["too few parts for pairs", "pairs"])
def test_nested_relevance_owes_nothing_to_the_labels_of_the_part_held_out(study, fitted, count, monkeypatch):
    parts, before = fitted.folds_ % count, fitted.targets_
    tables = fitted.nested_relevance(study, parts)
    monkeypatch.setattr(fitted, "targets_", np.where(parts == 0, 1 - before, before))
    changed = fitted.nested_relevance(study, parts)
    pd.testing.assert_frame_equal(changed[0], tables[0])
    assert not np.allclose(changed[1], tables[1])
    np.testing.assert_allclose(tables[0][parts == 0], fitted.relevance_[parts == 0], rtol=1e-5, atol=1e-12)
    assert not np.allclose(tables[0][parts != 0], fitted.relevance_[parts != 0])
    assert fitted.nested_relevance(simulated({"CN": 6}, seed=8).cohort, np.arange(6) % count) is None


def test_the_plain_estimator_is_cross_fitted_on_its_own_classes(study):
    fitted = [kind().fit(study, "diagnosis") for kind in (gs.SurfaceEstimator, gs.SurfaceClassifier)]
    plain, usual = (gs.CrossFit(each, 2).fit(study) for each in fitted)
    np.testing.assert_allclose(plain.probabilities_, usual.probabilities_)
