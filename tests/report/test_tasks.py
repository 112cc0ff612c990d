"""Both reports for each kind of target, and on surfaces that are no cortex."""

import re
from dataclasses import dataclass
from html import unescape

import numpy as np
import pandas as pd
import pytest
import trimesh
from lifelines.utils import concordance_index

import geosurf as gs
from geosurf.estimators.training_run import train_run
from geosurf.report.page import Bars, Image, percent
from geosurf.tasks.base import TASKS


def words(report):
    return re.sub(r"<script.*?</script>|<style.*?</style>|<.*?>", " ", report.html, flags=re.DOTALL)


def both(estimator, cohort, target, folder):
    """The held-out predictions, and the reports on the first of those people and on the cohort."""
    held_out = train_run(estimator, cohort, target, folder, test_fraction=0.35).predictions
    person = gs.report.person_report(folder, cohort, held_out.iloc[0, 0])
    return held_out, person, gs.report.cohort_report(folder, cohort)


def with_columns(cohort, **columns):
    changed = cohort[:]
    changed.table = cohort.table.assign(**columns)
    return changed


def test_survival_has_a_risk_a_curve_and_the_concordance(study, tmp_path):
    rng = np.random.default_rng(0)
    time = rng.exponential(30 * np.exp(-1.5 * study.truth.severity))
    cohort = with_columns(study.cohort, wait=time.clip(max=40), relapse=(time < 40).astype(int))
    held_out, person, everyone = both(gs.SurfaceSurvival(), cohort, ["wait", "relapse"], tmp_path / "run")
    headline, *_, curve = person.sections["Prediction"]
    assert (
        headline.text.startswith("Risk of relapse: ")
        and f"{held_out.hazard_ratio[held_out.index[0]]:.2g} times" in headline.text
    )
    chance = 1 - np.interp(20, *curve.figure.axes[0].lines[0].get_data())
    assert float(re.search(r"(\d+)% by wait = 20", headline.text)[1]) == pytest.approx(100 * chance, abs=1)
    expected = concordance_index(held_out.observed_wait, -held_out.prediction, held_out.observed_relapse)
    assert everyone.sections["Summary"][0].text == f"Concordance: {expected:.2f}"
    assert "Cox, on principal components" in words(everyone) and "Kaplan-Meier" in words(everyone)


def test_several_targets_each_get_an_interval_and_their_evidence(study, tmp_path):
    cohort = with_columns(study.cohort, mmse=study.cohort.table.mmse.mask(np.arange(96) % 4 == 0))
    held_out, person, everyone = both(gs.SurfaceRegressor(), cohort, ["age", "mmse"], tmp_path / "run")
    headline, sureness, *_ = person.sections["Prediction"]
    own = held_out.iloc[0]
    assert headline.text == f"Predicted age: {own.prediction_age:.4g}; mmse: {own.prediction_mmse:.4g}"
    assert float(re.search(r"mmse, 90% interval: \S+ to ([\d.]+)", sureness.text)[1]) <= 30
    assert "raises the predicted age" in words(person) and "raises the predicted mmse" in words(person)
    assert sum(isinstance(block, Image) for block in everyone.sections["Held-out performance"]) == 2


def test_a_covariate_that_decides_has_most_of_the_evidence(study, tmp_path):
    marker = np.random.default_rng(0).normal(size=96)
    cohort = with_columns(study.cohort, marker=marker, noise=marker[::-1], high=(marker > 0).astype(int))
    _, person, everyone = both(gs.SurfaceClassifier(covariates=["marker", "noise"]), cohort, "high", tmp_path / "run")
    (bars,) = [block for block in everyone.sections["Group maps"] if isinstance(block, Bars)]
    (shares,) = bars.panels.values()
    assert shares["marker"] > 0.6 and shares.sum() == pytest.approx(1)
    assert re.search(r"\d+% of the evidence on 1 is from .*marker", words(person))
    total, *parts = map(float, re.findall(r"(?:score of|[ ,]) ?([+-]?\d+\.\d+) (?:for|from|that)", words(person)))
    assert sum(parts) == pytest.approx(total, abs=0.05)


def test_a_plug_in_task_gets_pages_from_its_scores_and_its_table(study, tmp_path, monkeypatch):
    TASKS.names()
    monkeypatch.setattr(TASKS, "_classes", dict(TASKS._classes))

    @dataclass(frozen=True)
    class Signs(gs.Task):
        main_score = "agreement"

        def table(self, predicted):
            return {"prediction": np.where(predicted[:, 0] > 0, "above", "below"), "margin": predicted[:, 0]}

        def scores(self, values, predicted):
            return {"agreement": np.mean((values > 0) == (predicted[:, 0] > 0))}

    gs.register_task("signs-for-reports")(Signs)
    cohort = with_columns(study.cohort, change=(study.cohort.table.mmse - 26.5) / 4)
    held_out, person, everyone = both(gs.SurfaceEstimator(task="signs-for-reports"), cohort, "change", tmp_path / "run")
    assert person.sections["Prediction"][0].text == f"Predicted change: {held_out.prediction.iloc[0]}"
    assert "its agreement was" in words(person) and "margin" in words(person)
    assert (
        everyone.sections["Summary"][0].text
        == f"Agreement: {np.mean((held_out.observed > 0) == (held_out.margin > 0)):.2f}"
    )


def test_an_encoder_s_reports_show_where_a_scan_is_unexpected(study, tmp_path):
    run = tmp_path / "run"
    trained = train_run(gs.SurfaceEncoder(max_epochs=3), study.cohort, None, run, test_fraction=0.2)
    summary = gs.report.cohort_report(run, study.cohort).sections["Summary"]
    assert summary[0].text == f"Hidden parts filled in: {trained.metrics['explained']:.0%} of their variance"
    maps = gs.simulate({"CN": 1}, order=3, seed=9).cohort.read()
    maps[0, study.cohort.surface.atlas.labels % 9 == 5] *= 0.3
    odd = gs.Cohort(pd.DataFrame({"id": ["odd"]}), maps, ["thickness"], study.cohort.surface, id="id")
    (file,) = gs.report.write_reports(run, odd, tmp_path / "reports")
    as_large = (trained.predictions.prediction >= trained.estimator.predict(odd)[0]).sum()
    assert as_large < 3 and f", {as_large} had as large an error" in file.read_text("utf-8")


@pytest.fixture(scope="module")
def dented():
    """Displacements on an open ring beside a ball. Every second person has a dent in the ring."""
    torus, rng = trimesh.creation.torus(2, 1, major_sections=24, minor_sections=12), np.random.default_rng(0)
    ring = gs.Mesh(torus.vertices, torus.faces[24:])
    surface = gs.join_surfaces({"ring": ring, "ball": gs.Icosphere(2)}, structure="shape")
    dent = np.linalg.norm(surface.vertices - [-3, 0, 0], axis=1) < 1.3
    maps = rng.normal(size=(70, surface.n_vertices, 1)) - 2.5 * np.outer(np.arange(70) % 2, dent)[..., None]
    table = pd.DataFrame({"id": [f"s{n}" for n in range(70)], "group": ["control", "dented"] * 35})
    return gs.Cohort(table, maps.astype(np.float32), ["displacement"], surface, id="id"), dent


def test_a_surface_that_is_no_cortex_is_drawn_analysed_on_patches_and_never_called_one(dented):
    cohort, dent = dented
    model = gs.SurfaceClassifier().fit(cohort[2:], "group")
    crossfit = gs.CrossFit(model, n_splits=2).fit(cohort[2:])
    records = gs.analysis.Records.from_cohort(cohort[2:], "group", relevance=crossfit)
    analysis = {"analysis": gs.analysis.ExplanationSpace(bootstrap=0).fit(records), "crossfit": crossfit}
    person = gs.report.person_report(model, cohort, "s1", **analysis)
    piece, number = re.search(r"inward displacement of (\w+) patch (\d+)", words(person)).groups()
    patches = gs.anatomy.regions.atlas_for(cohort.surface)
    assert dent[patches.labels == patches.names.index(f"{piece}_patch_{number}")].mean() > 0.5
    evidence = person.sections["What the model looked at"][0].figure.axes[0]
    assert {"Ring, side A", "Ball, side A", number} <= {text.get_text() for text in evidence.texts}
    for report in (
        person,
        gs.report.cohort_report(model, cohort, **analysis),
        gs.report.person_report(model, cohort[0]),
    ):
        assert not re.search(
            r"(?i)cortex|cortical|\blobes?\b|hemisphere|brain|FreeSurfer|medial wall|simulated", words(report)
        )


def test_after_cross_validation_the_example_is_a_patient_with_their_held_out_prediction(tmp_path):
    cohort = gs.simulate({"MCI": 4, "CN": 16, "AD": 16}, order=2, seed=5).cohort
    cohort.table = cohort.table[[cohort.id_column, "diagnosis"]]
    run = tmp_path / "run"
    held_out = train_run(gs.SurfaceClassifier(classes=["CN", "AD"]), cohort, "diagnosis", run, folds=2).predictions
    everyone, example = gs.report.write_reports(run, cohort, tmp_path / "reports")
    row = held_out.set_index(cohort.id_column).loc[example.stem.removeprefix("person-")]
    assert row.observed == "AD"
    fair = f"said: “Predicted diagnosis: {row.prediction}, {percent(row[f'p_{row.prediction}'])}”. Of "
    page = unescape(example.read_text("utf-8"))
    assert fair in page and "does not know" not in page
    assert "no age, sex or site to check" in everyone.read_text("utf-8")
    other = words(gs.report.person_report(run, cohort, cohort.ids[cohort.column("diagnosis") == "MCI"][0]))
    assert "as MCI, which the model does not know. It can only answer CN or AD." in other
