import numpy as np
import pytest
from scipy.stats import spearmanr

import geosurf as gs
from geosurf.attribution import deletion, faithfulness, mass, match
from geosurf.attribution.metrics import rank_correlations


def test_mass_and_match_by_hand():
    maps, pattern = np.array([[3.0, -1, 0, 0], [0, 1, 0, -1], [0, 0, 0, 0]]), np.array([1, 0.5, 0, 0])
    assert mass(maps, pattern) == pytest.approx((3.5 / 4 + 0.5 / 2) / 2)
    assert mass(np.ones(4), 0.1 * pattern) == pytest.approx(pattern.mean())
    assert match(maps, pattern) == pytest.approx(np.corrcoef([3, 2, 0, 1], pattern)[0, 1])
    with pytest.raises(gs.InputError, match="4 vertices"):
        mass(maps, pattern[:3])


def test_rank_correlations_are_spearmans():
    first, second = np.random.default_rng(0).integers(5, size=(2, 1, 40))
    assert rank_correlations(first, second)[0] == pytest.approx(spearmanr(first[0], second[0]).statistic)


def test_deletion_rewards_the_true_contributions_alone():
    random = np.random.default_rng(0)
    weights, x = random.normal(size=1000), random.normal(size=(20, 1000, 1))

    def measure(maps):
        return deletion(lambda scans: scans[..., 0] @ weights, x, maps, np.zeros((1000, 1)))

    truth = x[..., 0] * weights
    best = measure(truth)
    np.testing.assert_allclose(best.ordered[:, 4], np.sort(truth, axis=1)[:, :900].sum(axis=1))
    assert not best.random[:, -1].any()
    assert abs(measure(random.normal(size=truth.shape)).gain) < best.gain / 10
    assert measure(-truth).gain < 0
    assert measure(np.ones_like(truth)).gain == pytest.approx(0)


def test_the_table_tells_good_methods_from_bad(small):
    net, x = small("sit", pool="flatten", grid=1, depth=1)
    result = faithfulness(net, x[:2], pattern=net.surface.mask * 1.0)
    table = result.table
    assert list(result.skipped) == ["evidence"]
    assert table.loc["integrated-gradients", "unexplained"] < 0.01 < 0.1 < table.loc["saliency", "unexplained"]
    assert table.loc["lrp", "deletion"] > 3 * abs(table.loc["rollout", "deletion"])
    assert table.loc["rollout", ["other_class", "random_head"]].tolist() == pytest.approx([1, 1])
    assert table.loc["lrp", ["other_class", "random_head", "random_weights"]].max() < 0.4
    np.testing.assert_allclose(table["mass"], 1)
    assert set(result.curves["method"]) == set(table.index)
    with pytest.raises(gs.InputError, match="no evidence"):
        faithfulness(net, x, ["evidence"])
