import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from geosurf.benchmark.scoring import person_weights, run_scores, weighted_scores
from geosurf.tasks.classification import Classification
from geosurf.tasks.regression import Regression


def table(truth, outputs, **columns):
    outputs = np.column_stack([1 - outputs, outputs]) if np.ndim(outputs) == 1 else outputs
    known = {"truth": np.asarray(truth, float), "person": range(len(truth)), "fold": 0, "site": None}
    return pd.DataFrame(known | columns).join(pd.DataFrame(outputs).add_prefix("output_"))


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_scores_are_scikit_learns(classes):
    random = np.random.default_rng(0)
    truth, person = random.integers(classes, size=60), random.integers(25, size=60)
    outputs, weights = random.dirichlet(np.ones(classes), 60).round(1), person_weights(25)[:3]
    found = weighted_scores(Classification(), table(truth, outputs, person=person), weights)
    for draw, own in enumerate(weights[:, person].astype(float)):
        labels = [1] if classes == 2 else range(classes)
        auc = np.mean([metrics.roc_auc_score(truth == k, outputs[:, k], sample_weight=own) for k in labels])
        accuracy = metrics.balanced_accuracy_score(truth, outputs.argmax(axis=1), sample_weight=own)
        assert [found["auc"][draw], found["balanced_accuracy"][draw]] == pytest.approx([auc, accuracy])


def test_intervals_cover_the_truth_although_each_person_has_four_scans():
    random, covered = np.random.default_rng(0), []
    person, weights = np.repeat(np.arange(80), 4), person_weights(80)
    for _ in range(100):
        errors = random.uniform(0, 2, 80)[person]
        draws = weighted_scores(Regression(), table(0 * person, errors[:, None], person=person), weights)["mae"]
        covered.append(np.percentile(draws, 2.5) < 1 < np.percentile(draws, 97.5))
    assert 0.88 <= np.mean(covered) < 1


def test_calibration():
    random = np.random.default_rng(0)
    risk = random.uniform(size=20_000)
    truth = (random.uniform(size=20_000) < risk).astype(float)
    found = run_scores(Classification(), table(truth, risk), False)
    assert found["ece"] < 0.015 and found["brier"] == pytest.approx(metrics.brier_score_loss(truth, risk), abs=1e-3)
    assert run_scores(Classification(), table(truth, 1.0 * (risk > 0.5)), False)["ece"] == pytest.approx(0.25, abs=0.01)


def test_knowing_the_site_earns_nothing_within_sites():
    site, truth = np.repeat(["a", "b"], 10), np.repeat([1, 0, 1, 0], [9, 1, 1, 9])
    predictions = table(truth, np.where(site == "a", 0.9, 0.1), site=site)
    found = run_scores(Classification(), predictions, False)
    assert (found["auc"], found["within_site_auc"]) == pytest.approx((0.9, 0.5))


def test_folds_are_averaged_unless_one_lacks_a_class():
    outputs = np.array([0.1, 0.2, 0.7, 0.8])
    assert run_scores(Classification(), table([0, 1, 0, 1], outputs, fold=[0, 0, 1, 1]), False)["auc"] == 1
    assert run_scores(Classification(), table([0, 1, 0, 1], outputs, fold=[0, 1, 0, 1]), False)["auc"] == 0.75
