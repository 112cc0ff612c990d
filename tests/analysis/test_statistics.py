"""The fast forms of selection, clustering and metrics, against the libraries that define them."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn import metrics
from sklearn.feature_selection import mutual_info_classif

from geosurf.analysis import Calibrator, clusters, mutual_information
from geosurf.analysis.comparison import agreement, separation, spaces
from geosurf.analysis.subspace import Axes
from geosurf.data.folds import assign_folds


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    return rng.normal(size=(300, 6)) + labels[:, None] * np.linspace(0, 2, 6), labels


def test_mutual_information_is_scikit_learns(cloud):
    points, labels = cloud
    labels[0] = 7
    expected = mutual_info_classif(points, labels, random_state=0)
    np.testing.assert_allclose(mutual_information(points, labels), expected, atol=1e-9)
    points[:50, 5] = np.nan
    rest = mutual_info_classif(points[50:, 5:], labels[50:], random_state=0)
    assert mutual_information(points, labels)[5] == pytest.approx(rest[0])


@pytest.mark.parametrize("most", [10, 1000])
def test_ward_is_scipys_with_and_without_the_matrix(cloud, monkeypatch, most):
    monkeypatch.setattr(clusters, "MOST_IN_MATRIX", most)
    np.testing.assert_allclose(clusters.ward(cloud[0]), linkage(cloud[0], "ward"), atol=1e-8)


@pytest.mark.parametrize("control", [0, 1])
def test_the_stable_cluster_is_the_one_with_the_controls(control):
    side = np.repeat([0, 1], [20, 10])
    fitted = clusters.Clusters.fit(10.0 * side[:, None] + np.linspace(0, 1, 30)[:, None], side == control, 2)
    assert np.array_equal(fitted.labels == 0, side == control)
    assert fitted.assign(np.array([[10.0 * control]])) == [0]


def test_metrics_of_a_resample_are_scikit_learns(cloud):
    points, truth = cloud
    assigned = np.digitize(points[:, 5], [1, 3])
    draw = np.random.default_rng(1).integers(300, size=300)
    weights = np.array([np.ones(300), np.bincount(draw, minlength=300)])
    names = ["v_measure", "adjusted_mutual_info", "homogeneity", "completeness", "adjusted_rand", "fowlkes_mallows"]
    apart = separation(weights, points, assigned, metrics.silhouette_samples(points, assigned))
    for index, rows in enumerate([slice(None), draw]):
        expected = [getattr(metrics, f"{name}_score")(truth[rows], assigned[rows]) for name in names]
        np.testing.assert_allclose(agreement(weights, truth, assigned)[index], expected, atol=1e-9)
        assert apart[index, 1] == pytest.approx(metrics.davies_bouldin_score(points[rows], assigned[rows]))
    assert apart[0, 0] == pytest.approx(metrics.silhouette_score(points, assigned))


def test_one_cluster_agrees_with_nothing():
    v_measure, ami, homogeneity, _, ari, _ = agreement(np.ones((1, 8)), np.arange(8) % 2, np.zeros(8, int))[0]
    assert [v_measure, ami, homogeneity, ari] == pytest.approx([0] * 4)


def test_the_papers_five_spaces():
    found = [" ".join(space) for space in spaces(["thickness", "volume", "relevance"])]
    assert found == ["relevance", "volume", "thickness", "volume thickness", "relevance volume thickness"]


def test_folds_share_out_even_a_small_stratum():
    strata = pd.DataFrame({"diagnosis": ["CN"] * 17 + ["AD"] * 4})
    assert sorted(assign_folds(strata, strata.index, 4)[17:]) == [0, 1, 2, 3]


def test_a_missing_coordinate_follows_the_persons_others():
    rng = np.random.default_rng(0)
    w = rng.normal(size=(500, 1)) + 0.2 * rng.normal(size=(500, 3))
    assert Axes.fit(w, np.arange(3)).coordinates(np.array([[-3, np.nan, -3]]))[0, 1] == pytest.approx(-3, abs=0.2)


def test_an_overconfident_model_is_calibrated_and_covered_in_its_rare_class():
    rng = np.random.default_rng(0)
    logit = rng.normal(-2, 1.5, 8000)
    truth = 1 / (1 + np.exp(-logit))
    labels = np.where(rng.random(8000) < truth, "AD", "CN")
    claimed = 1 / (1 + np.exp(-3 * logit - 2))
    given = pd.DataFrame({"CN": 1 - claimed, "AD": claimed})
    calibrator = Calibrator.fit(given[:4000], labels[:4000], level=0.9)
    assert np.abs(calibrator.probabilities(given[4000:]).AD - truth[4000:]).mean() < 0.015
    sets = calibrator.sets(given[4000:])
    assert sets.AD[labels[4000:] == "AD"].mean() == pytest.approx(0.9, abs=0.035)
    assert sets.CN[labels[4000:] == "CN"].mean() > 0.88
    assert sets.to_numpy().sum(axis=1).mean() < 1.7


def test_rounding_does_not_take_a_class_from_the_person_who_set_its_threshold():
    chance = np.linspace(0.05, 0.95, 60)
    given = pd.DataFrame({"CN": 1 - chance, "AD": chance})
    calibrator = Calibrator.fit(given, np.where(np.random.default_rng(0).random(60) < chance, "AD", "CN"))
    assert calibrator.sets(given * (1 - 1e-15)).equals(calibrator.sets(given))


def test_a_class_too_rare_to_calibrate_is_never_ruled_out():
    given = pd.DataFrame({"CN": [0.9] * 30 + [0.1] * 5, "AD": [0.1] * 30 + [0.9] * 5})
    assert Calibrator.fit(given, ["CN"] * 30 + ["AD"] * 5).sets(given).AD.all()
