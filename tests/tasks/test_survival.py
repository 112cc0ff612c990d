import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index

import geosurf as gs
from geosurf.tasks.survival import Survival


@pytest.fixture(scope="module")
def cohort():
    """The thinner a person's cortex, the sooner the event. A third are censored."""
    people = gs.simulate({"CN": 100, "AD": 100}, order=2, effect=2).cohort
    random, level = np.random.default_rng(0), people.read().mean(axis=(1, 2))
    risk = -1.5 * (level - level.mean()) / level.std()
    time, end = random.exponential(30 * np.exp(-risk)), random.uniform(20, 100, len(risk))
    return people.assign(followed=np.minimum(time, end).round(1), converted=time <= end, risk=risk)


@pytest.fixture(scope="module")
def model(cohort):
    return gs.SurfaceSurvival(progress=False).fit(cohort[::2], ["followed", "converted"])


def test_higher_is_sooner_and_the_score_is_lifelines(cohort, model):
    new = cohort[1::2]
    expected = concordance_index(new.column("followed"), -model.predict(new), new.column("converted"))
    assert model.score(new) == pytest.approx(expected) and expected > 0.72
    assert 0.6 < np.polyfit(model.predict(new), new.column("risk"), 1)[0] < 1.5


def test_curves_of_new_people_follow_kaplan_meier_in_each_half_by_risk(cohort, model):
    new = cohort[1::2]
    high = model.predict(new) > np.median(model.predict(new))
    for half in (new[high], new[~high]):
        seen = KaplanMeierFitter().fit(half.column("followed"), half.column("converted")).predict([10, 25, 50])
        np.testing.assert_allclose(model.predict_survival_function(half, [10, 25, 50]).mean(axis=1), seen, atol=0.15)
    assert model.predict_survival_function(new[:2], [1e4]).isna().all(axis=None)


def test_the_explanation_adds_up_to_the_prediction_and_survives_saving(cohort, model, tmp_path):
    model.save(tmp_path / "run")
    loaded = gs.load(tmp_path / "run" / "model")
    expected = model.prediction_table(cohort[:5]).assign(seen_in_training="unknown")
    pd.testing.assert_frame_equal(loaded.prediction_table(cohort[:5]), expected)
    np.testing.assert_allclose(loaded.explain(cohort[:5]).output, model.predict(cohort[:5]), atol=1e-4)


def test_a_network_learns_it_from_an_array_and_a_table(cohort):
    table = pd.DataFrame({"event": cohort.column("converted"), "time": cohort.column("followed")})
    net = gs.SurfaceSurvival(backbone="local", width=8, max_epochs=8, surface=cohort.surface, progress=False)
    assert net.fit(cohort[::2].read(), table[::2]).score(cohort[1::2].read(), table[1::2]) > 0.68


def test_the_slope_of_the_loss_at_zero_is_the_martingale_residual(cohort):
    values = cohort.table[["followed", "converted"]].to_numpy(float)
    task, outputs = Survival(("followed", "converted")).fit(values), torch.zeros(len(values), 1, requires_grad=True)
    task.loss(outputs, task.encode(values), torch.ones(1)).backward()
    torch.testing.assert_close(-len(values) * outputs.grad[:, 0], task.residual_scale * task.labels(values))
    assert abs(task.labels(values).mean()) < 0.05


def test_weighted_concordance_is_that_of_the_repeated_people():
    random = np.random.default_rng(0)
    values = np.column_stack([random.integers(1, 9, 40), random.integers(2, size=40)]).astype(float)
    risk, counts = random.integers(6, size=(40, 1)).astype(float), random.integers(4, size=40)
    rows = np.repeat(range(40), counts)
    expected = concordance_index(values[rows, 0], -risk[rows, 0], values[rows, 1])
    assert Survival().resampled(values, risk, counts[None])["concordance"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["converted", "followed"], "Name the time first"),
        ("followed", "needs two columns"),
        (["risk", "converted"], "a time since the scan is at least 0"),
    ],
)
def test_wrong_columns_are_named(cohort, y, message):
    with pytest.raises(gs.InputError, match=message):
        gs.SurfaceSurvival().fit(cohort, y)


def test_from_the_shell_and_in_a_benchmark_beside_cox(cohort, cli, tmp_path):
    cohort[:80].save(folder := tmp_path / "cohort")
    trained = cli("train", folder, "--task", "survival", "--target", "followed,converted", "--out", tmp_path / "run")
    assert "concordance" in trained.out
    assert not cli("predict", tmp_path / "run", folder, "--out", tmp_path / "p.csv").code
    assert "hazard_ratio" in pd.read_csv(tmp_path / "p.csv")
    assert not cli("explain", tmp_path / "run", folder, "--cross-fit", "2", "--out", tmp_path / "maps").code
    task = {"cohort": folder, "target": ["followed", "converted"], "task": "survival"}
    results = gs.benchmark.run_suite({"seeds": 1, "tasks": {"t": task}, "models": ["xsit-local"]}, tmp_path / "b")
    assert results.failures.empty and {"cox-components", "xsit-local"} <= set(results.summary["model"])
    assert "Δ concordance" in results.markdown()
