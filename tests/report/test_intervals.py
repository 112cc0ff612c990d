import numpy as np
import pandas as pd
import pytest

from geosurf.report.intervals import prediction_interval


def skewed(rng, count):
    """Like age: skewed, with predictions that level off and errors that grow."""
    truth = 5 + rng.gamma(3, 6, count)
    return 14 * np.log(truth) - 21 + rng.normal(0, 1 + truth / 12), truth


def test_intervals_cover_each_band_of_the_truth_and_follow_the_error():
    """The highest tenth is known from 40 people, so that 5% is a standard error."""
    rng = np.random.default_rng(0)
    known, (predicted, truth) = skewed(rng, 400), skewed(rng, 20_000)
    grid = np.linspace(predicted.min(), predicted.max(), 12)
    ends = np.transpose([prediction_interval(each, *known) for each in grid])
    lower, upper = (np.interp(predicted, grid, end) for end in ends)
    people = pd.DataFrame({"covered": (lower <= truth) & (truth <= upper), "width": upper - lower})
    for by in (truth, predicted):
        bands = people.groupby(pd.qcut(by, [0, 0.1, 0.4, 0.7, 0.9, 1]), observed=True).mean()
        assert bands.covered.min() > 0.83
        assert bands.width.iloc[-1] > 2 * bands.width.iloc[0]
    assert 0.9 < people.covered.mean() < 0.97


def test_an_interval_reaches_beyond_a_few_held_out_people():
    """None of these 25 is over 30, and the model says of a person of 41 what it says of the oldest."""
    truth = np.linspace(10, 30, 25)
    predicted = 14 * np.log(truth) - 21 + np.random.default_rng(3).normal(0, 4, 25)
    assert 41 < prediction_interval(29, predicted, truth)[1] < 50


def test_intervals_stay_within_what_is_possible():
    rng = np.random.default_rng(1)
    assert prediction_interval(-4, *skewed(rng, 60))[0] == 0
    score = rng.normal(92, 8, 100).clip(max=100)
    assert prediction_interval(99, score + rng.normal(0, 5, 100), score)[1] == 100
    assert prediction_interval(99, score + rng.normal(0, 5, 100), score, possible=(95, 120)) == pytest.approx(
        (95, 110), abs=10
    )


def test_a_model_that_knows_nothing_gets_the_whole_range():
    truth = np.random.default_rng(2).uniform(-10, 10, 50)
    lower, upper = prediction_interval(0.0, np.zeros(50), truth)
    assert lower < -9 and upper > 9
