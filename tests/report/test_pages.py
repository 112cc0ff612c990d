import json
import re
from html import unescape

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosurf as gs
from geosurf.estimators.training_run import train_run
from geosurf.report import departure
from geosurf.report.cue import Cue
from geosurf.report.intervals import prediction_interval
from geosurf.report.matching import folds_of
from geosurf.report.page import Bars, Bullets, Text, file_name, percent


def lines(report, tone):
    return [
        block.text
        for blocks in report.sections.values()
        for block in blocks
        if isinstance(block, Text) and block.tone == tone
    ]


def someone(fitted, part):
    return fitted.run.split.participant_id[fitted.run.split.part == part].iloc[0]


def test_a_person_s_report_leads_with_the_prediction_and_names_nobody_else(study, fitted):
    who = someone(fitted, "test")
    report = gs.report.person_report(fitted.folder, study.cohort, who, **fitted.analysis)
    row = fitted.run.predictions.set_index("participant_id").loc[who]
    first, sureness, careful, *rest = report.sections["Prediction"]
    (facts,) = [block for block in rest if isinstance(block, Bullets)]
    assert (sureness.heading, careful.heading) == ("How sure that is", "What to be careful of")
    assert first.text.startswith(f"Predicted diagnosis: {row.prediction}, ")
    assert float(first.text.rsplit(" ")[-1].strip(">%")) == pytest.approx(100 * row[f"p_{row.prediction}"], abs=1)
    assert "95% interval" in sureness.text
    assert 1 <= len(facts.lines) <= 5
    assert [id for id in study.cohort.ids if id in report.html] == [who]
    assert report.html.index("Simulated data.") < report.html.index("<h1>")
    assert "not a medical device" in report.html
    assert len(report.html.encode()) < 10_000_000
    assert unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.html


def test_someone_from_training_is_predicted_by_the_fold_that_never_saw_them(study, fitted):
    who, crossfit = someone(fitted, "train"), fitted.analysis["crossfit"]
    held_out = crossfit.probabilities_[study.cohort.ids == who].iloc[0]
    report = gs.report.person_report(fitted.run, study.cohort, who, **fitted.analysis)
    (bars,) = [block for block in report.sections["Prediction"] if isinstance(block, Bars)]
    np.testing.assert_allclose(next(iter(bars.panels.values())), held_out, atol=1e-5)
    assert "trained on this person" in lines(gs.report.person_report(fitted.run, study.cohort, who), "caution")[0]


def test_the_cue_is_shown_only_where_it_works(study, fitted, monkeypatch):
    usual, model = np.ones(fitted.analysis["crossfit"].relevance_.shape[1]), fitted.run.model
    for p, tone in ((0.001, "caution"), (0.2, "omitted")):
        cue = Cue({1: usual}, {1: np.zeros(9)}, errors=9, people=90, auc=0.7, p=p, probability_auc=0.7)
        monkeypatch.setattr(departure, "fit_cue", lambda *_, cue=cue: cue)
        said = departure.departure(model, np.array([0.2, 0.8]), study.cohort[0], fitted.analysis["crossfit"])
        assert said.tone == tone
        assert (": 0% of right predictions depart as far" in said.text) == (tone == "caution")


def test_the_cohort_s_report_sets_the_model_beside_the_linear_baseline(study, fitted):
    report = gs.report.cohort_report(fitted.folder, study.cohort)
    scores = report.sections["Held-out performance"][0].rows.set_index("")["Balanced accuracy"]
    assert scores["This model"].startswith(
        f"{json.loads((fitted.folder / 'metrics.json').read_text())['balanced_accuracy']:.2f}"
    )
    X, y, test = study.cohort.read()[..., 0], study.cohort.table.diagnosis, fitted.run.split.part == "test"
    train = fitted.run.saw(study.cohort)
    linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced")).fit(
        X[train], y[train]
    )
    assert scores["Linear, on every vertex"].startswith(
        f"{balanced_accuracy_score(y[test], linear.predict(X[test])):.2f}"
    )
    assert report.sections["Data"][0].rows.People.tolist() == ["44", "28", "12", "12", "96"]
    assert any("geosurf analyze" in line for line in lines(report, "omitted"))


def test_the_shared_model_alone_shows_no_training_patch_and_claims_no_accuracy(study, fitted):
    person = gs.report.person_report(fitted.folder / "model", study.cohort[0])
    cohort = gs.report.cohort_report(fitted.folder / "model", study.cohort[:12])
    for report, section in (
        (person, "Comparison with prototypes"),
        (cohort, "Prototypes"),
        (cohort, "Held-out performance"),
    ):
        (block,) = report.sections[section]
        assert block.tone == "omitted"
        assert "whole run folder" in block.text


def test_without_follow_up_or_volumes_each_part_says_what_it_needs(study, fitted):
    table = study.cohort.table.drop(columns=["mmse", "cdr", "simulated"])
    bare = gs.Cohort(table, study.cohort.read(), ["thickness"], study.cohort.surface, id="participant_id")
    space = gs.analysis.ExplanationSpace(bootstrap=0).fit(bare)
    person = " ".join(lines(gs.report.person_report(fitted.run, bare, "sim-0001", analysis=space), "omitted"))
    assert "need volumes" in person
    assert "need follow-up" in person
    ageless = bare[0]
    ageless.table["age"] = np.nan
    (line,) = gs.report.person_report(fitted.run, ageless, analysis=space).sections["Findings"]
    assert (line.tone, "age" in line.text) == ("omitted", True)
    cohort = gs.report.cohort_report(fitted.run, bare, analysis=space)
    assert [block.tone for name in ("Trajectories", "Conversion") for block in cohort.sections[name]] == ["omitted"] * 2


def test_the_latest_of_several_scans_is_reported_with_its_change(fitted):
    person = gs.simulate({"AD": 1}, order=3, scans=3, seed=1).cohort[[1, 2, 0]]
    person.table["participant_id"] = person.follow_up["participant_id"] = "new"
    report = gs.report.person_report(fitted.run, person, **fitted.analysis)
    assert "visit m24" in report.subtitle
    assert "first scan" in report.sections["Findings"][-1].caption
    with pytest.raises(gs.InputError, match="m12, m24, m00"):
        gs.report.person_report(fitted.run, person, visit="m06")


def test_a_regression_gets_an_interval_from_held_out_errors(study, tmp_path):
    result = train_run(gs.SurfaceRegressor(), study.cohort, "age", tmp_path / "run", test_fraction=0.3)
    own, others = result.predictions.iloc[0], result.predictions.iloc[1:]
    report = gs.report.person_report(tmp_path / "run", study.cohort, own.participant_id)
    lower, upper = map(float, report.sections["Prediction"][1].text.split(": ")[1].split(",")[0].split(" to "))
    expected = prediction_interval(own.prediction, others.prediction, others.observed)
    assert (lower, upper) == pytest.approx(expected, abs=0.06)
    scores = gs.report.cohort_report(tmp_path / "run", study.cohort).sections["Held-out performance"][0].rows.MAE
    assert scores[0].startswith(f"{result.metrics['mae']:.2f} (")
    assert float(scores[2].split()[0]) > 3, "the baseline of covariates must not be given the target"


def test_equal_priors_and_the_shared_scan_are_stated(study, fitted):
    who = someone(fitted, "test")
    report = gs.report.person_report(fitted.run, study.cohort, who, **fitted.analysis)
    p = fitted.run.predictions.set_index("participant_id").p_AD[who]
    assert f"that of AD would be {percent(0.1 * p / (0.1 * p + 0.9 * (1 - p)))}." in lines(report, "caution")[-1]
    assert "not an independent check" in " ".join(lines(report, "note"))
    assert "second opinion" not in report.html.lower()


def test_confounding_is_on_both_pages_even_from_the_shared_model(study, tmp_path):
    cohort = study.cohort[:]
    cohort.table = cohort.table.assign(old=np.where(cohort.table.age > 71, "old", "control"))
    train_run(gs.SurfaceClassifier(), cohort, "old", tmp_path / "run")
    unchecked = gs.SurfaceClassifier().fit(cohort, "old")
    for report in (
        gs.report.person_report(tmp_path / "run" / "model", study.cohort[0]),
        gs.report.cohort_report(tmp_path / "run", cohort),
        gs.report.person_report(unchecked, cohort, "sim-0001"),
    ):
        assert any("may learn age in place of old" in line for line in lines(report, "caution"))


def test_a_linear_model_is_not_said_to_compare_and_no_term_goes_unexplained(study, fitted):
    linear = gs.SurfaceClassifier("xsit-local", classes=["CN", "AD"]).fit(study.cohort[1:], "diagnosis")
    report = gs.report.person_report(linear, study.cohort[0])
    assert "linear model" in report.sections["Examples from training"][0].caption
    html = gs.report.person_report(fitted.run, study.cohort, someone(fitted, "test"), **fitted.analysis).html
    words = re.sub(r"<script.*?</script>|<img.*?>", "", html, flags=re.DOTALL)
    assert not re.search(r"\b(mass|remainder|logit|conformal)\b", words)
    assert "w-score" not in words or "<dfn>W-score</dfn>" in words


def test_an_id_never_leaves_the_folder_or_takes_another_s_name(study, fitted, tmp_path):
    person = study.cohort[0]
    person.table["participant_id"] = "../x"
    (file,) = gs.report.write_reports(fitted.folder / "model", person, tmp_path / "in" / "reports")
    assert list(tmp_path.rglob("*.html")) == [file]
    assert file.parent == tmp_path / "in" / "reports"
    names = []
    for id in ("a/b", "a\\b", "a_b", "A_B", "..", "é" * 300, "è" * 300):
        names.append(file_name(id, names))
    assert len({name.casefold() for name in names}) == len(names)
    with pytest.raises(gs.InputError, match="no person 'nobody'"):
        gs.report.write_reports(fitted.run, study.cohort, tmp_path / "other", people=["nobody"])
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_cross_validated_scores_are_not_called_the_saved_model_s(study, tmp_path):
    train_run(gs.SurfaceClassifier(classes=["CN", "AD"]), study.cohort, "diagnosis", tmp_path / "run", folds=2)
    scores = gs.report.cohort_report(tmp_path / "run", study.cohort).sections["Held-out performance"][0]
    assert scores.caption.startswith("Cross-validated models of its kind, on 72 held-out scans of 72 people in 2 folds")
    assert len(scores.rows) == 3


def test_a_training_person_is_known_under_their_folder_s_name(fitted, study):
    person = study.cohort[np.flatnonzero(fitted.run.saw(study.cohort))[0]]
    name, folds = person.ids[0], fitted.analysis["crossfit"]
    person.table = person.table.assign(**{person.id_column: f"sub-{name.upper()}_ses-2"})
    assert any(
        "trained on this person" in line for line in lines(gs.report.person_report(fitted.run, person), "caution")
    )
    assert folds.run_for(person.ids[0]) is folds.run_for(name)
    assert not folds.run_for(person.ids[0]).saw(person)[0]


def test_folds_that_were_trained_otherwise_do_not_speak_for_a_model(fitted, study):
    folds = fitted.analysis["crossfit"]
    adjusted = gs.SurfaceClassifier(classes=["CN", "AD"], adjust=["age"]).fit(study.cohort, "diagnosis")
    assert folds_of(fitted.run, folds) is folds
    assert folds_of(adjusted.run_, folds) is None


def test_the_analysis_of_another_model_is_named(fitted, study):
    other, who = gs.SurfaceRegressor().fit(study.cohort, "age"), study.cohort.ids[0]
    for run, expected in ((other, 1), (fitted.run, 0)):
        cautions = lines(gs.report.person_report(run, study.cohort, who, **fitted.analysis), "caution")
        assert sum("another model" in line and "diagnosis" in line for line in cautions) == expected


def test_an_outlier_of_the_cohort_is_told_in_its_own_report_only(fitted, study):
    cohort = study.cohort[:2]
    cohort.notes = {"outliers": [f"{cohort.ids[0]}: left thickness: mean 1.2, usually 2.5"]}
    own, other = (" ".join(lines(gs.report.person_report(fitted.run, cohort, who), "caution")) for who in cohort.ids)
    assert "outlier in its cohort (left thickness: mean 1.2" in own
    assert "outlier" not in other
