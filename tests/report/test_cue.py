import numpy as np

from geosurf.report import Cue


def people(seed, errors_differ):
    """Explanations of 100 people in two predicted classes, a fifth of them wrongly."""
    rng = np.random.default_rng(seed)
    predicted, wrong, patterns = np.arange(100) % 2, rng.random(100) < 0.2, rng.normal(size=(2, 68))
    explanations = patterns[predicted] * np.where(wrong & errors_differ, 0.1, 0.4)[:, None] + rng.normal(size=(100, 68))
    return explanations, np.eye(2)[predicted], predicted ^ wrong, patterns


def test_it_works_where_errors_are_explained_differently():
    *data, patterns = people(0, errors_differ=True)
    cue = Cue.fit(*data)
    assert cue.works
    assert cue.auc > 0.85
    assert cue.probability_auc == 0.5
    assert (cue.rank(patterns[1], 1), cue.rank(-patterns[1], 1)) == (0, 1)


def test_it_seldom_seems_to_work_where_they_are_not():
    cues = [Cue.fit(*people(seed, errors_differ=False)[:3]) for seed in range(200)]
    assert np.mean([cue.works for cue in cues]) < 0.06
    assert abs(np.mean([cue.auc for cue in cues]) - 0.5) < 0.02


def test_without_errors_it_is_not_claimed_to_work():
    explanations, probabilities, *_ = people(0, errors_differ=True)
    cue = Cue.fit(explanations, probabilities, probabilities.argmax(axis=1))
    assert not cue.works
    assert "at least 5 wrong" in cue.verdict()
