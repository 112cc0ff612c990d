import pandas as pd
import pytest
import statsmodels.formula.api as smf

import geosurf as gs
from geosurf.anatomy.hierarchy import leaves


def test_oasis_1_as_it_is_and_new_people_against_it(cli, real_data, tmp_path):
    source, analysis = real_data / "tables/oasis/oasis1_aseg.csv", tmp_path / "analysis"
    options = "--min-age", 60, "--column", "etiv=ICV", "--no-curves", "--bootstrap", 20
    done = cli("analyze", source, *options, "--out", analysis)
    assert done.code == 0 and "Trajectories need follow-up" in done.out
    assert "--column etiv=ICV" in done.out + done.err
    people, w = (pd.read_csv(analysis / f"tables/{name}.csv") for name in ("people", "w_scores"))
    assert (people.diagnosis == "CDR 0").sum() == 95
    old = pd.read_csv(source).query("Age >= 60 and CDR >= 0")
    ols = smf.ols("Q('Left-Hippocampus') ~ Age + Q('M/F') + ICV", old[old.CDR == 0]).fit()
    expected = (old["Left-Hippocampus"] - ols.predict(old)) / ols.scale**0.5
    assert w["volume:lh_hippocampus"].tolist() == pytest.approx(expected.tolist(), abs=1e-4)

    new = pd.read_csv(source).query("CDR == 2").drop(columns=["CDR", "Subject"]).assign(ID=["=1+1", "../x"])
    new.to_csv(tmp_path / "new.csv", index=False)
    assert cli("analyze", tmp_path / "new.csv", "--reference", analysis, "--out", tmp_path / "out").code == 0
    written = "".join(path.read_text() for path in (tmp_path / "out").glob("*.csv"))
    assert "'=1+1" in written and "OAS1" not in written and "case-" in written

    new.assign(Age=None).to_csv(tmp_path / "new.csv", index=False)
    failed = cli("analyze", tmp_path / "new.csv", "--reference", analysis, "--out", tmp_path / "none")
    assert failed.code == 1 and "../x: age is missing" in failed.err and not (tmp_path / "none").exists()


def test_oasis_2_as_it_is(cli, real_data, tmp_path):
    source = real_data / "tables/oasis/oasis2_longitudinal.csv"
    assert "Lower --threshold" in cli("analyze", source, "--out", tmp_path / "a").err
    done = cli("analyze", source, "--threshold", 0, "--bootstrap", 20, "--out", tmp_path / "a")
    assert done.code == 0 and "Hazard ratio" in done.out and "Converted" not in done.out
    assert "already exists" in cli("analyze", source, "--out", tmp_path / "a").err
    refused = cli("analyze", source, "--reference", tmp_path / "a", "--out", tmp_path / "a", "--overwrite")
    assert "would replace the input" in refused.err
    refused = cli("analyze", source, "--reference", tmp_path / "a", "--clusters", 3, "--out", tmp_path / "b")
    assert "--clusters is fixed when an analysis is fitted" in refused.err


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("evidence", {"model": "xsit-local"}),
        ("lrp", {"model": "spiralnet", "options": {"channels": [8, 8]}, "max_epochs": 8}),
    ],
)
def test_from_a_run_to_new_patients(cli, tmp_path, method, settings):
    simulation = gs.simulate({"CN": 70, "AD": 40}, order=3, effect=2)
    simulation.cohort.save(tmp_path / "cohort")
    gs.SurfaceClassifier(**settings, random_state=0).fit(simulation.cohort, "diagnosis").save(tmp_path / "run")
    options = ["--method", method, "--folds", 2, "--bootstrap", 0, "--out", tmp_path / "analysis"]
    done = cli("analyze", tmp_path / "cohort", "--run", tmp_path / "run", *options)
    assert done.code == 0 and "relevance + volume + thickness" in done.out and "simulated" in done.out

    new = gs.simulate({"CN": 60, "AD": 20}, order=3, effect=2, seed=1).cohort
    new.table["participant_id"] = "new-" + new.table.participant_id
    new.follow_up = None
    new.save(tmp_path / "new")
    assert cli("analyze", tmp_path / "new", "--reference", tmp_path / "analysis", "--out", tmp_path / "out").code == 0
    w, findings = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("w_scores", "findings"))
    controls = w[w.id.isin(new.ids[new.table.diagnosis == "CN"])].groupby("region").relevance
    assert abs(controls.mean().mean()) < 0.25 and 0.8 < controls.std().mean() < 1.3
    named = findings[findings.relevance.notna() & findings.region.isin(leaves())].region.value_counts()
    assert named.index[:5].isin(simulation.planted_regions["AD"]).sum() >= 4


def test_relevance_from_geosurf_explain_enters_only_cross_fitted(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = gs.simulate({"CN": 20, "AD": 12}, order=3, effect=2).cohort
    cohort.save("cohort")
    gs.SurfaceClassifier().fit(cohort, "diagnosis").save("run")
    assert cli("explain", "run", "cohort", "--out", "own").code == 0
    assert "trained on those very people" in cli("analyze", "cohort", "--relevance", "own").err
    assert cli("explain", "run", "cohort", "--cross-fit", 2, "--out", "crossed").code == 0
    assert "relevance +" in cli("analyze", "cohort", "--relevance", "crossed", "--bootstrap", 0).out
    assert (tmp_path / "analysis/crossfit").is_dir()
