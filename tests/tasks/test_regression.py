import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error

import geosurf as gs


@pytest.fixture(scope="module")
def cohort():
    people = gs.simulate({"CN": 50, "AD": 50}, order=2, effect=2).cohort
    return people.assign(score=people.column("mmse").where(np.arange(100) % 3 > 0))


def test_each_of_several_targets_is_what_it_would_be_alone(cohort, tmp_path):
    both = gs.SurfaceRegressor(progress=False).fit(cohort[:80], ["age", "score"])
    both.save(tmp_path / "run")
    predicted = gs.load(tmp_path / "run").predict(cohort[80:])
    alone = gs.SurfaceRegressor(progress=False).fit(cohort[:80], "age").predict(cohort[80:])
    np.testing.assert_allclose(predicted[:, 0], alone, atol=1e-3)
    np.testing.assert_allclose(both.explain(cohort[80:], target="score").output, predicted[:, 1], atol=1e-3)
    np.testing.assert_allclose(both.explain(cohort[80:], "lrp", "score").output, predicted[:, 1], atol=1e-3)
    truth = cohort[80:].column("score").to_numpy(float)
    found = both.trained_.task.scores(both.trained_.task.read(cohort[80:]), predicted)
    known = ~np.isnan(truth)
    assert found["mae_score"] == pytest.approx(mean_absolute_error(truth[known], predicted[known, 1]))


def test_a_network_learns_an_array_of_targets_with_gaps(cohort):
    maps = cohort.read()
    y = np.column_stack([maps[:, :162].mean(axis=(1, 2)), -1000 * maps[:, 162:].mean(axis=(1, 2))])
    gappy = np.where(np.arange(100)[:, None] % 2 == [0, 1], np.nan, y)
    net = gs.SurfaceRegressor(backbone="local", width=8, max_epochs=15, surface=cohort.surface, progress=False)
    assert net.fit(maps[:80], gappy[:80]).score(maps[80:], y[80:]) > 0.7


def test_from_the_shell_and_in_a_benchmark(cohort, cli, tmp_path):
    cohort.save(folder := tmp_path / "cohort")
    assert "MAE of score" in cli("train", folder, "--target", "age,score", "--out", tmp_path / "run").out
    assert not cli("explain", tmp_path / "run", folder, "--target", "score", "--out", tmp_path / "maps").code
    suite = {"seeds": 1, "tasks": {"t": {"cohort": folder, "target": ["age", "score"]}}, "models": ["xsit-local"]}
    results = gs.benchmark.run_suite(suite, tmp_path / "b")
    assert results.failures.empty and results.summary["mae_age"].notna().all() and "MAE of age" in results.markdown()
