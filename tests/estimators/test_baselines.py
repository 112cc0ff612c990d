import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosurf as gs
from geosurf.estimators.baselines import LinearClassifier, LinearRegressor
from geosurf.estimators.confounds import confound_warning
from geosurf.heads import penalised
from geosurf.tasks.targets import Targets


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 30, "AD": 20, "FTD": 20}, order=2, features=("thickness", "curv"), effect=2).cohort


def test_the_published_figures_on_the_real_brains(real_data):
    folder = real_data / "thickness"
    table = pd.read_csv(folder / "participants.csv").merge(pd.read_csv(folder / "planted.csv"))

    def both(name):
        return np.concatenate([gs.io.read_map(folder / name.format(side)) for side in ("lh", "rh")])

    maps, pattern = np.stack([both(f"maps/{id}_{{}}2fsaverage5_20.mgh") for id in table["ID2"]]), both("{}.pattern.mgh")
    with np.load(folder / "mixed.npz") as mixed:
        thinning = pd.DataFrame(mixed["thinning"], index=mixed["id"]).loc[table["ID2"]].to_numpy(np.float32)

    def folds(model, values, target):
        cohort = gs.Cohort(table, values.astype(np.float32)[..., None], ["thickness"], gs.Cortex(5), id="ID2")
        rows = []
        for fold in range(5):
            test = cohort[table["fold"] == fold]
            size = np.abs(model.fit(cohort[table["fold"] != fold], target).coefficient_map())
            quality = {"mass": size @ pattern / size.sum(), "match": np.corrcoef(size, pattern)[0, 1]}
            rows.append(model.trained_.task.scores(model.trained_.task.read(test), model.outputs(test)) | quality)
        return pd.DataFrame(rows).mean()

    planted = folds(LinearClassifier(), maps * (1 - np.outer(table["severity"], pattern)), "label")
    assert list(planted[["auc", "mass"]]) == pytest.approx([0.951, 0.295], abs=2e-3)
    assert planted["balanced_accuracy"] == pytest.approx(0.856, abs=1.1 / 180)
    assert planted["match"] == pytest.approx(0.46, abs=5e-3)
    mixed = folds(LinearClassifier(), maps * (1 - thinning), "label")
    # The published 0.756, and 4.31 below, are with the values on the medial wall, which no model here reads.
    assert mixed["auc"] == pytest.approx(0.742, abs=2e-3)
    adult = folds(LinearClassifier(control="minor"), maps, "ADULT")
    assert list(adult[["balanced_accuracy", "auc"]]) == pytest.approx([0.828, 0.908], abs=3e-3)
    assert folds(LinearRegressor(), maps, "AGE")["mae"] == pytest.approx(4.29, abs=0.01)


def test_a_fit_in_blocks_is_scikit_learns(cohort, monkeypatch):
    monkeypatch.setattr(penalised, "_BLOCK_VALUES", 10_000)
    flat, labels = cohort.read().reshape(len(cohort), -1), cohort.table["diagnosis"]
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", tol=1e-8))
    oracle.fit(flat[:50].astype(float), labels[:50])
    model = LinearClassifier().fit(cohort[:50], "diagnosis")
    assert list(model.classes_) == list(oracle.classes_) and model.control_ == "CN"
    np.testing.assert_allclose(model.predict_proba(cohort[50:]), oracle.predict_proba(flat[50:]), atol=3e-3)


def test_a_cohort_beyond_the_exact_limit_gives_nearly_the_same_model(cohort, monkeypatch):
    exact = LinearClassifier(classes=["CN", "AD"]).fit(cohort, "diagnosis").coefficient_map()
    monkeypatch.setattr(penalised, "MAX_BASIS", 45)
    limited = LinearClassifier(classes=["CN", "AD"]).fit(cohort, "diagnosis").coefficient_map()
    assert 0.9 < np.corrcoef(exact, limited)[0, 1] < 0.99999


@pytest.mark.parametrize("inputs", ["vertices", "regions"])
def test_the_explanation_adds_up_to_the_log_odds(cohort, inputs):
    model = LinearClassifier(inputs, classes={"CN": "CN", "ill": ["AD", "FTD"]}).fit(cohort, "diagnosis")
    explanation, (control, disease) = model.explain(cohort), model.outputs(cohort).T
    assert explanation.target == "ill" and not explanation.maps[:, ~cohort.surface.mask].any()
    np.testing.assert_allclose(explanation.output, np.log(disease / control), atol=1e-3)
    np.testing.assert_allclose(model.coefficient_map("CN"), -model.coefficient_map())


def test_it_works_in_scikit_learns_cross_validation(cohort):
    found = cross_val_score(LinearClassifier("regions"), cohort, cohort.table["diagnosis"], cv=gs.PersonSplit(3))
    assert found.mean() > 0.6


def test_the_covariates_leave_out_the_target_and_bear_gaps(cohort):
    gaps = cohort[:]
    gaps.table.loc[:5, "sex"], gaps.table.loc[60:, "site"] = None, "new"
    model = LinearRegressor("covariates").fit(gaps[:60], "age")
    assert [each.name for each in model.trained_.covariates.covariates] == ["sex", "site"]
    assert np.isfinite(model.predict(gaps)).all()
    bare = gs.Cohort.from_array(cohort.read(), surface=cohort.surface)
    assert LinearClassifier("covariates").fit(bare, cohort.table["diagnosis"]).outputs(bare) == pytest.approx(
        1 / 3, abs=1e-4
    )


def test_the_ridge_penalty_is_chosen_across_people(cohort):
    """With each scan present twice, leaving one scan out would reward memorising a target that is pure noise."""
    noise = np.random.default_rng(0).normal(size=len(cohort))
    twice = np.repeat(np.arange(len(cohort)), 2)
    assert LinearRegressor().fit(cohort[twice], noise[twice]).score(cohort, noise) < 0.7


def test_the_warning_names_the_confound_and_is_silent_without_one():
    cohort = gs.simulate({"CN": 60, "MCI": 60}, order=2, confounding=0.8).cohort
    targets, rows = Targets.read(cohort, "diagnosis"), np.arange(100)
    assert "--adjust site" in confound_warning(cohort, targets, rows)
    assert "are adjusted" in confound_warning(cohort, targets, rows, ["site", "age", "sex"])
    assert "R²" in confound_warning(cohort, Targets.read(cohort, "etiv"), rows)
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(cohort.table["diagnosis"])
        assert confound_warning(cohort, Targets.read(cohort, shuffled), rows) is None
