import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from geosurf.stats import scores
from geosurf.stats.age_gap import corrected_gap
from geosurf.stats.bootstrap import bootstrap, intervals, paired_test


def mean_of(values):
    return lambda weights: {"mean": weights @ values / weights.sum(axis=1)}


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_scores_are_scikit_learns(classes):
    random = np.random.default_rng(0)
    truth, given, weights = random.integers(classes, size=80), random.dirichlet([1] * classes, 80), random.random(80)
    found = scores.classification(truth, given, weights[None]) | scores.detection(truth, given, weights[None])
    chosen, average = given.argmax(axis=1), "binary" if classes == 2 else "macro"
    assert found["f1"][0] == pytest.approx(metrics.f1_score(truth, chosen, average=average, sample_weight=weights))
    recall = metrics.recall_score(truth, chosen, average=None, sample_weight=weights)
    assert (found["specificity"][0], found["balanced_accuracy"][0]) == pytest.approx((recall[0], recall.mean()))


def test_probabilities_for_equal_classes_are_calibrated_at_a_prevalence_once_converted():
    random = np.random.default_rng(0)
    truth = (random.random(100_000) < 0.1).astype(int)
    equal = 1 / (1 + np.exp(-2 * random.normal(2 * truth - 1)))
    shifted, once = scores.at_prevalence(np.column_stack([1 - equal, equal]), [0.9, 0.1]), np.ones((1, len(truth)))
    predicted, observed = scores.reliability(truth == 1, shifted[:, 1], once)
    np.testing.assert_allclose([observed[0], predicted[0]], calibration_curve(truth, shifted[:, 1], n_bins=10))
    assert np.abs(predicted - observed).max() < 0.04


def test_intervals_and_paired_tests_agree_with_the_t_test_on_people():
    random = np.random.default_rng(1)
    first = random.normal(size=300)
    second, person = first + random.normal(0.02, 0.3, 300), np.repeat(np.arange(300), 3)
    ours, theirs = (bootstrap(mean_of(each[person]), person, 4000) for each in (first, second))
    assert intervals(ours).loc["mean", "lower":].tolist() == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval(), abs=0.01
    )
    assert paired_test(ours, theirs).p["mean"] == pytest.approx(stats.ttest_rel(first, second).pvalue, abs=0.03)


def test_each_gap_is_corrected_by_a_line_through_other_controls():
    random, person = np.random.default_rng(0), np.repeat(np.arange(15), 2)
    age, control = random.uniform(20, 80, 30), person < 10
    predicted = 25 + age / 2 + random.normal(size=30)
    others = [control & (person != each) for each in person]
    lines = [np.polyval(np.polyfit(age[rows], predicted[rows], 1), at) for rows, at in zip(others, age, strict=True)]
    np.testing.assert_allclose(corrected_gap(age, predicted, person, control), predicted - lines)
