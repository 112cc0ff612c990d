"""A segmenter from the commands: from label files to label files, reports and a benchmark."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.anatomy.hierarchy import readable

SUITE = """
seeds = [0]
[protocol]
kind = "cross-validation"
folds = 2
[tasks.mine]
cohort = "cohort"
target = "{target}"
[models.unet]
max_epochs = 3
"""


@pytest.fixture(params=["lesion", "aparc"])
def cohort(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "lesion":
        healthy = gs.simulate({"CN": 36}, order=3).cohort
        cohort = gs.simulation.draw_lesions(healthy, area=(2000, 4000), depth=(0.4, 0.5), share=0.6)
    else:
        cohort = gs.simulation.warped_templates(36, order=3, warp=7)
    cohort.save("cohort")
    return cohort


def test_train_predict_explain_and_report(cli, cohort):
    (name,) = cohort.labels
    trained = cli("train", "cohort", "--target", name, "--epochs", "5", "--test-fraction", "0.35", "--out", "run")
    assert trained.code == 0, trained.out
    segmenter, held = gs.load("run"), pd.read_csv("run/predictions.csv")
    unseen = cohort[np.isin(cohort.ids, held["participant_id"])]
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics[segmenter.trained_.task.main_score] == pytest.approx(segmenter.score(unseen))
    assert held["dice"].mean() == pytest.approx(metrics["dice"])
    assert metrics["dice"] > 0.5

    assert cli("predict", "run", "cohort", "--out", "found.csv").code == 0
    table = pd.read_csv("found.csv")
    assert (table["seen_in_training"] == "no").sum() == len(held)
    written = gs.io.read_labels(f"found/labels/{table['file'][3]}_rh.annot").values
    np.testing.assert_array_equal(written, segmenter.predict(cohort[3])[0, 642:])
    assert Path("found/clusters.csv").exists() == (name == "lesion")

    unseen[:2].save("two")
    target = segmenter.classes_[1]
    assert cli("explain", "run", "two", "--target", target, "--method", "saliency", "--out", "why").code == 0

    assert cli("report", "run", "cohort", "--out", "reports").code == 0
    (person,) = Path("reports").glob("person-*.html")
    page, about_cohort = person.read_text("utf-8"), Path("reports/cohort.html").read_text("utf-8")
    own = cohort[cohort.ids == person.stem.removeprefix("person-")]
    found = readable(segmenter.clusters(own)["region"][0]) if name == "lesion" else "34 labels of aparc were placed"
    assert found in page and "What to be careful of" in page and "What to be careful of" in about_cohort
    assert f"{metrics['dice']:.2f} (" in about_cohort
    assert "template-labels" in about_cohort
    assert not any(id in about_cohort for id in cohort.ids)


def test_a_benchmark_has_the_simple_rivals(cli, cohort):
    (name,) = cohort.labels
    Path("suite.toml").write_text(SUITE.format(target=name))
    result = cli("benchmark", "suite.toml", "--out", "results")
    assert result.code == 0, result.out
    summary = pd.read_csv("results/summary.csv").set_index("model")
    assert set(summary.index) == {"unet", "template-labels", *(["z-map"] if name == "lesion" else [])}
    if name == "lesion":
        assert summary["average_precision"].drop("template-labels").min() > 0.5 > summary["average_precision"].min()
    else:
        assert summary["dice"].between(0.5, 0.9).all()
