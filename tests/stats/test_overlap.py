import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score

import geosurf as gs
from geosurf.stats.overlap import average_precision, detections, dice_by_label, probability_counts


def test_dice_is_scikit_learns_f1_on_the_labelled_vertices():
    truth, predicted = np.random.default_rng(0).integers(-1, 4, (2, 3, 500))
    expected = [f1_score(a[a >= 0], b[a >= 0].clip(0), average=None) for a, b in zip(truth, predicted, strict=True)]
    np.testing.assert_allclose(dice_by_label(truth, predicted.clip(0), 4), expected)


def test_average_precision_is_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.choice([-1, 0, 1], (4, 20_000), p=[0.1, 0.89, 0.01])
    probabilities = expit(2 * random.normal(size=truth.shape) + 5 * truth - 6)
    expected = average_precision_score(truth[truth >= 0], probabilities[truth >= 0])
    assert average_precision(probability_counts(truth, probabilities).sum(axis=0)) == pytest.approx(expected, abs=3e-3)


def test_a_lesion_is_found_by_any_cluster_that_touches_it():
    sphere = gs.Icosphere(3)
    x, _, z = sphere.vertices.T
    truth, predicted = np.abs(z) > 0.9, (z > 0.97) | (np.abs(x) > 0.95)
    assert detections([truth, 0 * truth], [predicted, predicted], sphere).tolist() == [[2, 1, 2], [0, 0, 3]]
