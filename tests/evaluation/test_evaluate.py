import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

import geosurf as gs
from geosurf.estimators.training_run import train_run
from geosurf.evaluation.trial import SAME_PEOPLE

SIZES = {"CN": 40, "AD": 30}


@pytest.fixture(scope="module")
def study():
    return gs.simulate(SIZES, order=2).cohort


@pytest.fixture(scope="module")
def second():
    """Other people with the same ids."""
    return gs.simulate(SIZES, order=2, seed=1).cohort


@pytest.fixture(scope="module")
def run(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / "run"
    study.save(folder.with_name("cohort"))
    stored = gs.Cohort.open(folder.with_name("cohort"))
    train_run(gs.SurfaceClassifier(progress=False), stored, "diagnosis", folder, test_fraction=0.3)
    return folder


def test_a_second_study_is_scored_whole_and_against_baselines_of_the_same_training_people(run, study, second):
    result, model = gs.evaluate(run, second, prevalence=0.1, draws=200), gs.load(run)
    ill, risk = second.table.diagnosis == "AD", model.outputs(second)[:, 1]
    auc = result.scores.loc["auc"]
    assert auc.lower < auc.value == pytest.approx(roc_auc_score(ill, risk)) and auc.value <= auc.upper
    shifted = 0.1 * risk / (0.1 * risk + 0.9 * (1 - risk))
    np.testing.assert_allclose(result.predictions.p_AD_at_prevalence, shifted)
    weights = np.where(ill, 0.1 / 30, 0.9 / 40)
    assert result.scores.value["brier"] == pytest.approx(brier_score_loss(ill, shifted, sample_weight=weights))
    assert result.scores.value["ppv"] == pytest.approx(np.average(ill[risk > 0.5], weights=weights[risk > 0.5]))
    women, groups = second.table.sex == "F", result.groups.set_index(["by", "group", "score"])
    assert groups.value["sex", "F", "auc"] == pytest.approx(roc_auc_score(ill[women], risk[women]))
    assert set(result.groups.by) == {"site", "sex", "age"}
    linear = gs.LinearClassifier(progress=False).fit(study[model.split_.part == "train"], "diagnosis")
    row = result.comparison.set_index(["rival", "score"]).loc["linear-vertices", "auc"]
    assert row.difference == pytest.approx(auc.value - roc_auc_score(ill, linear.outputs(second)[:, 1]), abs=1e-6)
    for words in ("simulated", "trained on 49 scans", "scored on 70 scans", "AD 10%", "200 bootstrap"):
        assert words in result.methods


def test_training_people_are_left_out_under_any_id(run, study):
    renamed = study.assign(participant_id=[f"x{row}" for row in range(70)])
    result = gs.evaluate(run, renamed, baselines=False, draws=10)
    assert result.predictions.participant_id.tolist() == renamed.ids[gs.load(run).split_.part == "test"].tolist()
    assert "left out 49 scans of people whom the model had seen" in result.methods
    with pytest.raises(gs.InputError, match="All 49 labelled scans"):
        gs.evaluate(run, renamed[gs.load(run).split_.part == "train"])


def test_baselines_never_learn_from_a_cohort_that_has_changed(study, second):
    model = gs.SurfaceClassifier(progress=False).fit(study, "diagnosis")
    assert set(gs.evaluate(model, second, training=study, draws=5).comparison.trained_on) == {SAME_PEOPLE}
    for other in (second, study.assign(diagnosis=study.table.diagnosis.to_numpy()[::-1])):
        with pytest.raises(gs.InputError, match="lacks some of the scans or labels"):
            gs.evaluate(model, second, training=other)


def test_a_shared_model_does_not_claim_to_know_its_people(run, study):
    result = gs.evaluate(run / "model", study, draws=10)
    assert set(result.predictions.seen_in_training) == {"unknown"}
    assert "could not be checked" in result.methods and "unknown" in result.notes[0]
    assert set(result.comparison.trained_on) == {"other folds of this cohort"}


def test_a_cross_validated_run_is_compared_with_another_where_both_are_held_out(run, study, tmp_path):
    trained = train_run(gs.SurfaceClassifier(progress=False), study, "diagnosis", tmp_path / "run", folds=2)
    result = gs.evaluate(tmp_path / "run", study, against={"other": run}, baselines=False, draws=10)
    assert result.scores.value["auc"] == pytest.approx(trained.metrics["auc"])
    assert "2-fold cross-validation" in result.methods
    held = gs.load(run).run_.predictions
    row = result.comparison.set_index("score").loc["auc"]
    assert (row.scans, row.other) == (21, pytest.approx(roc_auc_score(held.observed == "AD", held.p_AD)))


def test_the_corrected_age_gap_does_not_follow_age(study, second):
    model = gs.SurfaceRegressor(progress=False).fit(study, "age")
    result = gs.evaluate(model, second, baselines=False, draws=50)
    table, controls = result.predictions, second.table.diagnosis == "CN"
    assert result.scores.value["r2"] == pytest.approx(r2_score(table.observed, table.prediction))
    follows = table[controls][["age_gap", "corrected_age_gap"]].corrwith(table.observed)
    assert follows.age_gap < -0.6 and abs(follows.corrected_age_gap) < 0.1
    means = result.age_gap.set_index(["group", "score"]).value
    assert means["AD", "corrected_age_gap"] == pytest.approx(table.corrected_age_gap[~controls].mean())
    assert "other scored controls (CN)" in result.methods


def test_survival_and_several_targets_are_scored_by_their_own_tasks(study):
    cohort = study.assign(time=np.linspace(9, 1, 70), event=np.arange(70) % 3 > 0)
    for model, y in ((gs.SurfaceSurvival(), ["time", "event"]), (gs.SurfaceRegressor(), ["mmse", "age"])):
        model.set_params(progress=False).fit(cohort[::2], y)
        result, task = gs.evaluate(model, cohort, draws=20), model.trained_.task
        expected = task.scores(task.read(cohort[1::2]), model.outputs(cohort[1::2]))[task.main_score]
        assert result.scores.value[task.main_score] == pytest.approx(expected)
        assert task.baselines[0] in result.summary() and len(result.comparison)


@pytest.mark.parametrize("prevalence", [0, 5, {"AD": 0.7, "CN": 0.7}, {"AD": "rare"}])
def test_a_prevalence_that_is_no_share_is_refused(run, second, prevalence):
    with pytest.raises(gs.InputError, match="share between 0 and 1"):
        gs.evaluate(run, second, prevalence=prevalence)


def test_the_commands_mark_and_leave_out_training_people(run, study, cli, tmp_path):
    study.save(tmp_path / "cohort")
    said = cli("evaluate", run, tmp_path / "cohort", "--prevalence", "AD=0.2", "--draws", 20, "--out", tmp_path / "out")
    assert said.code == 0 and "Methods." in said.out and "Next:" in said.out
    assert [file.name for file in (tmp_path / "out").iterdir() if "sim-0" in file.read_text()] == ["predictions.csv"]
    marks = np.where(gs.load(run).split_.part == "train", "yes", "no").tolist()
    for model, expected in ((run, marks), (run / "model", ["unknown"] * 70)):
        cli("predict", model, tmp_path / "cohort", "--out", tmp_path / "p.csv", "--overwrite")
        assert pd.read_csv(tmp_path / "p.csv").seen_in_training.tolist() == expected
        assert gs.load(model).prediction_table(study).seen_in_training.tolist() == expected
