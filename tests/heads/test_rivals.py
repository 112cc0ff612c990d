"""The rivals that are no plain linear model, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.stats import ttest_ind
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import geosurf as gs
from geosurf.heads.penalised import coefficient_map

SPHERE = gs.Icosphere(2)
RANDOM = np.random.default_rng(0)
ILL, SEVERITY = np.arange(60) % 2, RANDOM.uniform(0.5, 1.5, 60)
LOST = np.outer(ILL * SEVERITY, SPHERE.vertices[:, 2].clip(0))
MAPS = RANDOM.normal(size=(60, 162)) / 2 - LOST


def test_ridge_on_a_log_target():
    y, scaled = 20 * np.exp(ILL * SEVERITY), StandardScaler().fit(MAPS[:40]).transform(MAPS)
    peer = RidgeCV(10 ** np.arange(-2, 6.5, 0.5)).fit(scaled[:40], np.log(y[:40]))
    model = gs.SurfaceRegressor("linear-log", surface=SPHERE).fit(MAPS[:40], y[:40])
    np.testing.assert_allclose(model.predict(MAPS[40:]), np.exp(peer.predict(scaled[40:])), rtol=1e-3)


def test_the_t_map_is_the_strongest_fifth_of_scipys():
    trained = gs.SurfaceClassifier("t-map", surface=SPHERE).fit(MAPS, ILL).trained_
    weights, t = coefficient_map(trained.net.head, trained.task.explained()), ttest_ind(MAPS[1::2], MAPS[::2]).statistic
    expected = t * (np.abs(t) >= np.quantile(np.abs(t), 0.8))
    np.testing.assert_allclose(weights / np.abs(weights).sum(), expected / np.abs(expected).sum(), atol=1e-6)


def test_the_evidence_of_the_z_map_is_each_persons_z_map():
    evidence = gs.SurfaceClassifier("z-map", surface=SPHERE).fit(MAPS, ILL).explain(MAPS).maps
    z = (MAPS - MAPS[::2].mean(axis=0)) / MAPS.std(axis=0)
    assert np.corrcoef(evidence.ravel(), -z.ravel())[0, 1] == pytest.approx(1, abs=1e-5)


def test_a_benchmark_scores_each_map_against_its_own_patient(tmp_path):
    cohort = gs.Cohort.from_array(MAPS, surface=SPHERE).assign(ill=ILL)
    task = {"cohort": cohort, "target": "ill", "own_patterns": LOST}
    suite = {"seeds": 1, "deletion": 0, "tasks": {"t": task}, "models": ["xsit-mix"]}
    suite["protocol"] = {"kind": "cross-validation", "folds": 3}
    found = gs.benchmark.run_suite(suite, tmp_path).summary.set_index("model")["own_match"]
    z = (MAPS[::2].mean(axis=0) - MAPS[1::2]) / MAPS.std(axis=0)
    assert found["z-map"] == pytest.approx(np.corrcoef(z, LOST[1])[-1, :-1].mean(), abs=0.05)
    assert min(found["t-map"], found["xsit-mix"]) > found["z-map"]
